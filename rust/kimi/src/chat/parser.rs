//! Reading a reply that was generated elsewhere.

use kimi_sys as sys;

use crate::ffi::Allocation;
use crate::handle::Handle;
use crate::{ChatEvent, Message, Result, Token};

/// Turns tokens that were generated elsewhere into events and a message.
///
/// Its events are a [`Reply`](crate::Reply)'s, less the sample and the prompt's counts. They do not
/// depend on how the tokens are divided among calls, except in where texts are cut.
///
/// ```
/// use kimi::{ChatFormat, ChatRequest, Message, Tokenizer};
///
/// let tokenizer = Tokenizer::open("../../examples/demo/model")?;
/// let request = ChatRequest::new([Message::user("Hello")]);
/// let mut parser = ChatFormat::new(&tokenizer)?.parser(&request)?;
/// parser.feed(&tokenizer.encode_with_control_tokens("A greeting.</think>Hello!<|im_end|>")?)?;
///
/// let message = parser.message()?;
/// assert_eq!(message.reasoning(), Some("A greeting."));
/// assert_eq!(message.text(), "Hello!");
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Debug)]
pub struct ReplyParser(Handle<sys::kimi_reply_parser>);

impl ReplyParser {
    /// The events that `tokens` make. A stop token or string ends the reply, and whatever follows
    /// it is passed over.
    pub fn feed(&mut self, tokens: &[Token]) -> Result<Vec<ChatEvent>> {
        let (data, count, mut events) = (tokens.as_ptr(), tokens.len() as u64, 0);
        // SAFETY: the parser is ours alone, and the tokens are a slice.
        unsafe { self.0.call(|this| sys::kimi_reply_parser_feed(this, data, count, &mut events)) }?;
        self.events(events)
    }

    /// Ends the reply as cut short, unless it has ended, and gives the last events.
    pub fn end(&mut self) -> Result<Vec<ChatEvent>> {
        let mut events = 0;
        // SAFETY: the parser is ours alone.
        unsafe { self.0.call(|this| sys::kimi_reply_parser_end(this, &mut events)) }?;
        self.events(events)
    }

    /// The message so far.
    pub fn message(&self) -> Result<Message> {
        // SAFETY: the parser is not `Sync`, and the output is for `kimi_free`.
        let json = unsafe {
            Allocation::receive(|out, size| sys::kimi_reply_parser_message(self.0.raw(), out, size))
        };
        Message::from_c(json?)
    }

    pub(super) fn new(handle: Handle<sys::kimi_reply_parser>) -> Self {
        Self(handle)
    }

    fn events(&mut self, count: u64) -> Result<Vec<ChatEvent>> {
        let event = |index| {
            let mut out = sys::kimi_chat_event::default();
            // SAFETY: the parser is ours alone, so it does not advance before the output is copied.
            unsafe {
                self.0.call(|this| sys::kimi_reply_parser_get_event(this, index, &mut out))?;
                Ok(ChatEvent::from_c(out))
            }
        };
        (0..count).map(event).collect()
    }
}
