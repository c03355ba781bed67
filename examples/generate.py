"""Continues a text by greedy decoding, with the cache in the plan.

docs/decoders.md shows how to compile a model for it.

    python3 generate.py out/model.py tokenizer.json "The capital of France is"
"""

import argparse
import runpy
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def continuation(plan: Any, prompt: list[int], chunk: int) -> Iterator[int]:
    """Token after token, until the cache is full."""
    tokens = prompt.copy()
    while len(tokens) <= plan.most_rows:
        first = plan.length
        end = min(first + chunk, len(tokens))
        known = {
            "input_ids": np.array([tokens[first:end]]),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(first, end)[None],
        }
        logits = plan.run({name: known[name] for name in plan.inputs})["logits"]
        if end == len(tokens):
            tokens.append(int(logits[0, -1].argmax()))
            yield tokens[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("module", help="what kiln compile wrote")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate")
    parser.add_argument("--chunk", type=int, default=128, help="a call's longest")
    parser.add_argument("--stop", default="<|im_end|>", help="the token that ends it")
    args = parser.parse_args()
    tokenizer = Tokenizer.from_file(args.tokenizer)
    plan = runpy.run_path(args.module)["Plan"]()
    prompt = tokenizer.encode(args.prompt).ids
    if not 0 < len(prompt) <= plan.most_rows:
        sys.exit(f"the prompt needs 1 to {plan.most_rows} tokens, not {len(prompt)}")
    stream = DecodeStream(skip_special_tokens=True)
    for token in prompt:
        stream.step(tokenizer, token)
    for token in islice(continuation(plan, prompt, args.chunk), args.tokens):
        if token == tokenizer.token_to_id(args.stop):
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
