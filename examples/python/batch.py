"""Continues several prompts at once, on one thread. Each step reads the weights once for all."""

import sys

import kimi


class Request:
    def __init__(self, model: kimi.Model, prompt: str) -> None:
        self.session = kimi.Session(model)
        self.session.enqueue(prompt)
        self.generation = self.session.generate(kimi.Sampler(temperature=0.7), max_tokens=40)
        self.text = prompt


if len(sys.argv) < 3:
    sys.exit("usage: batch MODEL PROMPT...")

with kimi.Model(sys.argv[1]) as model:
    requests = [Request(model, prompt) for prompt in sys.argv[2:]]

    # Requests may join and leave between any two steps.
    while requests:
        model.step(request.session for request in requests)
        for request in requests:
            # A long prompt takes more steps to be ready. With a draft, a step may give many tokens.
            while request.session.ready and not request.generation.done:
                request.text += next(request.generation).text
            if request.generation.done:
                print(request.text, end="\n\n")
        requests = [request for request in requests if not request.generation.done]

    counters = model.counters()
    print(f"{counters.tokens_evaluated} tokens in {counters.steps} steps")
