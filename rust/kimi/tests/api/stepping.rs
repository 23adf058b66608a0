use std::thread;

use crate::*;

const PROMPTS: [&str; 3] = [PROMPT, "The whale", "Miss Bennet had not"];

fn continuation(model: &Model, prompt: &str) -> Vec<Token> {
    tokens_of(Generation::start(prompted(model, prompt), greedy(), &at_most(6)).unwrap())
}

fn alone() -> [Vec<Token>; 3] {
    PROMPTS.map(|prompt| continuation(&model(), prompt))
}

#[test]
fn one_thread_batches_generations() {
    let model = model();
    let mut generations = PROMPTS.map(|prompt| {
        let mut session = model.session().unwrap();
        session.enqueue(&model.tokenizer().unwrap().encode(prompt).unwrap()).unwrap();
        Generation::start(session, greedy(), &at_most(6)).unwrap()
    });
    let mut tokens = [const { Vec::new() }; 3];
    while !generations[0].is_done() {
        model.step(&mut generations).unwrap();
        for (generation, tokens) in generations.iter_mut().zip(&mut tokens) {
            tokens.extend(tokens_of(generation.take(1)));
        }
    }
    assert_eq!((tokens, model.counters().steps), (alone(), 6));
}

#[test]
fn threads_share_a_model() {
    let model = model();
    let threads = PROMPTS.map(|prompt| {
        let model = model.clone();
        thread::spawn(move || continuation(&model, prompt))
    });
    drop(model);
    assert_eq!(threads.map(|thread| thread.join().unwrap()), alone());
}

#[test]
fn kinds_mix_and_fail_apart() {
    let model = model();
    let [mut first, mut second, mut third] = [1, 2, 3].map(|token| {
        let mut session = model.session().unwrap();
        session.enqueue(&[token]).unwrap();
        session
    });
    let handle = second.cancel_handle();
    let mut generation = second.generate(greedy(), &at_most(1)).unwrap();
    let mut reply = third.reply(&ask("Hello")).unwrap();

    handle.cancel();
    let all: [&mut dyn Steppable; 3] = [&mut first, &mut generation, &mut reply];
    let outcomes = model.step_each(all).unwrap();
    let kinds: Vec<_> =
        outcomes.iter().map(|outcome| outcome.as_ref().err().map(Error::kind)).collect();
    assert_eq!(kinds, [None, Some(ErrorKind::Cancelled), None]);
    assert!(first.is_ready() && !generation.session().is_ready() && reply.session().is_ready());

    handle.cancel();
    assert_fails(model.step([&mut generation]), ErrorKind::Cancelled, "");
    assert_eq!(tokens_of(generation).len(), 1);
}

#[test]
fn a_step_takes_no_sessions_but_not_another_models() {
    let (model, mut foreign) = (model(), model().session().unwrap());
    model.step(&mut Vec::<Session>::new()).unwrap();
    assert!(model.step_each(&mut Vec::<Session>::new()).unwrap().is_empty());
    assert_invalid(model.step([&mut foreign]), "another model");
    assert_invalid(model.step_each([&mut foreign]), "another model");
}
