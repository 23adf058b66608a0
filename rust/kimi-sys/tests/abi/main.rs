//! Checks the declarations against what the C compiler, `CC` or `cc`, makes of `kimi.h`.

#[macro_use]
mod claims;
mod items;

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

use claims::Claim;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn claims() -> impl Iterator<Item = Claim> {
    use items::*;
    [handles(), aliases(), constants(), structs(), functions()].into_iter().flatten()
}

/// Compiles `code` after the header, and gives the compiler's output or its complaints.
fn compile(flags: &[&str], code: &str) -> Result<String, String> {
    let compiler = env::var("CC").unwrap_or_else(|_| "cc".to_owned());
    let mut words = compiler.split_whitespace();
    let mut child = Command::new(words.next().expect("CC is empty"))
        .args(words)
        .args(flags)
        .args(["-std=c11", "-I", &format!("{ROOT}/capi/include"), "-xc", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"));
    let mut input = child.stdin.take().unwrap();
    write!(input, "#include <stddef.h>\n#include <kimi.h>\n{code}").unwrap();
    drop(input);
    let output = child.wait_with_output().unwrap();
    if output.status.success() {
        Ok(String::from_utf8(output.stdout).unwrap())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

fn check(claims: impl IntoIterator<Item = Claim>) -> Result<String, String> {
    let assertion =
        |Claim { name, condition }| format!("_Static_assert({condition}, \"{name}\");\n");
    compile(&["-fsyntax-only"], &claims.into_iter().map(assertion).collect::<String>())
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn prefixed_names(text: &str) -> impl Iterator<Item = String> {
    words(text)
        .filter(|word| word.starts_with("kimi_") || word.starts_with("KIMI_"))
        .map(str::to_owned)
}

#[test]
fn types_layouts_and_values_are_those_of_c() {
    if let Err(complaints) = check(claims()) {
        panic!("{complaints}");
    }
}

#[test]
fn a_wrong_prototype_is_noticed() {
    let wrong = Claim::has_type("wrong", "&kimi_free", "void (*)(void const*)");
    assert!(check([wrong]).unwrap_err().contains("wrong"));
}

#[test]
fn the_header_has_nothing_more() {
    let header = compile(&["-E", "-P", "-dD"], "").unwrap();
    let mut names: BTreeSet<_> = prefixed_names(&header).collect();
    for definition in header.split("struct kimi_").skip(1) {
        let (name, rest) = definition.split_once(' ').unwrap();
        if let Some(rest) = rest.strip_prefix('{') {
            let fields = rest.split_once('}').unwrap().0.split([';', ',']);
            let fields = fields.filter_map(|field| words(field).next_back());
            names.extend(fields.map(|field| format!("kimi_{name}.{field}")));
        }
    }
    names.remove("KIMI_API");
    names.remove("KIMI_H_");

    let claimed = claims().map(|claim| claim.name).collect();
    let different: Vec<_> = names.symmetric_difference(&claimed).collect();
    assert!(different.is_empty(), "in only one of kimi.h and items.rs: {different:?}");
}

#[test]
fn the_crate_has_nothing_more() {
    let claimed: BTreeSet<_> = claims().map(|claim| claim.name).collect();
    for file in fs::read_dir(format!("{ROOT}/rust/kimi-sys/src")).unwrap() {
        let source = fs::read_to_string(file.unwrap().path()).unwrap();
        let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        for name in code.flat_map(prefixed_names) {
            assert!(claimed.contains(&name), "{name} is not in items.rs");
        }
    }
}

#[test]
fn the_versions_agree() {
    let version = env!("CARGO_PKG_VERSION");
    let cmake = fs::read_to_string(format!("{ROOT}/CMakeLists.txt")).unwrap();
    assert!(cmake.contains(&format!("project(kimi VERSION {version} ")));

    let number = version.split('.').fold(0, |sum, part| sum * 100 + part.parse::<u32>().unwrap());
    assert_eq!(kimi_sys::KIMI_VERSION, number);
    // SAFETY: the function has no preconditions.
    assert!(unsafe { kimi_sys::kimi_version() } >= number);
}
