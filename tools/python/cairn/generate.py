"""python -m cairn.generate FOLDER "prompt": streams a language model's answer."""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cairn._decoder import Decoder
from cairn._native import Error
from cairn._values import Array


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m cairn.generate", description="Streams a language model's answer to a prompt."
    )
    add = parser.add_argument
    add("folder", type=Path, help="from onnxruntime-genai's builder or from Optimum")
    add("prompt", help="or - to read it from standard input")
    add("--max-tokens", type=int, default=256, metavar="N", help="to generate (256)")
    add("--temperature", type=float, default=0, metavar="T", help="0 takes the likeliest token (0)")
    add("--seed", type=int, metavar="N", help="for the same answer at a temperature")
    add("--raw", action="store_true", help="continue the text, without the model's chat template")
    add("--threads", type=int, default=0, metavar="N", help="0 is one for each processor (0)")
    arguments = parser.parse_args()
    if arguments.max_tokens < 1 or not arguments.temperature >= 0 or (arguments.seed or 0) < 0:
        parser.error("--max-tokens must be positive, and --temperature and --seed not negative")
    return arguments


def load_tokenizer(folder: Path) -> Any:
    if not folder.is_dir():
        raise Error(f"'{folder}' is not a folder")
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise Error("tokenizing needs an extra: pip install 'cairn-compiler[generate]'") from None
    try:
        return AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot read the tokenizer in '{folder}': {error}") from None


def encode(tokenizer: Any, prompt: str, is_raw: bool) -> list[int]:
    if is_raw or not tokenizer.chat_template:
        return list(tokenizer.encode(prompt))
    chat = [{"role": "user", "content": prompt}]
    text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    return list(tokenizer.encode(text, add_special_tokens=False))


def ending_tokens(folder: Path, tokenizer: Any) -> set[int]:
    ends = {tokenizer.eos_token_id}
    for file in (folder / "genai_config.json", folder / "generation_config.json"):
        config = json.loads(file.read_bytes()) if file.exists() else {}
        ends.update(np.ravel(config.get("model", config).get("eos_token_id")).tolist())
    return ends


def choose(logits: Array, temperature: float, random: np.random.Generator) -> int:
    """The largest logit under Gumbel noise is a sample from their softmax."""
    if temperature:
        logits = logits + temperature * random.gumbel(size=len(logits))
    return int(logits.argmax())


def texts_of(tokenizer: Any, tokens: Iterator[int]) -> Iterator[str]:
    """A token's text depends on those before it, and a character may take several tokens."""
    recent: list[int] = []
    shown = 0  # how many of them
    for token in tokens:
        recent.append(token)
        before, text = (
            tokenizer.decode(part, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for part in (recent[:shown], recent)
        )
        if len(text) > len(before) and not text.endswith("\N{REPLACEMENT CHARACTER}"):
            yield text[len(before) :]
            recent = recent[shown:]
            shown = len(recent)


def generate(arguments: argparse.Namespace) -> None:
    tokenizer = load_tokenizer(arguments.folder)
    text = sys.stdin.read() if arguments.prompt == "-" else arguments.prompt
    prompt = encode(tokenizer, text, arguments.raw)
    if not prompt:
        raise Error("the prompt has no tokens")
    decoder = Decoder(arguments.folder, len(prompt) + arguments.max_tokens, arguments.threads)
    ends, random = ending_tokens(arguments.folder, tokenizer), np.random.default_rng(arguments.seed)
    times = [time.perf_counter()]

    def tokens() -> Iterator[int]:
        fresh = prompt
        for _ in range(arguments.max_tokens):
            token = choose(decoder.feed(fresh), arguments.temperature, random)
            times.append(time.perf_counter())
            if token in ends:
                return
            yield token
            fresh = [token]

    for piece in texts_of(tokenizer, tokens()):
        print(piece, end="", flush=True)
    print()
    report = f"prompt: {len(prompt)} tokens, {len(prompt) / (times[1] - times[0]):.0f} tokens/s"
    if steps := len(times) - 2:
        report += f"; answer: {steps + 1} tokens, {steps / (times[-1] - times[1]):.1f} tokens/s"
    print(report, file=sys.stderr)


def main() -> int:
    try:
        generate(parse_arguments())
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print()
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
