//! The settings of speculative decoding.

use crate::ffi::c_enum;

/// For [`ModelBuilder::draft`](crate::ModelBuilder::draft): no draft model, but continuations that
/// are found in the context.
pub const LOOKUP_DRAFT: &str = "lookup";

c_enum! {
    /// How a draft model chooses its tokens.
    #[derive(Default)]
    pub enum DraftSampling: i32 {
        /// Greedy.
        #[default]
        Auto = KIMI_DRAFT_SAMPLING_AUTO,
        /// Its likeliest. A seed then gives the tokens that it gives with no draft.
        Greedy = KIMI_DRAFT_SAMPLING_GREEDY,
        /// Drawn at the sampler's temperature. More are accepted when that is high.
        Probabilistic = KIMI_DRAFT_SAMPLING_PROBABILISTIC,
    }
}

c_enum! {
    /// Which drafts are kept. Both rules keep the model's distribution exactly, and they differ
    /// only for drafts that were drawn.
    #[derive(Default)]
    pub enum DraftVerify: i32 {
        /// The block rule.
        #[default]
        Auto = KIMI_DRAFT_VERIFY_AUTO,
        /// Each on its own, up to the first that fails.
        Standard = KIMI_DRAFT_VERIFY_STANDARD,
        /// All together, which keeps at least as many on average.
        Block = KIMI_DRAFT_VERIFY_BLOCK,
    }
}

c_enum! {
    /// Which of K3's hidden states a draft was trained on. In other models the two are the same.
    #[derive(Default)]
    pub enum DraftStream: i32 {
        /// What its config says, or else what is known of its layout.
        #[default]
        Auto = KIMI_DRAFT_STREAM_AUTO,
        /// The sum of the current block of layers.
        Prefix = KIMI_DRAFT_STREAM_PREFIX,
        /// The mix of all blocks that the next layer reads.
        AttnRes = KIMI_DRAFT_STREAM_ATTN_RES,
    }
}
