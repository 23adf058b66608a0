//! Memory that the library owns and never changes.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use kimi_sys as sys;

use crate::ffi;
use crate::handle::Handle;

/// A slice that never changes, in the library's memory: [shared
/// logits](crate::Session::share_logits) or [a saved session](crate::Session::save_to_memory).
/// Clones share it.
#[derive(Clone)]
pub struct Buffer<T> {
    handle: Arc<Handle<sys::kimi_buffer>>,
    values: PhantomData<T>,
}

impl<T> Buffer<T> {
    /// # Safety
    ///
    /// The buffer holds values of `T`.
    pub(crate) unsafe fn new(handle: Handle<sys::kimi_buffer>) -> Self {
        Self { handle: Arc::new(handle), values: PhantomData }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        let buffer = self.handle.raw();
        // SAFETY: the values are of `T`, aligned, and unchanged until the handle is released.
        unsafe {
            let count = sys::kimi_buffer_size(buffer) / size_of::<T>() as u64;
            ffi::slice(sys::kimi_buffer_data(buffer).cast(), count)
        }
    }
}

impl<T> AsRef<[T]> for Buffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("len", &self.len()).finish_non_exhaustive()
    }
}
