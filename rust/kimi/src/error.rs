//! Failures.

use std::{fmt, io};

use kimi_sys as sys;

use crate::ffi::{self, c_enum};

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text names the cause and says what to do.
///
/// A call that fails changes nothing, unless it was [cancelled](crate::CancelHandle).
///
/// ```
/// let error = kimi::Model::open("no/such/model").unwrap_err();
/// assert_eq!(error.kind(), kimi::ErrorKind::NotFound);
/// assert!(error.to_string().contains("no/such/model"));
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

// KIMI_ERROR_BUSY has no kind, since the types allow no two calls on one object.
c_enum! {
    /// The class of an [`Error`].
    pub enum ErrorKind: i32 {
        /// A value from the caller is out of range or malformed.
        InvalidArgument = KIMI_ERROR_INVALID_ARGUMENT,
        /// A file, tensor or token is missing.
        NotFound = KIMI_ERROR_NOT_FOUND,
        /// A file is damaged, incomplete or contradicts itself.
        DataLoss = KIMI_ERROR_DATA_LOSS,
        /// A valid model, format or option that cannot be run.
        Unsupported = KIMI_ERROR_UNSUPPORTED,
        /// The operating system refused to read or write.
        Io = KIMI_ERROR_IO,
        /// Memory or threads ran out.
        OutOfMemory = KIMI_ERROR_OUT_OF_MEMORY,
        /// The session has no room for these tokens.
        ContextFull = KIMI_ERROR_CONTEXT_FULL,
        /// The caller asked to stop.
        Cancelled = KIMI_ERROR_CANCELLED,
        /// The object is not in a state that allows the call.
        FailedPrecondition = KIMI_ERROR_FAILED_PRECONDITION,
        /// Logits hold NaN or infinity.
        NonFinite = KIMI_ERROR_NON_FINITE,
        /// A bug in the library.
        Internal = KIMI_ERROR_INTERNAL,
        /// A GPU, its driver or a rank is missing or has failed.
        DeviceFailure = KIMI_ERROR_DEVICE_FAILURE,
    }
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidArgument, message: message.into() }
    }

    /// For an option to which C gives another meaning at zero.
    pub(crate) fn zero(option: &str) -> Self {
        Self::invalid(format!("{option} is 0, but must be above 0; leave it unset for the default"))
    }

    /// For a video's reader that failed.
    pub(crate) fn of_frame(frame: u64, cause: &(dyn std::error::Error + 'static)) -> Self {
        let kind = cause.downcast_ref().map_or(ErrorKind::Io, Self::kind);
        Self { kind, message: format!("frame {frame} of the video: {cause}") }
    }

    /// Takes over what a C function returned.
    ///
    /// # Safety
    ///
    /// `error` is null, or an error that nothing else will use or release.
    pub(crate) unsafe fn take(error: *mut sys::kimi_error) -> Result<()> {
        if error.is_null() {
            return Ok(());
        }
        // SAFETY: the error is ours, and its message is copied before it is released.
        unsafe {
            let kind = ErrorKind::from_c(sys::kimi_error_code(error));
            let message = ffi::c_string(sys::kimi_error_message(error));
            sys::kimi_error_release(error);
            Err(Self { kind, message })
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        // A cancel is not `Interrupted`, which callers retry without asking.
        let kind = match error.kind {
            ErrorKind::InvalidArgument => io::ErrorKind::InvalidInput,
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::DataLoss => io::ErrorKind::InvalidData,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::OutOfMemory => io::ErrorKind::OutOfMemory,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
