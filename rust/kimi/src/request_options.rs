//! The options that an OpenAI request names.

use kimi_sys as sys;

use crate::handle::Handle;
use crate::{GenerationOptions, Result, SamplerOptions};

/// The sampling and the limits of a request.
///
/// ```
/// let mut options = kimi::RequestOptions::default();
/// options.apply_json(r#"{"prompt": "It was", "temperature": 0.5, "stop": "."}"#)?;
/// assert_eq!(options.sampling, kimi::SamplerOptions::new().temperature(0.5));
/// assert_eq!(options.generation.stop_strings, ["."]);
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RequestOptions {
    /// For [`Sampler::new`](crate::Sampler::new).
    pub sampling: SamplerOptions,
    /// For [`Session::generate`](crate::Session::generate).
    pub generation: GenerationOptions,
}

impl RequestOptions {
    /// Changes what an OpenAI completion or chat request names, and leaves the rest: `temperature`,
    /// `top_p`, `top_k`, `min_p`, the three penalties, `logit_bias`, `seed`, `logprobs`,
    /// `top_logprobs`, `max_tokens` or `max_completion_tokens`, `stop`, `stop_token_ids` and
    /// `ignore_eos`.
    pub fn apply_json(&mut self, request: &str) -> Result<()> {
        let (data, size) = (request.as_ptr().cast(), request.len() as u64);
        let read = self.sampling.with_c(|sampling| {
            // SAFETY: the call makes a handle, the request is a slice, and the options are lent.
            self.generation.with_c(|generation| unsafe {
                Handle::create(None, |out| {
                    sys::kimi_json_options_read(data, size, sampling, generation, out)
                })
            })
        })?;
        *self = Self::from_c(&read)?;
        Ok(())
    }

    pub(crate) fn from_c(read: &Handle<sys::kimi_json_options>) -> Result<Self> {
        // SAFETY: the getters may be called at any time, and their pointers live as the handle
        // does.
        unsafe {
            Ok(Self {
                sampling: SamplerOptions::from_c(read.get(sys::kimi_json_options_get_sampling))?,
                generation: GenerationOptions::from_c(
                    read.get(sys::kimi_json_options_get_generation),
                ),
            })
        }
    }
}
