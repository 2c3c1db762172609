# RUN: rm -rf %t && mkdir %t && cd %t && %python -m harness %s
"""A tuning record changes a schedule, and never an answer."""

from pathlib import Path

import onnx
from harness import cairn, check, model_of, noise, refused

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
    refused(lambda: compiled_with(b"cairn-tuning 2\n"), "later Cairn")
    refused(lambda: compiled_with(b"cairn-tuning 1\nspeed=9 node=y\n"), "record:2")
