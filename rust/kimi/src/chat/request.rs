//! What is asked of a reply.

use std::ffi::c_char;

use kimi_sys as sys;

use crate::json::{Object, Value};
use crate::{Error, Media, Message, Result, Token, Tool, ToolChoice};

/// A conversation so far, and what is asked of its next reply.
///
/// It is an OpenAI chat completion request, whose keys `docs/chat.md` lists, and is checked when it
/// is used. Sampling that is left unset is what Moonshot recommends for the model.
///
/// ```
/// use kimi::{ChatRequest, Message};
///
/// let mut request = ChatRequest::new([Message::system("Be brief.")]).max_tokens(200);
/// request.push(Message::user("Who are you?"));
/// assert_eq!(ChatRequest::from_json(&request.to_json()?)?, request);
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ChatRequest {
    messages: Vec<Message>,
    /// Every other key.
    options: Object,
    /// The keys that a method set to 0, where JSON would give that another meaning.
    zeros: Vec<&'static str>,
}

/// How long a model thinks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThinkingEffort {
    /// The least.
    Low,
    /// More.
    High,
    /// The most.
    #[default]
    Max,
}

/// A constraint on a reply's content. One that is cut short may still be half a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResponseFormat(Object);

impl ResponseFormat {
    /// Any text, as by default.
    pub fn text() -> Self {
        Self(Object::new().with("type", "text"))
    }

    /// Any JSON object.
    pub fn json_object() -> Self {
        Self(Object::new().with("type", "json_object"))
    }

    /// JSON that fits `schema`. Fails if that is not a JSON object. A keyword that cannot be
    /// enforced is [`Unsupported`](crate::ErrorKind::Unsupported) when the reply starts.
    pub fn json_schema(name: &str, schema: &str) -> Result<Self> {
        let described =
            Object::new().with("name", name).with("schema", Object::parse(schema, "the schema")?);
        Ok(Self(Object::new().with("type", "json_schema").with("json_schema", described)))
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty);)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $value: $type) -> Self {
            self.with(stringify!($name), $value)
        }
    )*};
}

/// # The conversation
impl ChatRequest {
    /// A request with these messages and no options.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), ..Self::default() }
    }

    /// Adds a message at the end.
    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// The messages, oldest first.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The same, to edit or shorten.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        &mut self.messages
    }
}

/// # Tools, format and thinking
///
/// The three options for thinking are preferences, so that one request suits every model.
/// [`ChatFormatInfo`](crate::ChatFormatInfo) says which have an effect.
impl ChatRequest {
    /// The tools that the model may call.
    pub fn tools(self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.with("tools", Tool::list(tools))
    }

    /// Whether it must call one.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        self.with("tool_choice", choice.write())
    }

    /// Whether it may make several calls in a reply, as it may by default.
    pub fn parallel_tool_calls(self, parallel: bool) -> Self {
        self.with("parallel_tool_calls", parallel)
    }

    /// Constrains the content. The K2 line's prompt does not mention the format, so ask for it in a
    /// message too.
    pub fn response_format(self, format: ResponseFormat) -> Self {
        self.with("response_format", format.0)
    }

    /// Whether the model reasons before it answers, as it does by default.
    pub fn thinking(self, thinking: bool) -> Self {
        self.with_preference("thinking", thinking)
    }

    /// How long it reasons.
    pub fn thinking_effort(self, effort: ThinkingEffort) -> Self {
        let name = match effort {
            ThinkingEffort::Low => "low",
            ThinkingEffort::High => "high",
            ThinkingEffort::Max => "max",
        };
        self.with_preference("thinking_effort", name)
    }

    /// Whether the reasoning of finished turns stays in the prompt.
    pub fn preserve_thinking(self, preserve: bool) -> Self {
        self.with_preference("preserve_thinking", preserve)
    }
}

/// # Sampling and limits
///
/// These have the meanings and ranges of [`SamplerOptions`](crate::SamplerOptions) and
/// [`GenerationOptions`](crate::GenerationOptions). Penalties cover the reply, not the prompt.
impl ChatRequest {
    setters! {
        /// 1 leaves the distribution as it is. 0 takes the largest logit.
        temperature(temperature: f32);
        /// Keeps tokens that are at least `p` times as likely as the likeliest.
        min_p(p: f32);
        /// Divides a repeated token's logit if it is positive, and multiplies it if not.
        repetition_penalty(penalty: f32);
        /// Subtracted once from the logit of each token that has been generated.
        presence_penalty(penalty: f32);
        /// Subtracted once for each time that the token has been generated.
        frequency_penalty(penalty: f32);
        /// How many of the latest tokens the penalties cover. By default, all of the reply.
        penalty_window(tokens: usize);
        /// The same seed and request give the same reply.
        seed(seed: u64);
        /// Whether to carry on past the model's own stop tokens. Refused under a constraint.
        ignore_eos(ignore: bool);
    }

    /// Keeps the `k` likeliest tokens, at least 1.
    pub fn top_k(self, k: usize) -> Self {
        self.with_nonzero("top_k", k)
    }

    /// Keeps the fewest likeliest tokens whose probabilities reach `p`, which is above 0.
    pub fn top_p(self, p: f32) -> Self {
        self.with_nonzero("top_p", p)
    }

    /// Values to add to these tokens' logits. Minus infinity forbids a token.
    pub fn logit_bias(self, biases: impl IntoIterator<Item = (Token, f32)>) -> Self {
        // JSON has no infinity, and no logit can make up for the lowest float.
        let finite =
            |(token, bias)| (token, if bias == f32::NEG_INFINITY { f32::MIN } else { bias });
        self.with("logit_bias", biases.into_iter().map(finite).collect::<Object>())
    }

    /// Reports the log-probability of each token, and of this many of the likeliest.
    pub fn logprobs(self, likeliest: usize) -> Self {
        self.with("logprobs", true).with("top_logprobs", likeliest)
    }

    /// The most tokens to generate, at least 1. Reasoning counts too.
    pub fn max_tokens(mut self, tokens: usize) -> Self {
        self.options.remove("max_completion_tokens"); // It would take precedence.
        self.with("max_tokens", tokens)
    }

    /// Tokens that end the reply, as the model's own do.
    pub fn stop_tokens(self, tokens: impl IntoIterator<Item = Token>) -> Self {
        self.with("stop_token_ids", Value::list(tokens))
    }

    /// Texts that end the reply. They are looked for in the content alone.
    pub fn stop_strings(self, strings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("stop", Value::list(strings.into_iter().map(Into::<String>::into)))
    }
}

/// # As JSON
impl ChatRequest {
    /// Takes a whole OpenAI request. Fails if it is not a JSON object, or a message has no known
    /// role; the rest is checked when it is used.
    pub fn from_json(json: &str) -> Result<Self> {
        let mut options = Object::parse(json, "the request")?;
        let messages =
            read_messages(options.remove("messages").unwrap_or(Value::List(Vec::new())))?;
        Ok(Self { messages, options, zeros: Vec::new() })
    }

    /// Sets any key of the request to a JSON value. `null` unsets an option.
    pub fn with_json(mut self, key: &str, json: &str) -> Result<Self> {
        let value = Value::parse(json, &format!("the value of {key}"))?;
        if key == "messages" {
            self.messages = read_messages(value)?;
            return Ok(self);
        }
        Ok(self.with(key, value))
    }

    /// The request as the library gets it, in which the URL `attachment:N` stands for the Nth of
    /// the messages' [media](Message::media). Fails if `top_k` or `top_p` was given 0.
    pub fn to_json(&self) -> Result<String> {
        self.write(&mut Vec::new())
    }

    fn write(&self, attachments: &mut Vec<Media>) -> Result<String> {
        if let Some(key) = self.zeros.first() {
            return Err(Error::zero(key));
        }
        let messages = Value::list(self.messages.iter().map(|message| message.write(attachments)));
        Ok(self.options.clone().with("messages", messages).to_string())
    }

    /// Lends the request's text and its media, each with its size, to `body`.
    pub(super) fn with_c<T>(
        &self,
        body: impl FnOnce(*const c_char, u64, *const *mut sys::kimi_media, u64) -> Result<T>,
    ) -> Result<T> {
        let mut attachments = Vec::new();
        let json = self.write(&mut attachments)?;
        Media::lend(&attachments, |media, count| {
            body(json.as_ptr().cast(), json.len() as u64, media, count)
        })
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.zeros.retain(|zero| *zero != key);
        self.options.set(key, value);
        self
    }

    fn with_nonzero<T: Into<Value> + Default + PartialEq>(
        self,
        key: &'static str,
        value: T,
    ) -> Self {
        let is_zero = value == T::default();
        let mut request = self.with(key, value);
        request.zeros.extend(is_zero.then_some(key));
        request
    }

    /// Of the spellings of a preference, this one takes precedence.
    fn with_preference(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.options.set_within("chat_template_kwargs", key, value);
        self
    }
}

fn read_messages(list: Value) -> Result<Vec<Message>> {
    let Value::List(items) = list else {
        return Err(Error::invalid("messages must be a list"));
    };
    let read = |(index, item)| Message::read(item, &format!("messages[{index}]"));
    items.into_iter().enumerate().map(read).collect()
}
