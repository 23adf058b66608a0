use crate::*;

fn run(model: &Model, options: GenerationOptions) -> (Vec<Token>, String, FinishReason) {
    let mut session = prompted(model, PROMPT);
    let events: Vec<_> =
        session.generate(greedy(), &options).unwrap().map(Result::unwrap).collect();
    let (last, rest) = events.split_last().unwrap();
    assert!(rest.iter().all(|event| event.finish.is_none()));
    let tokens = events.iter().map(|event| event.sample.token).collect();
    (tokens, events.iter().map(|event| event.text.as_str()).collect(), last.finish.unwrap())
}

#[test]
fn it_equals_sampling_by_hand() {
    let model = model();
    let options = SamplerOptions::new().seed(5).logprobs(3);
    let mut session = prompted(&model, PROMPT);
    let mut by_hand = session.fork().unwrap();
    let mut sampler = Sampler::new(&options).unwrap();

    // Collected first, since events must own what the library only lends.
    let events: Vec<_> = session.generate(&mut sampler, &at_most(8)).unwrap().collect();
    sampler.reset().unwrap();
    for event in events {
        let sample = sampler.sample_session(&mut by_hand).unwrap();
        by_hand.append(&[sample.token]).unwrap();
        assert_eq!(sample.top_logprobs.len(), 3);
        assert_eq!(event.unwrap().sample, sample);
    }
    assert_eq!(session.tokens(), by_hand.tokens());
}

#[test]
fn each_limit_has_its_reason() {
    let model = model();
    let (tokens, text, finish) = run(&model, at_most(8));
    assert_eq!((tokens.len(), finish), (8, FinishReason::MaxTokens));

    let (stopped, _, finish) = run(&model, at_most(8).stop_tokens([tokens[1]]));
    assert_eq!((&stopped[..], finish), (&tokens[..2], FinishReason::StopToken));

    let stop = &text[6..12];
    let (_, before, finish) = run(&model, at_most(8).stop_strings(["\0never", stop]));
    assert_eq!((before.as_str(), finish), (&text[..6], FinishReason::StopString));

    let short = builder().context(16).open(DEMO).unwrap();
    assert_eq!(run(&short, GenerationOptions::new()).2, FinishReason::ContextFull);
}

#[test]
fn ignore_eos_passes_the_models_stop_tokens() {
    let model = model();
    let stops = SamplerOptions::greedy().logit_bias([(model.info().stop_tokens[0], 1000.0)]);
    let count = |options| {
        prompted(&model, PROMPT).generate(Sampler::new(&stops).unwrap(), &options).unwrap().count()
    };
    assert_eq!((count(at_most(3)), count(at_most(3).ignore_eos(true))), (1, 3));
}

#[test]
fn an_error_ends_the_iterator_until_it_is_resumed() {
    let model = model();
    let expected = run(&model, at_most(8)).0;
    model.clear_cache().unwrap();
    let mut generation =
        Generation::start(prompted(&model, PROMPT), greedy(), &at_most(8)).unwrap();
    let mut tokens = tokens_of(generation.by_ref().take(3));

    generation.session().cancel_handle().cancel();
    assert_fails(generation.next().unwrap(), ErrorKind::Cancelled, "");
    assert!(generation.next().is_none() && generation.next().is_none() && !generation.is_done());
    generation.resume();
    tokens.extend(tokens_of(&mut generation));
    assert_eq!(tokens, expected);

    generation.resume();
    assert!(generation.is_done() && generation.next().is_none());
    assert!(generation.into_parts().0.tokens().ends_with(&expected));
}

#[test]
fn it_does_not_start_without_a_prompt_or_room() {
    let mut session = model().session().unwrap();
    assert_fails(session.generate(greedy(), &at_most(1)), ErrorKind::FailedPrecondition, "empty");
    session.enqueue(&[1; 512]).unwrap();
    assert_fails(session.generate(greedy(), &at_most(1)), ErrorKind::ContextFull, "512");
    assert_invalid(session.generate(greedy(), &at_most(0)), "max_tokens is 0");
}
