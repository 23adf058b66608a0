use std::collections::BTreeSet;

use crate::*;

const LOGITS: [f32; 4] = [1.0, 2.0, 1.9, 0.5];

fn draw(sampler: &mut Sampler, count: usize) -> Vec<Token> {
    (0..count).map(|_| sampler.sample(&LOGITS).unwrap().token).collect()
}

/// The tokens that ever come up.
fn support(options: SamplerOptions) -> Vec<Token> {
    let drawn = draw(&mut Sampler::new(&options.seed(1)).unwrap(), 300);
    BTreeSet::from_iter(drawn).into_iter().collect()
}

#[test]
fn the_default_is_not_greedy_and_options_narrow_it() {
    let options = SamplerOptions::default;
    assert_eq!(support(options()), [0, 1, 2, 3]);
    assert_eq!(support(SamplerOptions::greedy()), [1]);
    assert_eq!(support(options().top_k(3)), [0, 1, 2]);
    assert_eq!(support(options().top_p(0.6)), [1, 2]);
    assert_eq!(support(options().min_p(0.3)), [0, 1, 2]);
    assert_eq!(support(options().logit_bias([(1, f32::NEG_INFINITY)])), [0, 2, 3]);
}

#[test]
fn penalties_differ() {
    let first = |options: SamplerOptions| draw(&mut Sampler::new(&options).unwrap(), 5);
    let greedy = SamplerOptions::greedy;
    assert_eq!(first(greedy().presence_penalty(0.6)), [1, 2, 1, 1, 1]);
    assert_eq!(first(greedy().frequency_penalty(0.6)), [1, 2, 1, 2, 0]);
    assert_eq!(first(greedy().repetition_penalty(3.0)), [1, 2, 0, 1, 1]);
    assert_eq!(first(greedy().repetition_penalty(3.0).penalty_window(1)), [1, 2, 1, 2, 1]);

    let mut sampler = Sampler::new(&greedy().presence_penalty(9.0)).unwrap();
    sampler.observe(&[1, 2]).unwrap();
    assert_eq!(draw(&mut sampler, 1), [0]);
}

#[test]
fn a_seed_of_zero_is_a_seed() {
    let new = |options| Sampler::new(&options).unwrap();
    let mut sampler = new(SamplerOptions::new().seed(0));
    let expected = draw(&mut sampler, 64);
    assert_eq!(draw(&mut new(SamplerOptions::new().seed(0)), 64), expected);
    assert_ne!(draw(&mut new(SamplerOptions::new()), 64), expected);
    sampler.reset().unwrap();
    assert_eq!(draw(&mut sampler, 64), expected);
}

#[test]
fn logprobs_come_only_when_asked_for() {
    let sample = |options| Sampler::new(&options).unwrap().sample(&LOGITS).unwrap();
    let expected = 2.0 - LOGITS.iter().map(|logit| logit.exp()).sum::<f32>().ln();
    assert_eq!(sample(SamplerOptions::greedy()).logprob, None);

    let alone = sample(SamplerOptions::greedy().logprobs(0));
    assert!((alone.logprob.unwrap() - expected).abs() < 1e-5 && alone.top_logprobs.is_empty());
    let top = sample(SamplerOptions::greedy().logprobs(2)).top_logprobs;
    assert_eq!((top.len(), top[0].token, top[1].token), (2, 1, 2));
    assert!((top[1].logprob - (expected - 0.1)).abs() < 1e-5);
}

#[test]
fn bad_values_are_errors() {
    let options = SamplerOptions::new;
    assert_invalid(Sampler::new(&options().top_p(0.0)), "top_p is 0");
    assert_invalid(Sampler::new(&options().top_k(0)), "top_k is 0");
    assert_invalid(Sampler::new(&options().penalty_window(0)), "penalty_window is 0");
    assert_invalid(Sampler::new(&options().repetition_penalty(0.0)), "repetition_penalty is 0");
    assert_invalid(Sampler::new(&options().temperature(f32::NAN)), "temperature");
    assert_fails(greedy().sample(&[0.0, f32::NAN]), ErrorKind::NonFinite, "token 1");
    assert!(greedy().sample(&[]).is_err());
}
