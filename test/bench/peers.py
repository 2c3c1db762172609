"""Cairn beside ONNX Runtime, OpenVINO and the other compilers, on published models, in one run.

The contestants take turns for several rounds, and each keeps its best median. Arguments select the
rows whose names they match. It prints a Markdown table of times, each with the first output's
largest difference from ONNX Runtime's, as a share of its largest value.
"""

import argparse
import json
import os
import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path

sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("e2e/Inputs", "models")]

import numpy as np
import onnx
import onnxruntime
import rivals
from harness import Artifact, cairn, noise
from sources import exported, packaged
from variants import minilm, resnet

THREADS = len(os.sched_getaffinity(0))
ROUNDS, ROUND_SECONDS = 4, 0.5


def tokens(count, *others):
    ids = np.random.default_rng(0).integers(1000, 9000, (1, count))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)} | dict.fromkeys(others, 0 * ids)


def decoding(count, past):
    cache = {
        f"past_key_values.{k}.{part}": noise(1, 3, past, 64)
        for k in range(30)
        for part in ("key", "value")
    }
    return (
        cache
        | tokens(count)
        | {
            "attention_mask": np.ones((1, past + count), np.int64),
            "position_ids": np.arange(past, past + count)[None],
        }
    )


def export(repository, task, file="model.onnx"):
    return lambda: exported(repository, task) / file


SMOLLM = export("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
IMAGE = {"pixel_values": noise(1, 3, 224, 224)}
ROWS = {
    "ResNet-50": (resnet, IMAGE),
    "ResNet-50, batch 8": (resnet, {"pixel_values": noise(8, 3, 224, 224)}),
    "DETR, 600x400": (
        export("facebook/detr-resnet-50", "object-detection"),
        {"pixel_values": noise(1, 3, 400, 600)},
    ),
    "PP-OCR detector, 640x640": (
        partial(packaged, "rapidocr", "models/PP-OCRv6_det_small.onnx"),
        {"x": noise(1, 3, 640, 640)},
    ),
    "MiniLM, 16 tokens": (minilm, tokens(16, "token_type_ids")),
    "MiniLM, 256 tokens": (minilm, tokens(256, "token_type_ids")),
    "DistilBERT, 128 tokens": (
        export("distilbert/distilbert-base-cased-distilled-squad", "question-answering"),
        tokens(128),
    ),
    "Whisper tiny, encoder": (
        export(
            "openai/whisper-tiny", "automatic-speech-recognition-with-past", "encoder_model.onnx"
        ),
        {"input_features": noise(1, 80, 3000)},
    ),
    "SmolLM2, 64 tokens": (SMOLLM, decoding(64, 0)),
    "SmolLM2, 1 token after 200": (SMOLLM, decoding(1, 200)),
    "int8 MiniLM, 256 tokens": (partial(minilm, "quantized"), tokens(256, "token_type_ids")),
    "int8 ResNet-50, QDQ": (partial(resnet, "QDQ"), IMAGE),
    "4-bit MiniLM, 16 tokens": (partial(minilm, "q4"), tokens(16, "token_type_ids")),
}


def median_ms(call, runs):
    call()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    time.sleep(0.3)  # until its threads have stopped spinning
    return 1e3 * statistics.median(times)


def error_of(got, wanted):
    return float(np.abs(got - wanted).max() / np.abs(wanted).max())


def bench(artifact, runs, *flags):
    feed = artifact.folder / "feed.npz"
    return json.loads(
        cairn("bench", artifact.path, "--inputs", feed, "--json", f"--runs={runs}", *flags)
    )


def cairn_ms(artifact, runs):
    return bench(artifact, runs)["median_ms"]


def onnx_runtime(path, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 4
    return partial(onnxruntime.InferenceSession(path, options).run, None, feed)


def peak_gflops():
    """The best of several tries, as a shared machine may give far less for a while."""
    command = "bench", Path(__file__).parent / "peak.cairn", "--json", "--profile"
    return max(json.loads(cairn(*command))["kernels"][0]["gflops_per_second"] for _ in range(8))


def measure(path, feed, options):
    """The time and the error of each contestant that takes the model, and the GFLOP of a call."""
    model, peer = onnx.load(path), onnx_runtime(path, feed)
    artifacts = {"Cairn": Artifact(model)}
    if options.fixed:
        shapes = (f"--shape={name}={list(x.shape)}" for name, x in feed.items())
        artifacts["Cairn, sizes fixed"] = Artifact(model, *shapes)
    timers, wanted = {}, peer()[0]
    errors = {}
    for name, artifact in artifacts.items():
        errors[name] = error_of(artifact.run(feed)[0], wanted)
        timers[name] = partial(cairn_ms, artifact)
    timers["ONNX Runtime"] = partial(median_ms, peer)
    for name in options.rivals:
        try:
            call = rivals.RIVALS[name](path, feed, THREADS)
            outputs = call()
            if name not in rivals.COMPILERS:
                errors[name] = error_of(outputs[0], wanted)
            timers[name] = partial(median_ms, call)
        except Exception as error:
            print(f"{name} is left out: {str(error)[-200:]!r}", file=sys.stderr)
    runs = max(2, round(1e3 * ROUND_SECONDS / median_ms(peer, 1)))
    rounds = [
        {name: timer(runs if name not in rivals.COMPILERS else 2) for name, timer in timers.items()}
        for _ in range(ROUNDS)
    ]
    kernels = bench(artifacts["Cairn"], 1, "--profile")["kernels"]
    work = sum(kernel["ms"] * kernel["gflops_per_second"] for kernel in kernels) / 1e3
    return {name: min(times[name] for times in rounds) for name in timers}, errors, work


def cell(ms, error):
    return "-" if ms is None else f"{ms:.1f}" if error is None else f"{ms:.1f} ({error:.0e})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--fixed", action="store_true", help="also compile for these very sizes")
    parser.add_argument("--compilers", action="store_true", help="also time IREE and TVM")
    options = parser.parse_args()
    options.rivals = ["OpenVINO", *(rivals.COMPILERS if options.compilers else [])]
    peers = ["ONNX Runtime", *options.rivals]
    options.rivals += [rivals.ROUNDING]
    columns = ["Cairn", *["Cairn, sizes fixed"] * options.fixed, *peers, rivals.ROUNDING]
    peak = peak_gflops()
    print(f"{THREADS} threads, {peak:.0f} GFLOP/s at peak; {rivals.versions(peers[1:])}\n")
    print("|", " | ".join(["Model", *columns, "Speed-up", "Of peak"]), "|")
    print("|---|" + "--:|" * (len(columns) + 2))
    for name, (find, feed) in ROWS.items():
        if options.names and not any(re.search(part, name) for part in options.names):
            continue
        times, errors, work = measure(find(), feed, options)
        cells = [cell(times.get(column), errors.get(column)) for column in columns]
        ratio = min(times[peer] for peer in peers if peer in times) / times["Cairn"]
        share = 1e3 * work / times["Cairn"] / peak
        print(f"| {name} | {' | '.join(cells)} | {ratio:.2f}x | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
