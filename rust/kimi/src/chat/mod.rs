//! Chat. Requests and messages cross to the library as OpenAI's JSON.

pub mod content;
pub mod event;
pub mod format;
pub mod message;
pub mod parser;
pub mod reply;
pub mod request;
pub mod tool;
