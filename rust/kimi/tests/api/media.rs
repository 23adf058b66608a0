use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use crate::*;

const TOWER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/demo-mmproj.gguf");
const GRADIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/gradient.png");
const CLIP: VideoInfo = VideoInfo::new(56, 28, 15, 10.0);

fn seeing() -> Model {
    builder().mmproj(TOWER).open(DEMO).unwrap()
}

/// The pixels of `GRADIENT`, plus `shade`.
fn picture(shade: usize) -> Media {
    let rgb = (0..28).flat_map(|y| (0..56).flat_map(move |x| [4 * x, 8 * y, x + y]));
    let rgb: Vec<_> = rgb.map(|value| (value + shade) as u8).collect();
    Media::from_pixels(Pixels::rgb(&rgb, 56, 28)).unwrap()
}

/// With nothing reused.
fn logits_of(model: &Model, media: &Media) -> Vec<f32> {
    model.clear_cache().unwrap();
    let mut session = model.session().unwrap();
    session.append_media(media).unwrap();
    session.logits().unwrap().to_vec()
}

fn about(media: Media) -> ChatRequest {
    ChatRequest::new([Message::user([media.into(), "Why?".into()])]).max_tokens(2)
}

#[test]
fn logits_depend_on_the_pixels_alone() {
    let model = seeing();
    let png = Media::from_bytes(&fs::read(GRADIENT).unwrap()).unwrap();
    assert_eq!(
        (png.kind(), png.width(), png.height(), png.frames()),
        (MediaKind::Image, 56, 28, 1)
    );
    assert_eq!(logits_of(&model, &png), logits_of(&model, &picture(0)));
    assert_ne!(logits_of(&model, &png), logits_of(&model, &picture(9)));
}

#[test]
fn pixels_must_fit_their_slice() {
    let pixels = Pixels::rgba(&[0; 18], 2, 2);
    assert_eq!(Media::from_pixels(pixels.row_bytes(10)).unwrap().width(), 2);
    assert_invalid(Media::from_pixels(pixels.row_bytes(11)), "18");
    assert_invalid(Media::from_pixels(pixels.row_bytes(0)), "row_bytes");
}

#[test]
fn a_later_turn_encodes_only_what_is_new() {
    let model = seeing();
    let mut session = model.session().unwrap();
    let mut request = about(picture(0));
    for (next, encoded) in
        [("Oh?".into(), 1), (ContentPart::from(picture(9)), 1), ("So?".into(), 2)]
    {
        request.push(session.reply(&request).unwrap().finish().unwrap());
        assert_eq!(model.counters().media_encoded, encoded);
        request.push(Message::user([next]));
    }
    assert!(request.to_json().unwrap().contains(r#"{"url": "attachment:1"}"#));
}

#[test]
fn a_turn_from_json_cannot_show_a_later_turns_picture() {
    let stored = Message::user([ContentPart::from(picture(0))]).to_json();
    let later = Message::user([ContentPart::from(picture(9))]);
    let request = ChatRequest::new([Message::from_json(&stored).unwrap(), later]);
    assert_invalid(seeing().session().unwrap().reply(&request).map(drop), "attachment:0");
}

#[test]
fn a_rendered_prompt_becomes_that_of_a_reply() {
    let model = seeing();
    let (media, format) = ([picture(0)], ChatFormat::new(&model.tokenizer().unwrap()).unwrap());
    let request = about(media[0].clone());
    let prompt = format.render(&request).unwrap();
    assert!(format.info().has_media && prompt.contains(&model.info().media_token.unwrap()));
    assert!(format.parser(&request).is_ok() && format.read_options(&request).is_ok());

    let reply = Reply::start(model.session().unwrap(), &request).unwrap();
    let expected = reply.session().tokens();
    assert!(expected.iter().any(|token| *token < 0));
    for show in [Session::append_with_media, Session::enqueue_with_media, Session::sync_with_media]
    {
        let mut session = model.session().unwrap();
        show(&mut session, &prompt, &media).unwrap();
        assert_eq!(session.tokens(), expected);
        session.sync(expected).unwrap();
    }
}

#[test]
fn a_reply_outlives_its_model_and_its_media() {
    let mut reply = Reply::start(seeing().session().unwrap(), &about(picture(0))).unwrap();
    assert_eq!(reply.finish().unwrap().role(), Role::Assistant);
}

#[test]
fn a_reader_is_asked_only_for_what_is_looked_at() {
    let model = seeing();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&asked);
    let read = move |frame| {
        record.lock().unwrap().push(frame);
        Ok::<_, Error>(picture(frame))
    };
    assert_invalid(Media::from_video(VideoInfo::new(56, 28, 0, 10.0), read.clone()), "frame");
    let video = Media::from_video(CLIP, read).unwrap();
    let held = Media::from_frames((0..CLIP.frames).map(picture), CLIP.fps).unwrap();
    assert_eq!(logits_of(&model, &video), logits_of(&model, &held));
    drop(video);
    assert_eq!(Arc::into_inner(asked).unwrap().into_inner().unwrap(), [0, 7, 14]);
}

#[test]
fn a_readers_error_or_panic_is_that_of_the_call() {
    let mut session = seeing().session().unwrap();
    let failing = Media::from_video(CLIP, |_| Err(io::Error::other("torn tape"))).unwrap();
    assert_fails(session.reply(&about(failing)), ErrorKind::Io, "frame 0 of the video: torn tape");
    let missing = Media::from_video(CLIP, |_| Media::from_file("no/such")).unwrap();
    assert_fails(session.append_media(&missing), ErrorKind::NotFound, "no/such");

    let panicking = Media::from_video::<Error>(CLIP, |_| panic::panic_any(7)).unwrap();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| session.append_media(&panicking)));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&7));
    assert!(session.is_empty());
    session.append_media(&picture(0)).unwrap();
}

#[test]
fn damage_after_the_header_is_found_when_it_is_used() {
    let png = fs::read(GRADIENT).unwrap();
    let cut = Media::from_bytes(&png[..png.len() / 2]).unwrap();
    assert_fails(seeing().session().unwrap().append_media(&cut), ErrorKind::DataLoss, "PNG");
}

#[test]
fn the_options_reach_the_tower() {
    let blind = model();
    assert_eq!(blind.info().image_tokens, None);
    let refused = Reply::start(blind.session().unwrap(), &about(picture(0)));
    assert_fails(refused, ErrorKind::FailedPrecondition, "only text");
    assert_invalid(builder().mmproj(TOWER).vision(Vision::Off).open(DEMO), "mmproj");
    assert_invalid(builder().image_tokens(0).open(DEMO), "image_tokens");

    let small = builder().mmproj(TOWER).vision(Vision::On).image_tokens(1).open(DEMO).unwrap();
    assert!(small.info().image_tokens.unwrap() < seeing().info().image_tokens.unwrap());
    let ram = |builder: ModelBuilder| builder.plan(DEMO, &Hardware::default()).unwrap().ram_bytes;
    assert!(ram(builder().mmproj(TOWER).vision(Vision::On)) > ram(builder()));
}
