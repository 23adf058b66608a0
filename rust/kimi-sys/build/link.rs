//! Tells Cargo what to link.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::{MODULES, Result, out_dir};

/// Its number changes only when the C interface breaks.
pub const SONAME: &str = "libkimi.so.1";
pub const ARCHIVE: &str = "libkimi.a";

pub fn shared_library(folder: &Path) -> Option<PathBuf> {
    let names = [SONAME, "libkimi.so"];
    names.into_iter().map(|name| folder.join(name)).find(|path| path.exists())
}

/// Links the shared library in `folder`.
///
/// `cargo run` and `cargo test` let the loader search only folders under `target`, so the library
/// is reached through links in `OUT_DIR`. So are the modules, which libkimi looks for beside the
/// name that it was loaded by.
pub fn shared(folder: &Path) -> Result<()> {
    let links = out_dir().join("lib");
    make_links(folder, &links).map_err(|error| {
        format!("cannot link {} to {}: {error}", links.display(), folder.display())
    })?;
    println!("cargo::rustc-link-search=native={}", links.display());
    println!("cargo::rustc-link-lib=dylib=kimi");
    Ok(())
}

fn make_links(folder: &Path, links: &Path) -> io::Result<()> {
    let library = shared_library(folder).ok_or(io::ErrorKind::NotFound)?;
    if links.exists() {
        fs::remove_dir_all(links)?;
    }
    fs::create_dir(links)?;
    symlink(&library, links.join("libkimi.so"))?;
    symlink(&library, links.join(SONAME))?;
    MODULES.iter().try_for_each(|module| symlink(folder.join(module.file), links.join(module.file)))
}

/// Links the static library in `folder`, and the shared libraries that it leaves to the program.
pub fn archive(folder: &Path) -> Result<()> {
    println!("cargo::rustc-link-search=native={}", folder.display());
    println!("cargo::rustc-link-lib=static=kimi");

    let list = folder.join(format!("{ARCHIVE}.needs"));
    let needs = fs::read_to_string(&list)
        .map_err(|error| format!("cannot read {}: {error}", list.display()))?;
    for line in needs.lines().filter(|line| !line.is_empty()) {
        match line.rsplit_once('/') {
            Some((folder, file)) => {
                println!("cargo::rustc-link-search=native={folder}");
                println!("cargo::rustc-link-lib=dylib:+verbatim={file}");
            }
            None => println!("cargo::rustc-link-lib=dylib={line}"),
        }
    }
    println!("cargo::rustc-link-lib=dylib=stdc++");
    Ok(())
}
