//! Models.

pub mod builder;
pub mod choices;
pub mod draft;
pub mod info;
mod options;
pub mod plan;
pub mod progress;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use kimi_sys as sys;

use crate::handle::Handle;
use crate::{ModelBuilder, ModelCounters, ModelInfo, Result, Session, Tokenizer};

/// Weights, threads, and the attention cache that all of its sessions share.
///
/// Clones are the same model. It is closed once they, and the sessions, are all dropped.
///
/// The checkpoint's files are mapped into memory. As with a shared library, they must not be
/// overwritten or truncated while they are in use.
#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    handle: Handle<sys::kimi_model>,
    info: ModelInfo,
}

impl Model {
    /// Opens a checkpoint as it was downloaded: a folder, or any one of its safetensors or GGUF
    /// files. [`builder`](Self::builder) has the options.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(path)
    }

    /// Begins to open a model with options.
    pub fn builder<'a>() -> ModelBuilder<'a> {
        ModelBuilder::default()
    }

    /// What was loaded, and what each automatic option resolved to.
    pub fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    /// A new, empty session.
    pub fn session(&self) -> Result<Session> {
        // SAFETY: the call makes a handle, and a model takes calls from any thread.
        unsafe { self.handle().derive(|model, out| sys::kimi_session_create(model, out)) }
            .map(Session::new)
    }

    /// The tokenizer, or the reason that the checkpoint has no usable one. Token ids work without.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        // SAFETY: as in `session`.
        unsafe { self.handle().derive(|model, out| sys::kimi_model_get_tokenizer(model, out)) }
            .map(Tokenizer::new)
    }

    /// The model's work since it was opened, and its load now.
    pub fn counters(&self) -> ModelCounters {
        // SAFETY: a model takes calls from any thread.
        ModelCounters::from_c(unsafe { self.handle().get(sys::kimi_model_get_counters) })
    }

    /// Forgets every checkpoint and encoded picture, and the cached prefixes that no session holds.
    pub fn clear_cache(&self) -> Result<()> {
        // SAFETY: as in `counters`. Sessions keep their tokens and logits, which may be on loan.
        unsafe { self.handle().call(|model| sys::kimi_model_clear_cache(model)) }
    }

    /// Fails once a GPU has failed or a rank is lost. It does not wait.
    pub fn check_health(&self) -> Result<()> {
        // SAFETY: as in `counters`.
        unsafe { self.handle().call(|model| sys::kimi_model_check_health(model)) }
    }

    fn new(handle: Handle<sys::kimi_model>) -> Self {
        // SAFETY: the info's pointers are valid while the handle lives.
        let info = unsafe { ModelInfo::from_c(handle.get(sys::kimi_model_get_info)) };
        Self(Arc::new(Shared { handle, info }))
    }

    pub(crate) fn handle(&self) -> &Handle<sys::kimi_model> {
        &self.0.handle
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ModelInfo { name, device, .. } = self.info();
        f.debug_struct("Model").field("name", name).field("device", device).finish_non_exhaustive()
    }
}
