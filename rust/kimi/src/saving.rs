//! Saving and restoring a session.

use std::path::Path;
use std::ptr;

use kimi_sys as sys;

use crate::{Buffer, Result, Sampler, Session, ffi};

impl Session {
    /// Writes the session's tokens, state and logits, and the sampler if one is given. Pending
    /// tokens are evaluated first. However the call or the process ends, `path` is the old file or
    /// the new.
    pub fn save(&mut self, path: impl AsRef<Path>, sampler: Option<&Sampler>) -> Result<()> {
        let path = ffi::c_path(path.as_ref())?;
        // SAFETY: the session is ours alone. The sampler is only read, and is not `Sync`.
        unsafe {
            self.handle().call(|this| sys::kimi_session_save(this, path.as_ptr(), raw(sampler)))
        }
    }

    /// The same bytes, in memory.
    ///
    /// ```
    /// # let model = kimi::Model::open("../../examples/demo/model")?;
    /// let mut session = model.session()?;
    /// session.append_text("It was a fine morning")?;
    /// let saved = session.save_to_memory(None)?;
    ///
    /// let mut restored = model.session()?;
    /// restored.restore_from_memory(&saved, None)?;
    /// assert_eq!(restored.logits()?, session.logits()?);
    /// # Ok::<(), kimi::Error>(())
    /// ```
    pub fn save_to_memory(&mut self, sampler: Option<&Sampler>) -> Result<Buffer<u8>> {
        // SAFETY: as in `save`, and the call makes a buffer of bytes.
        unsafe {
            let save = |this, out| sys::kimi_session_save_to_memory(this, raw(sampler), out);
            Ok(Buffer::new(self.handle().derive(save)?))
        }
    }

    /// Becomes the session that was saved, bit for bit, on any device. A sampler that is given
    /// becomes the one saved with it, options and all.
    ///
    /// Fails as [`DataLoss`](crate::ErrorKind::DataLoss) if the data is damaged, and as
    /// [`FailedPrecondition`](crate::ErrorKind::FailedPrecondition) if it is from another model,
    /// cache type, precision, `dense_bits` or YaRN setting. Other sessions may reuse what is
    /// restored, so restore only data that you trust.
    pub fn restore(&mut self, path: impl AsRef<Path>, sampler: Option<&mut Sampler>) -> Result<()> {
        let path = ffi::c_path(path.as_ref())?;
        let sampler = raw(sampler.as_deref());
        // SAFETY: the session and the sampler are ours alone.
        unsafe {
            self.handle().call(|this| sys::kimi_session_restore(this, path.as_ptr(), sampler))
        }
    }

    /// The same, from memory.
    pub fn restore_from_memory(
        &mut self,
        saved: &[u8],
        sampler: Option<&mut Sampler>,
    ) -> Result<()> {
        let (data, size) = (saved.as_ptr().cast(), saved.len() as u64);
        let sampler = raw(sampler.as_deref());
        // SAFETY: the session and the sampler are ours alone, and the data is a slice.
        unsafe {
            self.handle()
                .call(|this| sys::kimi_session_restore_from_memory(this, data, size, sampler))
        }
    }
}

fn raw(sampler: Option<&Sampler>) -> *mut sys::kimi_sampler {
    sampler.map_or(ptr::null_mut(), Sampler::raw)
}
