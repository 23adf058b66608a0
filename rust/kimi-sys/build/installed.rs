//! Finds a library that is built already.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{MODULES, Module, Result, is_cross_build, link, setting, watch};

/// Links the library in the folder that `KIMI_LIB_DIR` names.
pub fn link_folder(folder: &Path) -> Result<()> {
    let shown = folder.display();
    if folder.is_relative() {
        return Err(format!("KIMI_LIB_DIR is {shown}, but must be an absolute path"));
    }
    if let Some(library) = link::shared_library(folder) {
        if let Some(Module { feature, file, .. }) = missing_module(folder) {
            return Err(format!(
                "the feature `{feature}` is on, but KIMI_LIB_DIR, {shown}, has no {file}"
            ));
        }
        watch(&library);
        link::shared(folder)
    } else if folder.join(link::ARCHIVE).exists() {
        watch(&folder.join(link::ARCHIVE));
        link::archive(folder)
    } else {
        Err(format!(
            "KIMI_LIB_DIR is {shown}, which has no {}, libkimi.so or {}; correct it, or unset it \
             to build the source",
            link::SONAME,
            link::ARCHIVE
        ))
    }
}

/// The folder of the library that pkg-config knows, if that one will do.
pub fn ask_pkg_config() -> Option<PathBuf> {
    setting("PKG_CONFIG_PATH");
    setting("PKG_CONFIG_SYSROOT_DIR");
    let (program, search_path) = (setting("PKG_CONFIG"), setting("PKG_CONFIG_LIBDIR"));
    if is_cross_build() && program.is_none() && search_path.is_none() {
        return None; // It would answer for the host.
    }
    let program = program.unwrap_or_else(|| "pkg-config".into());
    let ask = |question: &str| {
        let output = Command::new(&program).args([question, "kimi"]).output().ok()?;
        let answer = String::from_utf8(output.stdout).ok()?;
        output.status.success().then(|| answer.trim().to_owned())
    };

    let version = ask("--modversion")?;
    // pkg-config escapes the spaces in a path.
    let folder = PathBuf::from(ask("--variable=libdir")?.replace("\\ ", " "));
    let needed = env!("CARGO_PKG_VERSION");
    let fault = if ask(&format!("--atleast-version={needed}")).is_none() {
        format!("is older than {needed}")
    } else if !folder.join(link::SONAME).exists() {
        format!("has no {}", link::SONAME)
    } else if let Some(module) = missing_module(&folder) {
        format!("has no {}", module.file)
    } else {
        watch(&folder.join(link::SONAME));
        return Some(folder);
    };
    let folder = folder.display();
    println!("cargo::warning=building the source, since libkimi {version} in {folder} {fault}");
    None
}

fn missing_module(folder: &Path) -> Option<Module> {
    MODULES.into_iter().find(|module| module.required && !folder.join(module.file).exists())
}
