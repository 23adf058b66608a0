"""Times greedy decoding from Python. Each round prints its seconds and the sum of its ids."""

import sys
import time

import kimi


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit("usage: decode.py MODEL TOKENS ROUNDS")
    tokens, rounds = int(sys.argv[2]), int(sys.argv[3])
    with kimi.Model(sys.argv[1], device="cpu", context=1024, reuse_prefixes=False) as model:
        for _ in range(rounds):
            with kimi.Session(model) as session, kimi.Sampler(temperature=0) as sampler:
                session.append(range(1, 9))
                start = time.perf_counter()
                with session.generate(sampler, max_tokens=tokens, ignore_eos=True) as generation:
                    total = sum(event.token for event in generation)
                    seconds = time.perf_counter() - start
            print(f"{seconds:.6f} {total}", flush=True)


if __name__ == "__main__":
    main()
