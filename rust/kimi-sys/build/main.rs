//! Links libkimi: the one in `KIMI_LIB_DIR`, or else pkg-config's, or else one built from source.

mod installed;
mod link;
mod source;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// A failure is a message for the person who is building.
type Result<T> = std::result::Result<T, String>;

/// A part of libkimi that it loads on demand, and that a feature requires.
struct Module {
    feature: &'static str,
    required: bool,
    cmake_option: &'static str,
    file: &'static str,
    purpose: &'static str,
}

const MODULES: [Module; 2] = [
    Module {
        feature: "cuda",
        required: cfg!(feature = "cuda"),
        cmake_option: "KIMI_CUDA",
        file: "libkimi-cuda.so",
        purpose: "a GPU",
    },
    Module {
        feature: "mpi",
        required: cfg!(feature = "mpi"),
        cmake_option: "KIMI_MPI",
        file: "libkimi-mpi.so",
        purpose: "MPI",
    },
];

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("\nerror: {message}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    if setting("DOCS_RS").is_some() {
        return Ok(());
    }
    if cargo("CARGO_CFG_TARGET_OS") != "linux" || cargo("CARGO_CFG_TARGET_POINTER_WIDTH") != "64" {
        return Err(format!("libkimi runs on 64-bit Linux, not on {}", cargo("TARGET")));
    }
    if let Some(folder) = setting("KIMI_LIB_DIR") {
        return installed::link_folder(Path::new(&folder));
    }
    let from_source = cfg!(feature = "from-source")
        || setting("KIMI_FROM_SOURCE").is_some_and(|value| value != "0");
    if !from_source {
        if let Some(folder) = installed::ask_pkg_config() {
            return link::shared(&folder);
        }
    }
    link::archive(&source::build()?)
}

/// A variable of the user's, unless it is empty. Changing it runs this script again.
fn setting(name: &str) -> Option<OsString> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Changing the file, or anything in the folder, runs this script again.
fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// A variable that Cargo gives to every build script.
fn cargo(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn out_dir() -> PathBuf {
    cargo("OUT_DIR").into()
}

fn is_cross_build() -> bool {
    cargo("TARGET") != cargo("HOST")
}
