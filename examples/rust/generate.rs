//! Continues a prompt.

use kimi::{GenerationOptions, Model, Sampler, SamplerOptions};
use std::io::{Write, stdout};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path, prompt] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: generate MODEL PROMPT".into());
    };
    let mut session = Model::open(path)?.session()?;
    let sampler = Sampler::new(&SamplerOptions::new().temperature(0.7))?;
    session.append_text(prompt)?;

    for event in session.generate(sampler, &GenerationOptions::new().max_tokens(100))? {
        print!("{}", event?.text);
        stdout().flush()?;
    }
    println!();
    Ok(())
}
