//! Cancelling from another thread.

use std::sync::{Arc, Weak};

use kimi_sys as sys;

use crate::handle::Handle;

/// A session's handle, as the session shares it with its cancel handles.
#[derive(Debug)]
pub struct SharedSession(pub Handle<sys::kimi_session>);

// SAFETY: only the one `Session`, which is not `Sync`, makes calls that must be made one at a time.
// A `CancelHandle` makes only calls that are allowed from any thread at any time.
unsafe impl Sync for SharedSession {}

/// Interrupts a [`Session`](crate::Session) from any thread, even while that is borrowed. It does
/// not keep the session alive.
///
/// ```
/// # let model = kimi::Model::open("../../examples/demo/model")?;
/// let mut session = model.session()?;
/// let handle = session.cancel_handle();
/// std::thread::spawn(move || handle.cancel()).join().unwrap();
///
/// let error = session.append_text("It was").unwrap_err();
/// assert_eq!(error.kind(), kimi::ErrorKind::Cancelled);
/// session.append_text("It was")?;
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CancelHandle(Weak<SharedSession>);

impl CancelHandle {
    /// Makes the evaluation in progress, or else the next one, fail as
    /// [`Cancelled`](crate::ErrorKind::Cancelled). Does nothing if the session has been dropped.
    ///
    /// A cancelled `append` or `sync` keeps the tokens of its finished steps: see
    /// [`len`](crate::Session::len), and append the rest or sync again. A generation or a reply
    /// loses nothing, and can [`resume`](crate::Generation::resume).
    pub fn cancel(&self) {
        if let Some(session) = self.0.upgrade() {
            // SAFETY: we keep the handle alive, and this call is allowed beside any other.
            unsafe { sys::kimi_session_cancel(session.0.raw()) }
        }
    }

    /// Forgets a cancel that no evaluation has met, such as one that came as its call was ending.
    ///
    /// ```
    /// # let model = kimi::Model::open("../../examples/demo/model")?;
    /// let mut session = model.session()?;
    /// let handle = session.cancel_handle();
    /// handle.cancel();
    /// handle.withdraw();
    /// session.append_text("It was")?;
    /// # Ok::<(), kimi::Error>(())
    /// ```
    pub fn withdraw(&self) {
        if let Some(session) = self.0.upgrade() {
            // SAFETY: we keep the handle alive, and this call is allowed beside any other.
            unsafe { sys::kimi_session_withdraw_cancel(session.0.raw()) }
        }
    }

    pub(crate) fn new(session: &Arc<SharedSession>) -> Self {
        Self(Arc::downgrade(session))
    }
}
