//! Continues several prompts at once, on one thread. Each step reads the weights once for all.

use kimi::{Generation, GenerationOptions, Model, Sampler, SamplerOptions};

fn start(model: &Model, prompt: &str) -> kimi::Result<Generation> {
    let mut session = model.session()?;
    session.enqueue(&model.tokenizer()?.encode(prompt)?)?;
    let sampler = Sampler::new(&SamplerOptions::new().temperature(0.7))?;
    Generation::start(session, sampler, &GenerationOptions::new().max_tokens(40))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    if arguments.len() < 3 {
        return Err("usage: batch MODEL PROMPT...".into());
    }
    let model = Model::open(&arguments[1])?;
    let mut requests = Vec::new();
    for prompt in &arguments[2..] {
        requests.push((start(&model, prompt)?, prompt.clone()));
    }

    // Requests may join and leave between any two steps.
    while !requests.is_empty() {
        model.step(requests.iter_mut().map(|(generation, _)| generation))?;

        for (generation, text) in &mut requests {
            // A long prompt takes more steps to be ready. With a draft, a step may give several.
            while generation.session().is_ready() {
                let Some(event) = generation.next() else {
                    break;
                };
                *text += &event?.text;
            }
            if generation.is_done() {
                println!("{text}\n");
            }
        }
        requests.retain(|(generation, _)| !generation.is_done());
    }
    let counters = model.counters();
    println!(
        "{} tokens in {} steps",
        counters.tokens_evaluated, counters.steps
    );
    Ok(())
}
