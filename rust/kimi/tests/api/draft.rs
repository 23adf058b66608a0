use crate::*;

const DRAFT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/demo/draft");

#[test]
fn the_options_reach_the_model() {
    let chosen = builder()
        .draft(DRAFT)
        .draft_tokens(2)
        .draft_sampling(DraftSampling::Probabilistic)
        .draft_verify(DraftVerify::Standard)
        .draft_kv_cache(CacheType::Bf16)
        .draft_stream(DraftStream::AttnRes);
    let planned = |builder: &ModelBuilder| builder.plan(DEMO, &Hardware::default()).unwrap();
    assert!(planned(&chosen).ram_bytes > planned(&builder()).ram_bytes);

    let info = chosen.open(DEMO).unwrap().info().clone();
    assert_eq!(info.draft_tokens, 2);
    assert_eq!(info.draft_sampling, DraftSampling::Probabilistic);
    assert_eq!(info.draft_verify, DraftVerify::Standard);
    assert_eq!(info.draft_kv_cache, CacheType::Bf16);
    assert_eq!(info.draft_stream, DraftStream::AttnRes);

    let looking_up = builder().draft(LOOKUP_DRAFT).open(DEMO).unwrap();
    assert_eq!(looking_up.info().draft.as_deref(), Some(LOOKUP_DRAFT));
    assert_eq!(model().info().draft, None);
}

#[test]
fn drafts_change_the_counters_and_not_the_tokens() {
    let generate = |model: &Model| {
        let mut session = prompted(model, PROMPT);
        (tokens_of(session.generate(greedy(), &at_most(32)).unwrap()), session.counters())
    };
    let drafting = builder().draft(DRAFT).draft_tokens(3).open(DEMO).unwrap();
    let (tokens, own) = generate(&drafting);
    assert_eq!(tokens, generate(&model()).0);
    assert!(0 < own.tokens_accepted && own.tokens_accepted < own.tokens_drafted, "{own:?}");
    assert!((2 * own.draft_passes..=3 * own.draft_passes).contains(&own.tokens_drafted), "{own:?}");
    let all = drafting.counters();
    assert_eq!(
        (all.draft_passes, all.tokens_drafted, all.tokens_accepted),
        (own.draft_passes, own.tokens_drafted, own.tokens_accepted)
    );
}

#[test]
fn an_abandoned_generation_leaves_only_its_tokens() {
    let drafting = builder().draft(DRAFT).draft_tokens(3).open(DEMO).unwrap();
    let want = tokens_of(prompted(&model(), PROMPT).generate(greedy(), &at_most(20)).unwrap());
    for taken in 1..12 {
        let mut session = prompted(&drafting, PROMPT);
        let prompt = session.tokens().len();
        let first = tokens_of(session.generate(greedy(), &at_most(20)).unwrap().take(taken));
        assert_eq!(session.tokens()[prompt..], first);
        let rest = tokens_of(session.generate(greedy(), &at_most(20 - taken)).unwrap());
        assert_eq!([first, rest].concat(), want);
    }
}

#[test]
fn options_that_would_have_no_effect_are_refused() {
    assert_invalid(builder().draft_tokens(2).open(DEMO), "draft");
    assert_invalid(builder().draft(DRAFT).draft_tokens(0).open(DEMO), "draft_tokens");
}
