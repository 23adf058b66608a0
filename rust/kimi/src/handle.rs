//! Ownership of the library's handles, and which of them threads may share.

use std::fmt;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use kimi_sys as sys;

use crate::log::Log;
use crate::{Error, Result};

/// What a handle points at.
pub trait Object {
    const RELEASE: unsafe extern "C" fn(*mut Self);
}

macro_rules! objects {
    ($($object:ident => $release:ident,)*) => {$(
        impl Object for sys::$object {
            const RELEASE: unsafe extern "C" fn(*mut Self) = sys::$release;
        }
    )*};
}

objects! {
    kimi_buffer => kimi_buffer_release,
    kimi_chat_format => kimi_chat_format_release,
    kimi_generation => kimi_generation_release,
    kimi_json_options => kimi_json_options_release,
    kimi_media => kimi_media_release,
    kimi_model => kimi_model_release,
    kimi_plan => kimi_plan_release,
    kimi_reply => kimi_reply_release,
    kimi_reply_parser => kimi_reply_parser_release,
    kimi_sampler => kimi_sampler_release,
    kimi_session => kimi_session_release,
    kimi_tokenizer => kimi_tokenizer_release,
}

/// Owns a handle. It needs no lifetime, since the library keeps alive what a handle was made from.
pub struct Handle<T: Object> {
    raw: NonNull<T>,
    /// The library may use a model's log until all that was made from the model is released. A
    /// handle that is leaked leaks its share.
    log: Option<Arc<Log>>,
}

// SAFETY: any handle may move between threads, and a `Log` is `Send + Sync`.
unsafe impl<T: Object> Send for Handle<T> {}
// SAFETY: a model takes any number of calls at a time.
unsafe impl Sync for Handle<sys::kimi_model> {}
// SAFETY: so does a tokenizer.
unsafe impl Sync for Handle<sys::kimi_tokenizer> {}
// SAFETY: so does a chat format.
unsafe impl Sync for Handle<sys::kimi_chat_format> {}
// SAFETY: so does a picture or a video, whose reader is behind a mutex.
unsafe impl Sync for Handle<sys::kimi_media> {}
// SAFETY: so does a buffer.
unsafe impl Sync for Handle<sys::kimi_buffer> {}

impl<T: Object> Handle<T> {
    /// # Safety
    ///
    /// `make` returns what a C function did, which it gave the pointer as the output for a handle.
    pub unsafe fn create(
        log: Option<Arc<Log>>,
        make: impl FnOnce(*mut *mut T) -> *mut sys::kimi_error,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the error is fresh from C.
        unsafe { Error::take(make(&mut raw)) }?;
        let raw = NonNull::new(raw).expect("a call that succeeds gives a handle");
        Ok(Self { raw, log })
    }

    /// Makes a handle from this one, and delivers what the call logged.
    ///
    /// # Safety
    ///
    /// As for `create`. `make` gets this handle first.
    pub unsafe fn derive<U: Object>(
        &self,
        make: impl FnOnce(*mut T, *mut *mut U) -> *mut sys::kimi_error,
    ) -> Result<Handle<U>> {
        // SAFETY: the caller's promise.
        let made = unsafe { Handle::create(self.log.clone(), |out| make(self.raw(), out)) };
        self.deliver_log();
        made
    }

    /// Makes a call on this handle, and delivers what it logged.
    ///
    /// # Safety
    ///
    /// `call` returns what a C function did.
    pub unsafe fn call(&self, call: impl FnOnce(*mut T) -> *mut sys::kimi_error) -> Result<()> {
        // SAFETY: the error is fresh from C.
        let result = unsafe { Error::take(call(self.raw())) };
        self.deliver_log();
        result
    }

    /// Fills in an output with a function that fails only for a bad pointer or a second caller.
    ///
    /// # Safety
    ///
    /// `getter` may be called now, on this handle and on `S::default()`.
    pub unsafe fn get<S: Default>(
        &self,
        getter: unsafe extern "C" fn(*const T, *mut S) -> *mut sys::kimi_error,
    ) -> S {
        let mut output = S::default();
        // SAFETY: the caller's promise, and the error is fresh from C.
        unsafe { Error::take(getter(self.raw(), &mut output)) }.expect("the arguments are valid");
        output
    }

    /// Valid while `self` lives.
    pub fn raw(&self) -> *mut T {
        self.raw.as_ptr()
    }

    /// Gives the user's closure what has been logged. No call may be in progress on this thread.
    pub fn deliver_log(&self) {
        if let Some(log) = &self.log {
            log.deliver();
        }
    }
}

impl<T: Object> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and no call is using it, since calls borrow `self`.
        unsafe { T::RELEASE(self.raw()) }
    }
}

impl<T: Object> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(f)
    }
}
