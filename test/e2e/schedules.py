# RUN: %python -m harness %s
"""Editing a schedule in the text, or adding threads, changes the loops and not the result."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Artifact, cairn, compare, model_of, noise, peer

EDITS = [
    "kind = winograd, m = 4",
    "kind = winograd, m = 2",
    "kind = winograd, m = 2, height = 2, vectors = 1, row_block = 5, tasks = 3",
    "kind = winograd, m = 4, staged = 1, vectors = 1, row_block = 7",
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


def test_work_that_is_cut_finer_for_many_threads():
    model = model_of(
        """(float[1,64,h,w] x, float[m,4096] a) => (float[1,?,?,?] y, float[m,192] z) {
        c = Conv<pads=[1,1,1,1]>(x, square)  p = Conv(c, pointwise)
        d = Conv<pads=[1,1,1,1], group=192>(p, depthwise)  y = Tanh(d)  z = MatMul(a, deep) }""",
        square=noise(64, 64, 3, 3) / 24,
        pointwise=noise(192, 64, 1, 1) / 8,
        depthwise=noise(192, 1, 3, 3) / 3,
        deep=noise(4096, 192),
    )
    artifact = Artifact(model, "--poison-memory")
    for h, w, m in (14, 14, 16), (5, 37, 53), (1, 1, 1):
        feed = {"x": noise(1, 64, h, w), "a": noise(m, 4096)}
        alone = artifact.run(feed, "--threads=1")
        for got, wanted in zip(alone, peer(model).run(None, feed), strict=True):
            compare(f"{h}x{w}, {m}", got, wanted, 1e-4 * abs(wanted).max())
        for threads in 7, 16:
            for got, wanted in zip(artifact.run(feed, f"--threads={threads}"), alone, strict=True):
                compare(f"{h}x{w}, {m} on {threads} threads", got, wanted, 0)


def test_threads_share_the_planes_of_a_small_image():
    model = model_of(
        """(float[n,256,13,15] x) => (float[n,270,13,15] y) {
        c = Conv<pads=[1,1,1,1]>(x, w, b)  y = Relu(c) }""",
        w=noise(270, 256, 3, 3),
        b=noise(270),
    )
    for precision, error in ("f32", 3e-5), ("int16", 2e-3):
        flag = f"--precision={precision}"
        kernels = Artifact(model, flag, "--stop-after=share-kernels")
        assert "staged = 1" in kernels.path.read_text()
        artifact = Artifact(model, flag, "--verify-each", "--poison-memory")
        for n in 0, 1, 3:
            feed = {"x": noise(n, 256, 13, 15)}
            (wanted,), (alone,) = peer(model).run(None, feed), artifact.run(feed, "--threads=1")
            compare(f"{precision}, {n}", alone, wanted, error * wanted.max(initial=0))
            compare(f"{precision}, {n} on threads", *artifact.run(feed, "--threads=7"), alone, 0)
