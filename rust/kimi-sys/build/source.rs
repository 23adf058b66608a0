//! Builds the C++ source that surrounds the crate.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{MODULES, Module, Result, cargo, is_cross_build, out_dir, setting, watch};

const REQUIREMENTS: &str = "\
Building libkimi takes CMake 3.25, a C++20 compiler, pkg-config, Abseil, fmt, nlohmann/json, PCRE2
and xxHash. On Debian or Ubuntu:

  sudo apt-get install g++ cmake ninja-build pkg-config libabsl-dev libfmt-dev libpcre2-dev \\
    libxxhash-dev nlohmann-json3-dev

The feature `mpi` also takes libopenmpi-dev, or another MPI.

To use a library that is built already, set KIMI_LIB_DIR to its folder.";

/// Builds the static library, and gives its folder.
pub fn build() -> Result<PathBuf> {
    let root = find_root()?;
    for input in ["CMakeLists.txt", "capi", "cmake", "include", "src"] {
        watch(&root.join(input));
    }
    for read_by_cmake in ["CC", "CFLAGS", "CXX", "CXXFLAGS", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH"]
    {
        setting(read_by_cmake);
    }
    if cfg!(feature = "cuda") {
        watch(&root.join("cuda"));
        setting("CUDA_PATH");
        setting("CUDAARCHS");
    }

    let folder = out_dir().join("build");
    let mut configure = Command::new("cmake");
    // Without --fresh, an argument that has been withdrawn would live on in CMake's cache.
    configure.arg("--fresh").arg("-S").arg(&root).arg("-B").arg(&folder);
    if Command::new("ninja").arg("--version").output().is_ok() {
        configure.arg("-GNinja");
    }
    configure.args(["-DCMAKE_BUILD_TYPE=Release", "-DKIMI_BUILD_EXAMPLES=OFF"]);
    for Module { cmake_option, required, .. } in MODULES {
        configure.arg(format!("-D{cmake_option}={}", if required { "ON" } else { "OFF" }));
    }
    configure.args(extra_arguments()?);
    run(&mut configure).map_err(|failure| format!("{failure}\n\n{REQUIREMENTS}"))?;

    let mut compile = Command::new("cmake");
    compile.arg("--build").arg(&folder).args(["--parallel", &cargo("NUM_JOBS")]);
    run(compile.args(["--target", "kimi_static", "kimi_modules"]))?;

    for Module { file, purpose, .. } in MODULES.iter().filter(|module| module.required) {
        let module = folder.join("lib").join(file);
        println!("cargo::warning=to use {purpose}, copy {} beside the program", module.display());
    }
    Ok(folder.join("static"))
}

fn find_root() -> Result<PathBuf> {
    let package = cargo("CARGO_MANIFEST_DIR");
    match Path::new(&package).ancestors().nth(2) {
        Some(root) if root.join("capi/include/kimi.h").exists() => Ok(root.to_owned()),
        _ => Err(format!(
            "libkimi is not installed, and its source is not two folders above {package}; depend \
             on the whole repository, or set KIMI_LIB_DIR to the folder of a built library"
        )),
    }
}

fn extra_arguments() -> Result<Vec<String>> {
    let arguments = setting("KIMI_CMAKE_ARGS").unwrap_or_default();
    let arguments = arguments.to_str().ok_or("KIMI_CMAKE_ARGS is not UTF-8")?;
    if is_cross_build() && setting("CMAKE_TOOLCHAIN_FILE").is_none() && arguments.is_empty() {
        return Err(format!(
            "to build libkimi for {}, set CMAKE_TOOLCHAIN_FILE, or choose the compiler in \
             KIMI_CMAKE_ARGS",
            cargo("TARGET")
        ));
    }
    Ok(arguments.split_whitespace().map(str::to_owned).collect())
}

fn run(cmake: &mut Command) -> Result<()> {
    // Cargo takes standard output for instructions.
    match cmake.stdout(std::io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("CMake failed ({status}); its messages are above")),
        Err(error) => Err(format!("cannot run cmake: {error}")),
    }
}
