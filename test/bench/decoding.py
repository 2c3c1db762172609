"""Times a language model's prompt and tokens beside onnxruntime-genai and llama.cpp.

Each runs in a process of its own, whose peak memory is reported too.
"""

import argparse
import json
import multiprocessing
import random
import re
import statistics
import time
from functools import partial
from pathlib import Path

CAPACITY, PROMPT, CONTEXTS, STEPS = 4096, 512, (128, 2048), 24


def open_cairn(options):
    import cairn

    decoder = cairn.Decoder(options.folder, CAPACITY, options.threads)
    return decoder.feed, decoder.rewind


def open_genai(options):
    import onnxruntime_genai as genai

    config = genai.Config(str(options.folder))
    session = {"intra_op_num_threads": options.threads}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": session}}}))
    model = genai.Model(config)
    search = genai.GeneratorParams(model)
    search.set_search_options(max_length=CAPACITY)
    generator = genai.Generator(model, search)
    return generator.append_tokens, generator.rewind_to


def open_llama(options, flash=False):
    from llama_cpp import Llama

    threads = {"n_threads": options.threads, "n_threads_batch": options.threads}
    model = Llama(str(options.gguf), n_ctx=CAPACITY, flash_attn=flash, verbose=False, **threads)
    return model.eval, lambda length: setattr(model, "n_tokens", length)


RUNTIMES = {"Cairn": open_cairn, "onnxruntime-genai": open_genai, "llama.cpp": open_llama}
RUNTIMES["llama.cpp, flash attention"] = partial(open_llama, flash=True)


def measure(name, options):
    feed, rewind = RUNTIMES[name](options)

    def milliseconds(count):
        tokens, start = random.choices(range(10, 500), k=count), time.perf_counter()
        feed(tokens)
        return (time.perf_counter() - start) * 1e3

    prompts, steps = [], []
    for _ in range(3):
        rewind(0)
        prompts.append(milliseconds(PROMPT))
    for context in CONTEXTS:
        rewind(0)
        for first in range(0, context, PROMPT):
            milliseconds(min(PROMPT, context - first))
        steps.append(statistics.median(milliseconds(1) for _ in range(STEPS)))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return min(prompts), *steps, int(peak) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="from onnxruntime-genai's builder")
    parser.add_argument("--gguf", type=Path, help="the same model for llama.cpp")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    tokens = "".join(f" Token after {context} |" for context in CONTEXTS)
    print(f"| ms | Prompt of {PROMPT} |{tokens} Peak MB |\n|---|--:|--:|--:|--:|")
    for name in RUNTIMES:
        if "llama.cpp" not in name or options.gguf:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                figures = pool.apply(measure, (name, options))
            print(f"| {name} |", *(f"{figure:.1f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
