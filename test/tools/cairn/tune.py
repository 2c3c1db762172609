# RUN: rm -rf %t && mkdir %t && cd %t && %python -m harness %s
"""A tuning record changes schedules, and an answer only as far as was allowed."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
from harness import Artifact, cairn, check, compare, model_of, noise, peer, refused

MODEL = model_of(
    "(float[n,16,20,20] x) => (float[n,40,18,18] y) { y = Conv(x, w) }", w=noise(40, 16, 3, 3)
)
onnx.save(MODEL, "model.onnx")


def compiled_with(record):
    Path("record").write_bytes(record)
    return cairn("compile", "model.onnx", "--tuning", "record", "--emit=kernel", "-o", "-")


def test_tune_writes_a_record_that_compile_takes():
    assert "ms tuned" in cairn("tune", "model.onnx", "-o", "out/record", "--seconds=1")
    assert "graph.kernel" in compiled_with(Path("out/record").read_bytes())


def test_each_choice_keeps_the_answer():
    for choices in (
        "algorithm=1 vectors=1 height=99",
        "algorithm=2 vectors=4 cache=1",
        "algorithm=4 height=1 tasks=1",
    ):
        graph = compiled_with(f"\ufeffcairn-tuning 1\r\n\r\n  {choices} node=y\r\n".encode())
        assert ("graph.winograd" in graph) == ("algorithm=1" not in choices)
        check(MODEL, {"x": noise(2, 16, 20, 20)}, flags=["--tuning=record"])


def test_other_files_are_refused():
    refused(lambda: compiled_with(b""), "not a tuning record")
    refused(lambda: compiled_with(b"cairn-tuning 3\n"), "later Cairn")
    refused(lambda: compiled_with(b"cairn-tuning 1\nspeed=9 node=y\n"), "record:2")
    refused(lambda: compiled_with(b"cairn-tuning 2\nprecision=f8 node=y\n"), "record:2")


def test_an_error_budget_holds_and_keeps_a_delicate_layer_wide():
    # One channel dwarfs the others in what `delicate` reads, and its weights cancel that.
    loud = np.ones(256, np.float32)
    loud[0] = 300
    model = model_of(
        """(float[m,256] x) => (float[m,256] y)
           { robust = MatMul(x, w)  scaled = Mul(robust, loud)  y = MatMul(scaled, v) }""",
        w=noise(256, 256),
        loud=loud,
        v=noise(256, 256, seed=1) / loud[:, None],
    )
    model.graph.node[2].name = "delicate"
    onnx.save(model, "mixed.onnx")
    samples = [f"sample{k}.npz" for k in range(8)]
    for k, sample in enumerate(samples):
        np.savez(sample, x=noise(64, 256, seed=k))
    words = ["--inputs", *samples, "--max-error=0.03", "--seconds=1", "-o", "mix"]
    assert "error on 6 samples, and on 2 held back" in cairn("tune", "mixed.onnx", *words)
    record = Path("mix").read_text()
    assert record.startswith("cairn-tuning 2") and "node=robust" in record
    assert re.search(r"precision=(f32|int16|bf16) .*node=delicate", record), record
    feed = {"x": noise(64, 256, seed=99)}
    (wanted,) = peer(model).run(None, feed)
    (y,) = Artifact(model, "--tuning=mix").run(feed)
    compare("y", y, wanted, 0.03 * np.abs(wanted).max())


def test_a_budget_needs_a_share_and_real_samples():
    def tuned(*words):
        command = ["cairn", "tune", "model.onnx", "-o", "none", "--seconds=1", *words]
        return subprocess.run(command, capture_output=True, text=True)

    for bad in "2%", "0", "nan", "0,02":
        done = tuned("--max-error", bad)
        assert done.returncode == 2 and "such as 0.02" in done.stderr, done
    assert "takes no --precision" in tuned("--max-error=0.1", "--precision=int16").stderr
    done = tuned("--max-error=1e-12")
    assert "warning: the error on random inputs" in done.stderr, done
    assert "precision=int" not in Path("none").read_text()
