//! Carries the library's wishes for frames to the user's closure, and its failures back.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::{error, thread};

use kimi_sys as sys;

use crate::{Error, Media, Result, VideoInfo};

type Cause = Box<dyn error::Error + Send + Sync>;
type Read = Box<dyn FnMut(usize) -> Result<Media, Cause> + Send>;

thread_local! {
    /// A closure's error or panic, on its way around the C call that ran it.
    static FAILURE: Cell<Option<thread::Result<Error>>> = const { Cell::new(None) };
}

pub fn video(info: VideoInfo, read: Read) -> Result<Media> {
    let reader = Box::into_raw(Box::new(Mutex::new(read)));
    let source = sys::kimi_video_source {
        width: info.width as u64,
        height: info.height as u64,
        frames: info.frames as u64,
        fps: info.fps,
        read: Some(receive),
        release: Some(release),
        user_data: reader.cast(),
        ..Default::default()
    };
    // SAFETY: the call makes a handle. If it succeeds the reader is the library's, or else ours.
    unsafe {
        Media::create(|out| sys::kimi_media_from_video(&source, out))
            .inspect_err(|_| drop(Box::from_raw(reader)))
    }
}

/// Makes a call that may read frames. A closure's failure takes the place of its result.
pub fn watch<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    // A thread that is ending has no place for a failure, and gets the library's error.
    let take = || FAILURE.try_with(Cell::take).ok().flatten();
    take(); // One is left over if a log's closure panicked after it.
    let result = call();
    match take() {
        None => result,
        Some(Ok(error)) => Err(error),
        Some(Err(payload)) => panic::resume_unwind(payload),
    }
}

/// # Safety
///
/// `reader` is from `video` and not yet released, and `out` is the output for a handle.
unsafe extern "C" fn receive(
    frame: u64,
    out: *mut *mut sys::kimi_media,
    reader: *mut c_void,
) -> i32 {
    // SAFETY: the caller's promise.
    let reader = unsafe { &*reader.cast::<Mutex<Read>>() };
    let outcome = panic::catch_unwind(|| {
        let picture = reader.lock().unwrap_or_else(PoisonError::into_inner)(frame as usize);
        let picture = picture.map_err(|cause| Error::of_frame(frame, &*cause))?;
        // SAFETY: both pointers are valid, and the error is fresh from C.
        unsafe { Error::take(sys::kimi_media_clone(picture.0.raw(), out)) }
    });
    let failure = match outcome {
        Ok(Ok(())) => return sys::KIMI_OK,
        Ok(Err(error)) => Ok(error),
        Err(payload) => Err(payload),
    };
    let _ = FAILURE.try_with(|slot| slot.set(Some(failure)));
    sys::KIMI_ERROR_IO
}

/// # Safety
///
/// `reader` is from `video`, and is not used again.
unsafe extern "C" fn release(reader: *mut c_void) {
    // SAFETY: the caller's promise.
    let reader = unsafe { Box::from_raw(reader.cast::<Mutex<Read>>()) };
    // The hook has reported any panic, and there is no call to unwind out of.
    let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(reader)));
}
