use std::mem;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak, mpsc};

use crate::*;

/// Its cache has room for one full session.
fn cramped<'a>() -> ModelBuilder<'a> {
    builder().context(128).cache_tokens(128)
}

/// A session that has lost its pages, so that evaluating it logs a warning.
fn evicted(model: &Model) -> Session {
    let mut session = model.session().unwrap();
    session.append(&[1; 100]).unwrap();
    model.session().unwrap().append(&[2; 128]).unwrap();
    session
}

fn is_eviction(level: LogLevel, message: &str) -> bool {
    level == LogLevel::Warning && message.contains("evaluated again")
}

fn panic_of<T: Debug>(body: impl FnOnce() -> T) -> &'static str {
    *catch_unwind(AssertUnwindSafe(body)).unwrap_err().downcast().unwrap()
}

#[test]
fn progress_can_cancel() {
    let mut calls = 0;
    let cancel = |_| {
        calls += 1;
        ControlFlow::Break(())
    };
    assert_fails(builder().on_progress(cancel).open(DEMO), ErrorKind::Cancelled, "cancelled");
    assert_eq!(calls, 1);
}

#[test]
fn panics_come_out_of_the_call() {
    assert_eq!(panic_of(|| builder().on_progress(|_| panic!("progress")).open(DEMO)), "progress");
    assert_eq!(panic_of(|| builder().on_log(|_, _| panic!("log")).open(DEMO)), "log");

    let model = cramped().on_log(|level, message| assert!(!is_eviction(level, message), "later"));
    let mut session = evicted(&model.open(DEMO).unwrap());
    assert_eq!(panic_of(|| session.append(&[3])), "later");
    session.append(&[4]).unwrap();
    assert_eq!(session.tokens()[100..], [3, 4]);
}

#[test]
fn opening_is_logged_as_it_happens() {
    let (sender, receiver) = mpsc::channel();
    let from_progress = sender.clone();
    builder()
        .on_log(move |level, message| sender.send(format!("{level:?}: {message}")).unwrap())
        .on_progress(|_| {
            from_progress.send("progress".to_owned()).unwrap();
            ControlFlow::Continue(())
        })
        .open(DEMO)
        .unwrap();
    let lines: Vec<_> = receiver.try_iter().collect();
    assert!(lines[0].starts_with("Info: Loading") && lines[1] == "progress", "{lines:?}");
    assert!(lines.last().unwrap().starts_with("Info: Opened"), "{lines:?}");
}

#[test]
fn whatever_evaluates_delivers_the_log() {
    let (sender, receiver) = mpsc::channel();
    let log = move |level, message: &str| sender.send(is_eviction(level, message)).unwrap();
    let model = cramped().on_log(log).open(DEMO).unwrap();
    let calls: [&dyn Fn(&mut Session); 5] = [
        &|session| drop(session.logits()),
        &|session| drop(session.share_logits()),
        &|session| drop(greedy().sample_session(session)),
        &|session| drop(session.generate(greedy(), &at_most(1)).unwrap().next()),
        &|session| model.step([session]).unwrap(),
    ];
    for (index, call) in calls.into_iter().enumerate() {
        let mut session = evicted(&model);
        session.enqueue(&[3]).unwrap();
        receiver.try_iter().for_each(drop);
        call(&mut session);
        assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [true], "call {index}");
    }
}

#[test]
fn the_log_closure_may_use_the_model() {
    let slot = Arc::new(Mutex::new(None::<Session>));
    let captured = Arc::clone(&slot);
    let log = move |_, _: &str| {
        let other = captured.lock().unwrap().take();
        if let Some(mut other) = other {
            other.append(&[3]).unwrap(); // This logs in its turn.
        }
    };
    let model = cramped().on_log(log).open(DEMO).unwrap();
    let (mut session, other) = (evicted(&model), evicted(&model));
    *slot.lock().unwrap() = Some(other);
    session.append(&[4]).unwrap();
    assert!(slot.lock().unwrap().is_none());
}

/// A model, and something that lives as long as its log closure.
fn watched() -> (Model, Weak<()>) {
    let owner = Arc::new(());
    let watcher = Arc::downgrade(&owner);
    (builder().on_log(move |_, _| drop(Arc::clone(&owner))).open(DEMO).unwrap(), watcher)
}

#[test]
fn the_log_closure_lives_as_long_as_anything_from_the_model() {
    let makers: [fn(Model) -> Box<dyn Send>; 5] = [
        |model| Box::new(model.session().unwrap().fork().unwrap()),
        |model| Box::new(prompted(&model, PROMPT).share_logits().unwrap()),
        |model| {
            Box::new(Generation::start(prompted(&model, PROMPT), greedy(), &at_most(1)).unwrap())
        },
        |model| Box::new(Reply::start(model.session().unwrap(), &ask("Hello")).unwrap()),
        |model| {
            Box::new(
                ChatFormat::new(&model.tokenizer().unwrap())
                    .unwrap()
                    .parser(&ask("Hello"))
                    .unwrap(),
            )
        },
    ];
    for (index, make) in makers.into_iter().enumerate() {
        let (model, closure) = watched();
        let last = make(model);
        assert_eq!(closure.strong_count(), 1, "value {index}");
        drop(last);
        assert_eq!(closure.strong_count(), 0, "value {index}");
    }
}

#[test]
fn a_leaked_generation_keeps_the_closure_and_frees_the_session() {
    let (model, closure) = watched();
    let mut session = prompted(&model, PROMPT);
    let before = session.len();
    mem::forget(session.generate(greedy(), &at_most(5)).unwrap());
    session.append(&[1]).unwrap();
    assert_eq!(session.len(), before + 1);
    drop((model, session));
    assert_eq!(closure.strong_count(), 1);
}
