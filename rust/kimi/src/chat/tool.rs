//! Tools, and calls to them.

use crate::Result;
use crate::json::{Object, Value};

/// A function that the model may call.
///
/// ```
/// let tool = kimi::Tool::new(
///     "get_weather",
///     "Current weather for a city.",
///     r#"{"type": "object", "properties": {"city": {"type": "string"}}}"#,
/// )?;
/// assert!(tool.to_json().contains(r#""function": {"name": "get_weather""#));
/// # Ok::<(), kimi::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool(Object);

impl Tool {
    /// `parameters` is a JSON schema for the arguments. Fails if it is not a JSON object.
    pub fn new(name: &str, description: &str, parameters: &str) -> Result<Self> {
        let parameters = Object::parse(parameters, &format!("the schema of {name}"))?;
        let function = Object::new().with("name", name).with("description", description);
        Ok(Self(as_function(Object::new(), function.with("parameters", parameters))))
    }

    /// Takes one element of an OpenAI request's `tools`. Fails if it is not a JSON object; the rest
    /// is checked with the request.
    pub fn from_json(json: &str) -> Result<Self> {
        Object::parse(json, "the tool").map(Self)
    }

    /// The tool as an element of an OpenAI request's `tools`.
    pub fn to_json(&self) -> String {
        self.0.to_string()
    }

    /// Whether the arguments are constrained to fit the schema.
    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.0.set_within("function", "strict", strict);
        self
    }

    pub(super) fn list(tools: impl IntoIterator<Item = Self>) -> Value {
        Value::list(tools.into_iter().map(|tool| tool.0))
    }
}

/// A call that an assistant makes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What [the result](crate::Message::tool) names.
    pub id: String,
    /// The tool's.
    pub name: String,
    /// A JSON object. In a reply it is what the model wrote, so it is sure to be valid only if the
    /// call was constrained and the reply was not cut short.
    pub arguments: String,
}

impl ToolCall {
    /// A call for a conversation that was held elsewhere.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }

    pub(super) fn read(call: &Object) -> Self {
        let function = call.get("function").and_then(Value::as_object);
        let name = function.and_then(|function| function.text("name"));
        let arguments = match function.and_then(|function| function.get("arguments")) {
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
            None => String::new(),
        };
        Self::new(call.text("id").unwrap_or_default(), name.unwrap_or_default(), arguments)
    }

    pub(super) fn write(self) -> Object {
        let function = Object::new().with("name", self.name).with("arguments", self.arguments);
        as_function(Object::new().with("id", self.id), function)
    }
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It calls none.
    None,
    /// It calls at least one.
    Required,
    /// It calls the tool of this name, once.
    Named(String),
}

impl ToolChoice {
    pub(super) fn write(self) -> Value {
        match self {
            Self::Auto => "auto".into(),
            Self::None => "none".into(),
            Self::Required => "required".into(),
            Self::Named(name) => {
                as_function(Object::new(), Object::new().with("name", name)).into()
            }
        }
    }
}

fn as_function(owner: Object, function: Object) -> Object {
    owner.with("type", "function").with("function", function)
}
