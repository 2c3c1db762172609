"""What an artifact weighs, and the time from a process's start to its first result.

    start.py MODEL

ONNX Runtime is timed inside Python, from creating its session to the end of the first run, so it is
not charged for starting a process or loading its library. The files are in the page cache for both.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

# All that a deployed program does: it links only the runtime library.
PROGRAM = """
#include <cairn/runtime.h>
#include <stdlib.h>
int main(int count, char **words) {
  cairn_model *model = cairn_model_load(words[count - 1], NULL);
  const cairn_value_info *info = cairn_model_description(model)->inputs;
  cairn_value input = {.tensor = {info->dtype, 4, .shape = {1, 3, 224, 224}}}, output = {0};
  input.tensor.data = calloc(3 * 224 * 224, sizeof(float));
  return cairn_run(cairn_runner_create(model, cairn_pool_create(0)), &input, 1, &output, 1);
}
"""


def run(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def peer(path):
    session = onnxruntime.InferenceSession(path)
    session.run(None, {session.get_inputs()[0].name: np.zeros((1, 3, 224, 224), np.float32)})
    return session


def milliseconds(action):
    time.sleep(0.3)
    start = time.perf_counter()
    _kept = action()
    return 1e3 * (time.perf_counter() - start)


def main(path):
    library = Path(shutil.which("cairn")).parent.parent / "lib"
    include = Path(__file__).parent.parent.parent / "include"
    with tempfile.TemporaryDirectory() as folder:
        artifact, program, stripped = (Path(folder, name) for name in ("m.so", "first", "r.so"))
        run("strip", library / "libcairn_runtime.so", "-o", stripped)
        run("cairn", "compile", path, "-o", artifact)
        weights = json.loads(run("cairn", "inspect", artifact, "--json"))["memory"]["weight_bytes"]
        print(f"runtime library, stripped: {stripped.stat().st_size / 1000:.0f} KB")
        print(f"artifact without weights: {(artifact.stat().st_size - weights) / 1000:.0f} KB")
        words = [f"-I{include}", "-xc", "-", "-xnone", library / "libcairn_runtime.a"]
        run("cc", *words, "-o", program, input=PROGRAM)
        actions = {"Cairn": lambda: run(program, artifact), "ONNX Runtime": lambda: peer(path)}
        rounds = [[milliseconds(action) for action in actions.values()] for _ in range(7)]
    for name, times in zip(actions, zip(*rounds, strict=True), strict=True):
        print(f"{name} to its first result: {statistics.median(times):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
