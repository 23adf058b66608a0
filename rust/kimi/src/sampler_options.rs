//! How tokens are chosen.

use kimi_sys as sys;

use crate::ffi::{self, unset_is_zero, zero_is_unset};
use crate::{Error, Result, Token};

/// How a [`Sampler`](crate::Sampler) chooses. The defaults draw from the model's distribution
/// unchanged.
///
/// Options apply in this order: bias, penalties, temperature, top-k, top-p, min-p. Set the fields,
/// or chain the methods of the same names. [`Sampler::new`](crate::Sampler::new) checks them.
///
/// ```
/// let options = kimi::SamplerOptions::new().top_p(0.95).seed(7);
/// assert_eq!((options.temperature, options.top_p), (1.0, 0.95));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct SamplerOptions {
    /// Values that are added to these tokens' logits. Minus infinity forbids a token.
    pub logit_bias: Vec<(Token, f32)>,
    /// Divides each remembered token's logit if it is positive, and multiplies it if not. Above 0;
    /// 1 by default.
    pub repetition_penalty: f32,
    /// Subtracted once from each remembered token's logit.
    pub presence_penalty: f32,
    /// Subtracted once for each time that the token is remembered.
    pub frequency_penalty: f32,
    /// How many of the latest tokens are remembered, at least 1. `None`: all.
    pub penalty_window: Option<usize>,
    /// 1, the default, leaves the distribution as it is. 0 takes the largest logit.
    pub temperature: f32,
    /// Keeps this many of the likeliest tokens, at least 1. `None`: all.
    pub top_k: Option<usize>,
    /// Keeps the fewest likeliest tokens whose probabilities reach this. Above 0; 1 by default.
    pub top_p: f32,
    /// Keeps tokens that are at least this many times as likely as the likeliest.
    pub min_p: f32,
    /// The same seed and calls give the same tokens. `None`: a fresh random seed.
    pub seed: Option<u64>,
    /// Reports the log-probability of each chosen token, and of this many of the likeliest, which
    /// may be 0. They are the model's own, before any option. `None`: no report.
    pub logprobs: Option<usize>,
}

macro_rules! setters {
    ($($name:ident($value:ident: $type:ty);)*) => {$(
        #[doc = concat!("Sets [`", stringify!($name), "`](field@Self::", stringify!($name), ").")]
        pub fn $name(mut self, $value: $type) -> Self {
            self.$name = $value.into();
            self
        }
    )*};
}

impl SamplerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            logit_bias: Vec::new(),
            repetition_penalty: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            penalty_window: None,
            temperature: 1.0,
            top_k: None,
            top_p: 1.0,
            min_p: 0.0,
            seed: None,
            logprobs: None,
        }
    }

    /// The defaults with a temperature of 0.
    pub fn greedy() -> Self {
        Self::new().temperature(0.0)
    }

    /// Sets [`logit_bias`](field@Self::logit_bias).
    pub fn logit_bias(mut self, biases: impl IntoIterator<Item = (Token, f32)>) -> Self {
        self.logit_bias = biases.into_iter().collect();
        self
    }

    setters! {
        repetition_penalty(penalty: f32);
        presence_penalty(penalty: f32);
        frequency_penalty(penalty: f32);
        penalty_window(tokens: usize);
        temperature(temperature: f32);
        top_k(k: usize);
        top_p(p: f32);
        min_p(p: f32);
        seed(seed: u64);
        logprobs(likeliest: usize);
    }

    /// Lends the options to `body` as C takes them.
    pub(crate) fn with_c<T>(
        &self,
        body: impl FnOnce(&sys::kimi_sampler_options) -> Result<T>,
    ) -> Result<T> {
        let nonzero = |name, value| {
            if value == 0.0 { Err(Error::zero(name)) } else { Ok(value) }
        };
        let to_c = |&(token, bias)| sys::kimi_logit_bias { token, bias };
        let biases: Vec<_> = self.logit_bias.iter().map(to_c).collect();
        body(&sys::kimi_sampler_options {
            logit_bias: biases.as_ptr(),
            logit_bias_count: biases.len() as u64,
            repetition_penalty: nonzero("repetition_penalty", self.repetition_penalty)?,
            presence_penalty: self.presence_penalty,
            frequency_penalty: self.frequency_penalty,
            penalty_window: unset_is_zero("penalty_window", self.penalty_window)?,
            temperature: self.temperature,
            top_k: unset_is_zero("top_k", self.top_k)?,
            top_p: nonzero("top_p", self.top_p)?,
            min_p: self.min_p,
            seed: self.seed.unwrap_or(0),
            has_seed: self.seed.is_some().into(),
            logprobs: self.logprobs.is_some().into(),
            top_logprobs: self.logprobs.unwrap_or(0) as u64,
            ..Default::default()
        })
    }

    /// What was read from JSON has not been checked, so this refuses what it cannot represent.
    ///
    /// # Safety
    ///
    /// The pointer in `options` is valid.
    pub(crate) unsafe fn from_c(options: sys::kimi_sampler_options) -> Result<Self> {
        let likeliest = options.top_logprobs as usize;
        if likeliest > 0 && options.logprobs == 0 {
            return Err(Error::invalid(format!(
                "top_logprobs is {likeliest}, but logprobs is off; turn it on"
            )));
        }
        // SAFETY: the caller's promise.
        let biases = unsafe { ffi::slice(options.logit_bias, options.logit_bias_count) };
        Ok(Self {
            logit_bias: biases.iter().map(|entry| (entry.token, entry.bias)).collect(),
            repetition_penalty: options.repetition_penalty,
            presence_penalty: options.presence_penalty,
            frequency_penalty: options.frequency_penalty,
            penalty_window: zero_is_unset(options.penalty_window),
            temperature: options.temperature,
            top_k: zero_is_unset(options.top_k),
            top_p: options.top_p,
            min_p: options.min_p,
            seed: (options.seed != 0 || options.has_seed != 0).then_some(options.seed),
            logprobs: (options.logprobs != 0).then_some(likeliest),
        })
    }
}

impl Default for SamplerOptions {
    fn default() -> Self {
        Self::new()
    }
}
