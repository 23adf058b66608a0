//! Carries the library's messages to the user's closure.
//!
//! A C callback must not use any handle of its model, and no type can keep a closure from capturing
//! one. So the closure runs inside the library only while the model opens, when there are none.
//! Later messages are held until the call that made them has returned.

use std::any::Any;
use std::ffi::{c_char, c_void};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use kimi_sys as sys;

use crate::ffi;

/// How grave a message is. Levels are ordered, and the greater is the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LogLevel {
    /// What was done.
    Info,
    /// What was assumed, reduced or slowed.
    Warning,
}

pub type Sink = Box<dyn Fn(LogLevel, &str) + Send + Sync>;

pub struct Log {
    /// The assertion keeps the types that hold a log unwind safe. They have no state in the
    /// closure.
    sink: AssertUnwindSafe<Sink>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    opened: bool,
    /// The closure's, while the model opened.
    panic: Option<Box<dyn Any + Send>>,
    held: Vec<(LogLevel, String)>,
}

impl Log {
    pub fn new(sink: Sink) -> Self {
        Self { sink: AssertUnwindSafe(sink), state: Mutex::default() }
    }

    /// Makes `options` point at this log.
    pub fn attach(&self, options: &mut sys::kimi_model_options) {
        options.on_log = Some(Self::receive);
        options.log_user_data = std::ptr::from_ref(self).cast_mut().cast();
    }

    /// Holds messages from now on, and resumes any panic that the closure has had.
    pub fn end_opening(&self) {
        let mut state = self.state();
        state.opened = true;
        if let Some(payload) = state.panic.take() {
            drop(state);
            panic::resume_unwind(payload);
        }
    }

    pub fn deliver(&self) {
        let held = mem::take(&mut self.state().held);
        for (level, message) in held {
            (self.sink.0)(level, &message);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    ///
    /// `message` ends with NUL, and `log` is from `attach` on a log that still lives.
    unsafe extern "C" fn receive(level: i32, message: *const c_char, log: *mut c_void) -> i32 {
        // SAFETY: the caller's promise.
        let (log, message) = unsafe { (&*log.cast::<Self>(), ffi::c_string(message)) };
        let level = if level < sys::KIMI_LOG_WARNING { LogLevel::Info } else { LogLevel::Warning };

        let mut state = log.state();
        if state.opened {
            state.held.push((level, message));
            return 0;
        }
        drop(state);
        match panic::catch_unwind(AssertUnwindSafe(|| (log.sink.0)(level, &message))) {
            Ok(()) => 0,
            Err(payload) => {
                log.state().panic = Some(payload);
                1
            }
        }
    }
}
