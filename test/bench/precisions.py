"""Each precision's speed and error, beside OpenVINO's, on published models with real inputs.

The error is the largest, as a share of the output's largest value, from ONNX Runtime's f32. It is
taken on samples that `cairn tune` has not seen. Arguments select the models whose names they match.
"""

import re
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("e2e/Inputs", "models")]

import numpy as np
import onnx
import peers
import rivals
import transformers
from harness import Artifact, cairn, peer
from variants import MINILM, minilm, photo, resnet

BUDGET = "0.02"
TOKENS = 128
PHOTOS = ["chelsea", "coffee", "rocket", "astronaut", "camera", "coins", "brick", "clock"]
PHOTOS += ["grass", "moon", "immunohistochemistry", "hubble_deep_field", "retina", "page", "cell"]
PHOTOS += ["gravel"]


def pictures():
    return [{"pixel_values": photo(name, 224, 224)} for name in PHOTOS]


def passages():
    """Sentences of Cairn's own manual."""
    pages = sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    lines = (line for page in pages for line in page.read_text().splitlines())
    words = " ".join(line for line in lines if re.fullmatch(r"[A-Za-z][^|`]*", line)).split()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    texts = [" ".join(words[k * TOKENS :][:TOKENS]) for k in range(len(PHOTOS))]
    return [
        dict(tokenizer(text, truncation=True, max_length=TOKENS, return_tensors="np"))
        for text in texts
    ]


ROWS = {"ResNet-50": (resnet, pictures), f"MiniLM, {TOKENS} tokens": (minilm, passages)}


def tuned(path, samples, folder):
    files = [folder / f"{k}.npz" for k in range(len(samples))]
    for file, feed in zip(files, samples, strict=True):
        np.savez(file, **feed)
    budget = "--max-error", BUDGET, "--seconds=1"
    print(
        cairn("tune", path, "--inputs", *files, *budget, "-o", folder / "record"), file=sys.stderr
    )
    return f"--tuning={folder / 'record'}"


def contestants(path, samples, feed):
    """For each, a function that gives a feed's first output, and one that times some calls."""
    model = onnx.load(path)
    with tempfile.TemporaryDirectory() as folder:
        flags = {name: f"--precision={name}" for name in ("f32", "int16", "bf16")}
        flags[f"--max-error {BUDGET}"] = tuned(path, samples, Path(folder))
        artifacts = {name: Artifact(model, flag) for name, flag in flags.items()}
    found = {name: (a.run, partial(peers.cairn_ms, a)) for name, a in artifacts.items()}
    for name, rival in ("OpenVINO, f32", rivals.openvino), ("OpenVINO", rivals.openvino_default):
        call = rival(path, feed, peers.THREADS)
        found[name] = call.func, partial(peers.median_ms, call)
    return found


def measure(path, samples):
    seen = [feed for k, feed in enumerate(samples) if k % 4]
    unseen = samples[::4]
    exact = peer(onnx.load(path))
    wanted = [exact.run(None, feed)[0] for feed in unseen]
    errors, timers = {}, {}
    for name, (run, timer) in contestants(path, seen, unseen[0]).items():
        outputs = (run(feed)[0] for feed in unseen)
        errors[name] = max(map(peers.error_of, outputs, wanted))
        timers[name] = timer
    rounds = [{name: timer(15) for name, timer in timers.items()} for _ in range(peers.ROUNDS)]
    return {name: (min(times[name] for times in rounds), errors[name]) for name in timers}


def main():
    print(f"{peers.THREADS} threads; {rivals.versions(['OpenVINO'])}\n")
    print("| Model | Precision | ms | Beside f32 | Error |\n|---|---|--:|--:|--:|")
    for model, (find, samples) in ROWS.items():
        if sys.argv[1:] and not any(re.search(part, model) for part in sys.argv[1:]):
            continue
        results = measure(find(), samples())
        for name, (ms, error) in results.items():
            ratio = results["f32"][0] / ms
            print(f"| {model} | {name} | {ms:.1f} | {ratio:.2f}x | {error:.1e} |", flush=True)


if __name__ == "__main__":
    main()
