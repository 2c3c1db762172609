# REQUIRES: slow
# RUN: %python -m harness %s
"""Large models. The data of one over 2 GB is a sparse file, with a few rows that are not zero."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Artifact, cairn, model_of, noise

ROWS, WIDTH = 600_000, 1024


def test_external_data_goes_to_a_weights_file():
    model = model_of("(int64[n] i) => (float[n,1024] y) { y = Gather(table, i) }")
    table = model.graph.initializer.add(name="table", data_type=1, dims=[ROWS, WIDTH])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    rows = np.array([0, 530_000, ROWS - 1])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = np.memmap(folder / "table.bin", np.float32, "w+", shape=(ROWS, WIDTH))
        data[rows] = noise(3, WIDTH)
        data.flush()
        (folder / "large.onnx").write_bytes(model.SerializeToString())
        np.save(folder / "i.npy", rows)
        cairn("compile", folder / "large.onnx", "-o", folder / "large.so")
        assert (
            (folder / "large.weights").stat().st_size
            > 2**31
            > 1e4 * (folder / "large.so").stat().st_size
        )
        cairn("run", folder / "large.so", "--input", folder / "i.npy", "--output-dir", folder)
        assert (np.load(folder / "y.npy") == noise(3, WIDTH)).all()


def test_function_too_vast_for_the_best_register_allocator():
    count = 30_000
    steps = " ".join(f"v{k + 1} = MatMul(v{k}, turn)" for k in range(count))
    model = model_of(f"(float[n,n] v0, float[n,n] turn) => (float[n,n] v{count}) {{ {steps} }}")
    x, turn = noise(7, 7), np.roll(np.eye(7, dtype=np.float32), 1, axis=1)
    (y,) = Artifact(model).run({"v0": x, "turn": turn})
    assert np.array_equal(y, np.roll(x, count, axis=1))
