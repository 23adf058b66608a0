import sys

import kimi

if len(sys.argv) != 3:
    sys.exit("usage: generate MODEL PROMPT")

with kimi.Model(sys.argv[1]) as model, kimi.Session(model) as session:
    session.append(sys.argv[2])
    for event in session.generate(kimi.Sampler(temperature=0.7), max_tokens=100):
        print(event.text, end="", flush=True)
    print()
