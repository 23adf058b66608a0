//! A chat in which the model may call a tool.

use kimi::{ChatRequest, Delta, Message, Model, Tool};
use std::io::{Write, stdout};

const PARAMETERS: &str = r#"{"type": "object", "properties": {"city": {"type": "string"}},
                             "required": ["city"], "additionalProperties": false}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: chat MODEL".into());
    };
    let mut session = Model::open(path)?.session()?;
    let weather = Tool::new("get_weather", "Current weather for a city.", PARAMETERS)?;
    let mut request = ChatRequest::new([Message::user("What is the weather in Oslo?")])
        .tools([weather.strict(true)])
        .temperature(0.0);

    loop {
        let mut reply = session.reply(&request)?;
        for event in &mut reply {
            if let Delta::Text(text) = event?.delta {
                print!("{text}");
                stdout().flush()?;
            }
        }
        let message = reply.message()?;
        let calls = message.tool_calls();
        if calls.is_empty() {
            println!();
            return Ok(());
        }
        request.push(message);
        for call in calls {
            println!("[{} {}]", call.name, call.arguments);
            let result = r#"{"temperature": 12, "conditions": "rainy"}"#;
            request.push(Message::tool(call.id, result));
        }
    }
}
