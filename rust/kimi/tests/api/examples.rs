//! Runs the programs of `examples/rust` and `bench/bindings`. A plain `cargo test` builds them.

use std::env;
use std::process::Command;

use crate::*;

fn run(name: &str, arguments: &[&str]) -> Result<String, String> {
    let test = env::current_exe().unwrap();
    let program = test.ancestors().nth(2).unwrap().join("examples").join(name);
    let output = Command::new(&program).args(arguments).output().unwrap_or_else(|error| {
        panic!("{}: {error}; run `cargo build --examples`", program.display())
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn generate() {
    let text = run("generate", &[DEMO, PROMPT]).unwrap();
    assert!(text.contains(char::is_alphabetic) && text.ends_with('\n'), "{text}");
    assert!(run("generate", &[DEMO]).unwrap_err().contains("usage"));
    assert!(run("generate", &["missing", PROMPT]).unwrap_err().contains("missing"));
}

#[test]
fn chat() {
    let text = run("chat", &[DEMO]).unwrap();
    let answer = text.strip_prefix("[get_weather {\"city\": \"Oslo\"}]\n").expect(&text);
    assert!(answer.contains("Oslo"), "{text}");
}

#[test]
fn batch() {
    let text = run("batch", &[DEMO, PROMPT, "The whale"]).unwrap();
    assert!(text.contains(PROMPT) && text.contains("The whale"), "{text}");
    let last: Vec<_> = text.lines().last().unwrap().split(' ').collect();
    let [tokens, "tokens", "in", steps, "steps"] = last[..] else { panic!("{text}") };
    assert!(steps.parse::<u32>().unwrap() <= 40 && tokens.parse::<u32>().unwrap() > 8, "{text}");
}

#[test]
fn decode() {
    let model = Model::builder().device(Device::Cpu).open(DEMO).unwrap();
    let mut session = model.session().unwrap();
    session.append(&[1, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    let sum: Token =
        tokens_of(session.generate(greedy(), &at_most(5).ignore_eos(true)).unwrap()).iter().sum();

    let text = run("decode", &[DEMO, "5", "2"]).unwrap();
    let sums: Vec<Token> =
        text.lines().map(|line| line.split_once(' ').unwrap().1.parse().unwrap()).collect();
    assert_eq!(sums, [sum, sum]);
}
