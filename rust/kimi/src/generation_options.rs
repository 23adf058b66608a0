//! When a generation ends.

use kimi_sys as sys;

use crate::{Result, Token, ffi};

/// When a [`Generation`](crate::Generation) ends. By default, at one of the model's
/// [stop tokens](crate::ModelInfo::stop_tokens) or when the context is full.
///
/// Set the fields, or chain the methods of the same names. They are checked when a generation
/// starts.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct GenerationOptions {
    /// The most tokens to generate, at least 1. `None`: no limit but the context.
    pub max_tokens: Option<usize>,
    /// These end the generation, as the model's own do.
    pub stop_tokens: Vec<Token>,
    /// So do these, wherever token boundaries fall. They need a tokenizer.
    pub stop_strings: Vec<String>,
    /// Whether to carry on past the model's own stop tokens.
    pub ignore_eos: bool,
}

impl GenerationOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`max_tokens`](field@Self::max_tokens).
    pub fn max_tokens(mut self, tokens: usize) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// Sets [`stop_tokens`](field@Self::stop_tokens).
    pub fn stop_tokens(mut self, tokens: impl IntoIterator<Item = Token>) -> Self {
        self.stop_tokens = tokens.into_iter().collect();
        self
    }

    /// Sets [`stop_strings`](field@Self::stop_strings).
    pub fn stop_strings(mut self, strings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.stop_strings = strings.into_iter().map(Into::into).collect();
        self
    }

    /// Sets [`ignore_eos`](field@Self::ignore_eos).
    pub fn ignore_eos(mut self, ignore: bool) -> Self {
        self.ignore_eos = ignore;
        self
    }

    /// Lends the options to `body` as C takes them.
    pub(crate) fn with_c<T>(
        &self,
        body: impl FnOnce(&sys::kimi_generation_options) -> Result<T>,
    ) -> Result<T> {
        let to_c =
            |text: &String| sys::kimi_text { data: text.as_ptr().cast(), size: text.len() as u64 };
        let strings: Vec<_> = self.stop_strings.iter().map(to_c).collect();
        body(&sys::kimi_generation_options {
            max_tokens: ffi::unset_is_zero("max_tokens", self.max_tokens)?,
            stop_tokens: self.stop_tokens.as_ptr(),
            stop_token_count: self.stop_tokens.len() as u64,
            stop_strings: strings.as_ptr(),
            stop_string_count: strings.len() as u64,
            ignore_eos: self.ignore_eos.into(),
            ..Default::default()
        })
    }

    /// # Safety
    ///
    /// The pointers in `options` are valid.
    pub(crate) unsafe fn from_c(options: sys::kimi_generation_options) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let strings = ffi::slice(options.stop_strings, options.stop_string_count);
            Self {
                max_tokens: ffi::zero_is_unset(options.max_tokens),
                stop_tokens: ffi::slice(options.stop_tokens, options.stop_token_count).to_vec(),
                stop_strings: strings.iter().map(|&text| ffi::string(text)).collect(),
                ignore_eos: options.ignore_eos != 0,
            }
        }
    }
}
