# RUN: %python -m harness %s
"""A schedule that is edited in the text changes the loops, and not the result."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import cairn, compare, model_of, noise, peer

EDITS = [
    "kind = winograd, m = 4",
    "kind = winograd, m = 2",
    "kind = winograd, m = 2, height = 2, vectors = 1, row_block = 5, tasks = 3",
    "kind = direct",
    "kind = direct, height = 3, vectors = 3",
    "kind = direct, depth_block = 16, row_block = 7, task_rows = 1",
    "kind = loops",
]


def test_a_convolution_under_other_schedules():
    model = model_of(
        """(float[n,16,19,23] x) => (float[n,40,19,23] y) {
        c = Conv<pads=[1,1,1,1]>(x, w, b)  y = Relu(c) }""",
        w=noise(40, 16, 3, 3),
        b=noise(40),
    )
    feed = {"x": noise(2, 16, 19, 23)}
    (wanted,) = peer(model).run(None, feed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, path = folder / "model.onnx", folder / "model.cairn"
        onnx.save(model, source)
        np.savez(folder / "feed.npz", **feed)
        subprocess.run(["cairn-opt", source, "--schedule", "-o", path], check=True)
        text, loops = path.read_text(), set()
        for fields in EDITS:
            edited, count = re.subn(r"schedule = {kind = [^}]*}", f"schedule = {{{fields}}}", text)
            assert count == 1
            path.write_text(edited)
            loops.add(cairn("compile", path, "--emit=loop", "-o", "-"))
            cairn("run", path, "--inputs", folder / "feed.npz", "--output-dir", folder)
            compare(fields, np.load(folder / "y.npy"), wanted, 2e-5 * wanted.max())
    assert len(loops) == len(EDITS)
