//! Sessions.
//!
//! The tokens and logits that a session lends are valid until it changes. So whatever can change
//! one, in any module, must own it or hold `&mut Session`.

use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, ptr, slice};

use kimi_sys as sys;

use crate::cancel::SharedSession;
use crate::handle::Handle;
use crate::{Buffer, CancelHandle, Error, Media, Result, Token, ffi};

/// One token sequence and its attention state, from [`Model::session`](crate::Model::session).
///
/// All sessions of a model share its steps and its cache. What any of them has evaluated is not
/// evaluated again while the cache has it. If the cache runs short, calls wait, and idle sessions
/// lose pages that are computed again when needed; none loses its tokens or logits.
///
/// ```
/// # let model = kimi::Model::open("../../examples/demo/model")?;
/// let mut session = model.session()?;
/// session.append_text("It was a fine morning")?;
/// let mut fork = session.fork()?;
/// fork.rewind(2)?;
/// assert_eq!(fork.tokens(), &session.tokens()[..2]);
/// assert_eq!(fork.logits()?.len(), model.info().vocab_size);
/// # Ok::<(), kimi::Error>(())
/// ```
pub struct Session {
    shared: Arc<SharedSession>,
    /// Leaves the session as `Send` as its handle, and as little `Sync`.
    threads: PhantomData<Handle<sys::kimi_session>>,
}

/// A session's work since it was created or forked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionCounters {
    /// Tokens that went through the model, even if they had before.
    pub tokens_evaluated: u64,
    /// Tokens that were appended, enqueued or synced, and did not have to.
    pub tokens_reused: u64,
    /// Passes over the weights that verified drafts.
    pub draft_passes: u64,
    /// The drafts that those verified.
    pub tokens_drafted: u64,
    /// Those that became output. So such a pass yields 1 + accepted / passes tokens.
    pub tokens_accepted: u64,
}

type TakesTokens =
    unsafe extern "C" fn(*mut sys::kimi_session, *const Token, u64) -> *mut sys::kimi_error;

type TakesMedia = unsafe extern "C" fn(
    *mut sys::kimi_session,
    *const Token,
    u64,
    *const *mut sys::kimi_media,
    u64,
) -> *mut sys::kimi_error;

impl Session {
    /// Evaluates any number of tokens, or fails as [`ContextFull`](crate::ErrorKind::ContextFull)
    /// if they do not fit.
    pub fn append(&mut self, tokens: &[Token]) -> Result<()> {
        self.give(sys::kimi_session_append, tokens)
    }

    /// Appends `text` as [`Tokenizer::encode`](crate::Tokenizer::encode) gives it.
    pub fn append_text(&mut self, text: &str) -> Result<()> {
        let (data, size) = (text.as_ptr().cast(), text.len() as u64);
        // SAFETY: the session is ours alone, the text is a slice, and options may be null.
        unsafe {
            self.handle().call(|this| sys::kimi_session_append_text(this, data, size, ptr::null()))
        }
    }

    /// Appends `tokens`, and writes a row of [`vocab_size`](crate::ModelInfo::vocab_size) values
    /// for each to `logits`, which must have exactly that room. After a failure, only the rows of
    /// tokens that were kept are meaningful.
    pub fn append_with_logits(&mut self, tokens: &[Token], logits: &mut [f32]) -> Result<()> {
        let (count, room) = (tokens.len() as u64, logits.len() as u64);
        // SAFETY: the session is ours alone, both arrays are slices, and the library checks `room`.
        unsafe {
            self.handle().call(|this| {
                sys::kimi_session_append_with_logits(
                    this,
                    tokens.as_ptr(),
                    count,
                    logits.as_mut_ptr(),
                    room,
                )
            })
        }
    }

    /// Adds tokens and returns at once. They are pending until [`Model::step`](crate::Model::step),
    /// or a call that needs logits, evaluates them.
    pub fn enqueue(&mut self, tokens: &[Token]) -> Result<()> {
        self.give(sys::kimi_session_enqueue, tokens)
    }

    /// Makes the session hold exactly `tokens`, and evaluates only what is not known already.
    pub fn sync(&mut self, tokens: &[Token]) -> Result<()> {
        self.give(sys::kimi_session_sync, tokens)
    }

    /// Appends a picture or a video, within the markers that a chat would give it.
    pub fn append_media(&mut self, media: &Media) -> Result<()> {
        // SAFETY: the session is ours alone, and the array has one handle, which is lent.
        Media::lend(slice::from_ref(media), |media, _| unsafe {
            self.handle().call(|this| sys::kimi_session_append_media(this, *media))
        })
    }

    /// Appends `tokens` with `media` in place of their
    /// [placeholders](crate::ModelInfo::media_token), of which each picture and each chunk of a
    /// video has one.
    pub fn append_with_media(&mut self, tokens: &[Token], media: &[Media]) -> Result<()> {
        self.show(sys::kimi_session_append_with_media, tokens, media)
    }

    /// The same for [`enqueue`](Self::enqueue). It returns once the media have been read.
    pub fn enqueue_with_media(&mut self, tokens: &[Token], media: &[Media]) -> Result<()> {
        self.show(sys::kimi_session_enqueue_with_media, tokens, media)
    }

    /// The same for [`sync`](Self::sync).
    pub fn sync_with_media(&mut self, tokens: &[Token], media: &[Media]) -> Result<()> {
        self.show(sys::kimi_session_sync_with_media, tokens, media)
    }

    /// Keeps the first `len` tokens, and returns at once. A model with recurrent state replays from
    /// the nearest checkpoint when the session is next evaluated.
    pub fn rewind(&mut self, len: usize) -> Result<()> {
        // SAFETY: the session is ours alone.
        unsafe { self.handle().call(|this| sys::kimi_session_rewind(this, len as u64)) }
    }

    /// Empties the session, lets go of its cache and recurrent state, and withdraws a cancel that
    /// no evaluation has met.
    pub fn clear(&mut self) -> Result<()> {
        // SAFETY: the session is ours alone.
        unsafe { self.handle().call(|this| sys::kimi_session_clear(this)) }
    }

    /// A new session with the same tokens. The two share their state, and copy at most a page each.
    pub fn fork(&mut self) -> Result<Self> {
        // SAFETY: the call makes a handle, and the session is ours alone.
        unsafe { self.handle().derive(|this, out| sys::kimi_session_fork(this, out)) }
            .map(Self::new)
    }

    /// The scores of each possible next token, all finite, without a copy. Evaluates any pending
    /// tokens. Fails as [`FailedPrecondition`](crate::ErrorKind::FailedPrecondition) if the session
    /// is empty.
    pub fn logits(&mut self) -> Result<&[f32]> {
        let (mut data, mut count) = (ptr::null(), 0);
        // SAFETY: the logits are valid until the session changes, and the result borrows it.
        unsafe {
            self.handle().call(|this| sys::kimi_session_logits(this, &mut data, &mut count))?;
            Ok(ffi::slice(data, count))
        }
    }

    /// The same values in a buffer that outlasts any change to the session, and keeps the model
    /// alive. They are copied only from a GPU, or from beside a recurrent state.
    pub fn share_logits(&mut self) -> Result<Buffer<f32>> {
        // SAFETY: the session is ours alone, and the call makes a buffer of floats.
        unsafe {
            let buffer =
                self.handle().derive(|this, out| sys::kimi_session_share_logits(this, out))?;
            Ok(Buffer::new(buffer))
        }
    }

    /// The tokens so far, pending ones included. Those of a picture or a chunk all have one
    /// negative id, which this session also takes for as long as it holds any of them.
    pub fn tokens(&self) -> &[Token] {
        let (mut data, mut count) = (ptr::null(), 0);
        // SAFETY: the session is not `Sync`, so no other call is in progress. The tokens are valid
        // until it changes, and the result borrows it.
        unsafe {
            Error::take(sys::kimi_session_tokens(self.handle().raw(), &mut data, &mut count))
                .expect("the arguments are valid");
            ffi::slice(data, count)
        }
    }

    /// The number of tokens, pending ones included.
    pub fn len(&self) -> usize {
        // SAFETY: the handle is live.
        unsafe { sys::kimi_session_size(self.handle().raw()) as usize }
    }

    /// Whether it has no tokens.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether it has tokens and none is pending, so that sampling needs no evaluation.
    pub fn is_ready(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { sys::kimi_session_ready(self.handle().raw()) != 0 }
    }

    /// The session's work since it was created or forked.
    pub fn counters(&self) -> SessionCounters {
        // SAFETY: the call is allowed at any time.
        let counters = unsafe { self.handle().get(sys::kimi_session_get_counters) };
        SessionCounters {
            tokens_evaluated: counters.tokens_evaluated,
            tokens_reused: counters.tokens_reused,
            draft_passes: counters.draft_passes,
            tokens_drafted: counters.tokens_drafted,
            tokens_accepted: counters.tokens_accepted,
        }
    }

    /// A way to interrupt this session from another thread.
    pub fn cancel_handle(&self) -> CancelHandle {
        CancelHandle::new(&self.shared)
    }

    fn give(&mut self, function: TakesTokens, tokens: &[Token]) -> Result<()> {
        // SAFETY: the session is ours alone, and each such function only reads the slice.
        unsafe { self.handle().call(|this| function(this, tokens.as_ptr(), tokens.len() as u64)) }
    }

    fn show(&mut self, function: TakesMedia, tokens: &[Token], media: &[Media]) -> Result<()> {
        // SAFETY: as in `give`, and the media are lent.
        Media::lend(media, |media, count| unsafe {
            self.handle()
                .call(|this| function(this, tokens.as_ptr(), tokens.len() as u64, media, count))
        })
    }

    pub(crate) fn new(handle: Handle<sys::kimi_session>) -> Self {
        Self { shared: Arc::new(SharedSession(handle)), threads: PhantomData }
    }

    pub(crate) fn handle(&self) -> &Handle<sys::kimi_session> {
        &self.shared.0
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("len", &self.len())
            .field("ready", &self.is_ready())
            .finish_non_exhaustive()
    }
}
