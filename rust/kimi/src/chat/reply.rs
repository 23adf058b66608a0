//! The assistant's next message, as it is generated.

use kimi_sys as sys;

use crate::ffi::Allocation;
use crate::handle::Handle;
use crate::{ChatEvent, ChatRequest, Exclusive, Message, Result, Session};

/// An iterator over the events of the assistant's next message.
///
/// It owns or borrows its session, `S`. Each `next` generates one token at most, so
/// [`Model::step`](crate::Model::step) can drive many replies.
///
/// The iterator ends after [`Delta::Finish`](crate::Delta::Finish), or after an error. An error
/// loses nothing: see [`resume`](Self::resume).
///
/// ```
/// use kimi::{ChatRequest, Message};
///
/// # let model = kimi::Model::open("../../examples/demo/model")?;
/// let mut session = model.session()?;
/// let mut request = ChatRequest::default().temperature(0.0);
/// for (country, capital) in [("France", "Paris"), ("Japan", "Tokyo")] {
///     request.push(Message::user(format!("What is the capital of {country}?")));
///     let answer = session.reply(&request)?.finish()?;
///     assert!(answer.text().contains(capital));
///     request.push(answer);
/// }
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a reply does nothing until it is iterated or finished"]
pub struct Reply<S = Session> {
    // As in `Generation`, the handle changes the session only under `&mut self`, and no method may
    // lend the session mutably.
    handle: Handle<sys::kimi_reply>,
    session: S,
    failed: bool,
}

impl Session {
    /// [Starts](Reply::start) a reply that borrows this session.
    pub fn reply(&mut self, request: &ChatRequest) -> Result<Reply<&mut Self>> {
        Reply::start(self, request)
    }
}

impl<S: Exclusive<Session>> Reply<S> {
    /// Checks the request and makes the session hold its prompt, but evaluates nothing yet. Give
    /// the session by value or by `&mut`; a failure drops one that was given by value.
    ///
    /// What the session or the cache has of the prompt is not evaluated again, so give each turn
    /// the whole conversation.
    pub fn start(session: S, request: &ChatRequest) -> Result<Self> {
        let source = session.borrow().handle();
        // SAFETY: the call makes a handle, the session is ours alone, and the request is lent.
        let handle = request.with_c(|json, size, media, attached| unsafe {
            source.derive(|source, out| {
                sys::kimi_reply_start(source, json, size, media, attached, out)
            })
        })?;
        Ok(Self { handle, session, failed: false })
    }

    /// Runs the reply to its end, and gives the message. After an error it may be called again.
    pub fn finish(&mut self) -> Result<Message> {
        // SAFETY: the reply and its session are ours alone, and the output is for `kimi_free`.
        let json = unsafe {
            Allocation::receive(|out, size| sys::kimi_reply_finish(self.handle.raw(), out, size))
        };
        self.failed = json.is_err();
        self.handle.deliver_log();
        Message::from_c(json?)
    }

    /// The message so far.
    pub fn message(&self) -> Result<Message> {
        // SAFETY: the reply is not `Sync`, and the output is for `kimi_free`.
        let json = unsafe {
            Allocation::receive(|out, size| sys::kimi_reply_message(self.handle.raw(), out, size))
        };
        Message::from_c(json?)
    }

    /// The session, with the prompt and the tokens generated so far.
    pub fn session(&self) -> &Session {
        self.session.borrow()
    }

    /// Whether the last event has been given. An error does not make it so.
    pub fn is_done(&self) -> bool {
        // SAFETY: the handle is live.
        unsafe { sys::kimi_reply_done(self.handle.raw()) != 0 }
    }

    /// Lets the iterator go on from where an error, such as a [cancel](crate::CancelHandle), ended
    /// it. Does nothing otherwise. A reply that ran out of memory for its own text fails again.
    pub fn resume(&mut self) {
        self.failed = false;
    }

    /// Ends the reply, and gives back the session.
    pub fn into_session(self) -> S {
        self.session
    }

    fn advance(&mut self) -> Result<ChatEvent> {
        let mut out = sys::kimi_chat_event::default();
        // SAFETY: the reply and its session are ours alone, so it does not advance again before the
        // output is copied.
        unsafe {
            self.handle.call(|this| sys::kimi_reply_next(this, &mut out))?;
            Ok(ChatEvent::from_c(out))
        }
    }
}

impl<S: Exclusive<Session>> Iterator for Reply<S> {
    type Item = Result<ChatEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed || self.is_done() {
            return None;
        }
        let event = self.advance();
        self.failed = event.is_err();
        Some(event)
    }
}
