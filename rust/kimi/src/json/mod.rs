//! As much JSON as chat needs. Keys keep their order and numbers their spelling, since a tool's
//! schema is shown to the model as it was written.

mod read;
mod write;

use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(String),
    String(String),
    List(Vec<Value>),
    Object(Object),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object(Vec<(String, Value)>);

impl Value {
    /// Errors call the text `what`.
    pub fn parse(text: &str, what: &str) -> Result<Self> {
        read::document(text).map_err(|fault| Error::invalid(format!("{what} is not JSON: {fault}")))
    }

    pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn into_object(self, what: &str) -> Result<Object> {
        match self {
            Self::Object(object) => Ok(object),
            _ => Err(Error::invalid(format!("{what} must be a JSON object"))),
        }
    }

    pub fn as_object(&self) -> Option<&Object> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }
}

impl Object {
    pub fn new() -> Self {
        Self::default()
    }

    /// Errors call the text `what`.
    pub fn parse(text: &str, what: &str) -> Result<Self> {
        Value::parse(text, what)?.into_object(what)
    }

    /// Null counts as absent, and of two equal keys the last counts, as in the library.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key)?;
        (*value != Value::Null).then_some(value)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// Those of the list under `key`.
    pub fn objects(&self, key: &str) -> impl Iterator<Item = &Object> {
        let items = match self.get(key) {
            Some(Value::List(items)) => items.as_slice(),
            _ => &[],
        };
        items.iter().filter_map(Value::as_object)
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let last = self.0.iter().rposition(|(name, _)| name == key)?;
        let (_, value) = self.0.remove(last);
        self.0.retain(|(name, _)| name != key);
        Some(value)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        match self.0.iter_mut().rfind(|(name, _)| name == key) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((key.to_owned(), value.into())),
        }
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a key of the object under `section`, and keeps its others.
    pub fn set_within(&mut self, section: &str, key: &str, value: impl Into<Value>) {
        let members = self.get(section).and_then(Value::as_object).cloned().unwrap_or_default();
        self.set(section, members.with(key, value));
    }
}

impl<K: ToString, V: Into<Value>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        Self(members.into_iter().map(|(key, value)| (key.to_string(), value.into())).collect())
    }
}

macro_rules! values_from {
    ($($type:ty => $make:expr,)*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

values_from! {
    bool => Value::Bool,
    String => Value::String,
    &str => |text: &str| Value::String(text.to_owned()),
    Object => Value::Object,
    i32 => number,
    u64 => number,
    usize => number,
    f32 => real,
}

fn number(value: impl ToString) -> Value {
    Value::Number(value.to_string())
}

/// JSON has no NaN or infinity. As strings, they are refused by the library under their key.
fn real(value: f32) -> Value {
    // The library reads a double, so this spelling comes back as exactly the same float.
    let text = format!("{:?}", f64::from(value));
    if value.is_finite() { Value::Number(text) } else { Value::String(text) }
}
