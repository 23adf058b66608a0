//! The crate as its users call it, on the demo model.

mod chat;
mod closures;
mod draft;
mod examples;
mod generation;
mod gpu;
mod media;
mod model;
mod request;
mod sampler;
mod session;
mod stepping;
mod world;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::{fs, process};

use kimi::*;

const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/demo/model");
const PROMPT: &str = "It was a fine morning, and";

/// In exact precision, so that the size of a batch does not decide a token.
fn builder<'a>() -> ModelBuilder<'a> {
    Model::builder()
        .device(Device::Cpu)
        .precision(Precision::Exact)
        .threads(1)
        .context(512)
        .cache_tokens(4096)
}

fn model() -> Model {
    builder().open(DEMO).unwrap()
}

fn prompted(model: &Model, prompt: &str) -> Session {
    let mut session = model.session().unwrap();
    session.append_text(prompt).unwrap();
    session
}

fn greedy() -> Sampler {
    Sampler::new(&SamplerOptions::greedy()).unwrap()
}

fn at_most(tokens: usize) -> GenerationOptions {
    GenerationOptions::new().max_tokens(tokens)
}

fn tokens_of(events: impl Iterator<Item = Result<GenerationEvent>>) -> Vec<Token> {
    events.map(|event| event.unwrap().sample.token).collect()
}

fn ask(question: &str) -> ChatRequest {
    ChatRequest::new([Message::user(question)]).temperature(0.0)
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, mention: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(mention), "{error}");
}

#[track_caller]
fn assert_invalid<T: Debug>(result: Result<T>, mention: &str) {
    assert_fails(result, ErrorKind::InvalidArgument, mention);
}

/// A new folder, removed when this is dropped.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
