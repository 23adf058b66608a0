//! A program written for libkimi 0.1.0. It is never edited: if it fails to compile or to run, the
//! crate has broken a promise.

use std::ops::ControlFlow;
use std::path::Path;

use kimi::{
    CacheType, ChatFinish, ChatFormat, ChatRequest, ChatUsage, ContentPart, Delta, Device,
    DraftVerify, ErrorKind, ExpertPlace, FinishReason, Generation, GenerationOptions, Hardware,
    LogLevel, Media, MediaKind, Message, Model, Pixels, Precision, Reply, RequestOptions,
    ResponseFormat, Result, Role, SampledToken, Sampler, SamplerOptions, Tokenizer, Tool,
    ToolChoice, VideoInfo, Vision, World,
};

const DEMO: &str = "../../examples/demo/model";

fn open() -> Result<Model> {
    let mut whole = false;
    let model = Model::builder()
        .device(Device::Cpu)
        .precision(Precision::Exact)
        .kv_cache(CacheType::F32)
        .experts(ExpertPlace::Cpu)
        .threads(1)
        .memory_limit(1 << 30)
        .context(512)
        .sessions(2)
        .cache_tokens(2048)
        .step_tokens(64)
        .running_sessions(4)
        .reuse_prefixes(true)
        .world(World::new(0, 1))
        .vision(Vision::On)
        .mmproj("../../tests/data/demo-mmproj.gguf")
        .draft("../../examples/demo/draft")
        .draft_tokens(3)
        .draft_verify(DraftVerify::Standard)
        .tokenizer(DEMO)
        .on_progress(|progress| {
            whole = progress.done_bytes == progress.total_bytes;
            ControlFlow::Continue(())
        })
        .on_log(|level, message| assert!(level >= LogLevel::Info && !message.is_empty()))
        .open(DEMO)?;
    assert!(whole);
    Ok(model)
}

#[test]
fn a_model_is_planned_and_described() -> Result<()> {
    assert!(kimi::library_version() >= (0, 1, 0));
    assert_eq!(
        Model::open("no/such/model").unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(
        Model::builder().follow(DEMO).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    let model = open()?;
    model.check_health()?;
    let info = model.info();
    assert_eq!(
        (info.device, info.gpu, info.vocab_size),
        (Device::Cpu, None, 3072)
    );
    assert_eq!(
        (info.context, info.running_sessions, info.draft_tokens),
        (512, 4, 3)
    );

    let desktop = Hardware::default()
        .ram_bytes(1 << 30)
        .vram_bytes([24 << 30])
        .disk_bandwidth(1e9);
    let plan = Model::builder().context(256).plan(DEMO, &desktop)?;
    assert_eq!(
        (plan.fits, plan.gpu, plan.context, plan.disk_bandwidth),
        (true, Some(0), 256, 1e9)
    );
    assert_eq!(
        plan.vram_bytes,
        plan.items.iter().map(|item| item.vram_bytes).sum()
    );
    Ok(())
}

#[test]
fn text_becomes_tokens_and_back() -> Result<()> {
    let tokenizer = Tokenizer::open(DEMO)?;
    let end = tokenizer.find_control_token("<|im_end|>")?;
    assert_eq!(tokenizer.encode_with_control_tokens("<|im_end|>")?, [end]);
    assert_eq!(tokenizer.decode(&tokenizer.encode("Hello")?)?, "Hello");
    assert_eq!(
        (tokenizer.token_bytes(end)?, tokenizer.vocab_size()),
        (&b"<|im_end|>"[..], 3072)
    );
    Ok(())
}

#[test]
fn a_generation_gives_the_tokens_that_sampling_by_hand_does() -> Result<()> {
    let model = open()?;
    let mut options = RequestOptions::default();
    options.sampling = SamplerOptions::new()
        .logit_bias([(5, -100.0)])
        .top_k(40)
        .logprobs(2);
    options.generation = GenerationOptions::new()
        .stop_strings(["never said"])
        .ignore_eos(true);
    options.apply_json(r#"{"temperature": 0, "max_tokens": 6}"#)?;
    let mut by_hand = Sampler::new(&SamplerOptions::greedy())?;
    let mut session = model.session()?;
    session.append_text("It was a fine morning, and")?;
    let mut fork = session.fork()?;
    let sampler = Sampler::new(&options.sampling)?;
    let mut generation = Generation::start(session, sampler, &options.generation)?;
    while let Some(event) = generation.next().transpose()? {
        let SampledToken {
            token,
            top_logprobs,
            ..
        } = event.sample;
        assert_eq!(top_logprobs[0].token, token);
        assert_eq!(by_hand.sample_session(&mut fork)?.token, token);
        assert_eq!(
            generation.is_done(),
            event.finish == Some(FinishReason::MaxTokens)
        );
        fork.enqueue(&[token])?;
        while !fork.is_ready() {
            model.step([&mut fork])?;
        }
    }

    let (mut session, mut sampler) = generation.into_parts();
    let name = format!("client-{}.session", std::process::id());
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    session.save(&path, Some(&sampler))?;
    let logits = session.share_logits()?;
    fork.restore_from_memory(&session.save_to_memory(None)?, None)?;
    session.clear()?;
    session.restore(&path, Some(&mut sampler))?;
    std::fs::remove_file(path).unwrap();
    assert_eq!(fork.logits()?, &*logits);

    let (last, others) = session.tokens().split_last().unwrap();
    let mut row = vec![0.0; 3072];
    sampler.reset()?;
    sampler.observe(others)?;
    fork.rewind(1)?;
    fork.sync(others)?;
    fork.append_with_logits(&[*last], &mut row)?;
    assert_eq!(sampler.sample(&row)?.token, sampler.sample(&logits)?.token);
    fork.cancel_handle().cancel();
    assert_eq!(fork.append(&[5]).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(fork.counters().tokens_reused > 0 && model.counters().tokens_drafted > 0);
    model.clear_cache()
}

#[test]
fn a_parser_makes_the_same_message_of_a_replys_tokens() -> Result<()> {
    let model = open()?;
    let format = ChatFormat::new(&model.tokenizer()?)?;
    let city = r#"{"type": "object", "properties": {"city": {"type": "string"}}}"#;
    let request = ChatRequest::new([Message::user("What is the weather in Oslo?")])
        .tools([Tool::new(
            "get_weather",
            "Current weather for a city.",
            city,
        )?])
        .tool_choice(ToolChoice::Auto)
        .temperature(0.0)
        .max_tokens(200);
    assert!(format.info().has_tools);
    assert_eq!(
        format.read_options(&request)?.generation.max_tokens,
        Some(200)
    );
    assert_eq!(
        ChatRequest::from_json(&request.to_json()?)?.messages(),
        request.messages()
    );

    let mut parser = format.parser(&request)?;
    let mut reply = Reply::start(model.session()?, &request)?;
    let (mut arguments, mut usage) = (String::new(), ChatUsage::default());
    for event in &mut reply {
        let event = event?;
        match event.delta {
            Delta::ToolCall { index, name, .. } => assert_eq!((index, &*name), (0, "get_weather")),
            Delta::ToolArguments { text, .. } => arguments += &text,
            Delta::Finish(finish) => assert_eq!(finish, ChatFinish::ToolCalls),
            _ => {}
        }
        if let Some(sample) = event.sample {
            parser.feed(&[sample.token])?;
        }
        usage = event.usage;
    }
    let message = reply.message()?;
    assert_eq!(usage.prompt_tokens, format.render(&request)?.len());
    assert_eq!(
        (message.role(), &message.tool_calls()[0].arguments),
        (Role::Assistant, &arguments)
    );
    assert_eq!((parser.end()?, parser.message()?), (vec![], message));

    let yes = ResponseFormat::json_schema("yes", r#"{"const": "yes"}"#)?;
    let request = ChatRequest::new([Message::user("Hi")])
        .response_format(yes)
        .thinking(false);
    assert_eq!(
        reply
            .into_session()
            .reply(&request.seed(1))?
            .finish()?
            .text()
            .trim(),
        r#""yes""#
    );
    Ok(())
}

#[test]
fn pictures_and_videos_are_shown() -> Result<()> {
    let model = open()?;
    let picture = Media::from_file("../../tests/data/gradient.png")?;
    let black = || Media::from_pixels(Pixels::rgb(&[0; 28 * 28 * 3], 28, 28));
    let info = VideoInfo::new(28, 28, 2, 1.0);
    let video = Media::from_video(info, move |_| black())?;
    assert_eq!(
        (picture.width(), picture.height(), video.kind()),
        (56, 28, MediaKind::Video)
    );
    assert_eq!(Media::from_frames([black()?, black()?], 1.0)?.frames(), 2);

    let question = Message::user([ContentPart::from(&picture), "What is this?".into()]);
    let prompt = ChatFormat::new(&model.tokenizer()?)?.render(&ChatRequest::new([question]))?;
    let mut session = model.session()?;
    session.sync_with_media(&prompt, &[picture])?;
    assert!(session.len() > prompt.len());
    session.append_media(&video)?;
    assert_eq!(model.counters().media_encoded, 2);
    Ok(())
}
