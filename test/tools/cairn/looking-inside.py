# RUN: %python -m harness %s
"""Dumped values, `cairn verify`, traces, and manners on a terminal."""

import json
import os
import pty
import subprocess

import numpy as np
from harness import Artifact, cairn, model_of, noise
from machines import execute
from onnx import numpy_helper

PROBE = f"--load-plugin={os.environ['BUILD']}/test/libprobe.so"
X, W = noise(3, 8), noise(8, 8)
VALUES = {"m/1": X @ W, "d": X @ W - X, "y": np.maximum(X @ W - X, 0)}


def prepared():
    text = "(float[n,8] x) => (float[n,8] y) { m = MatMul(x, w)  d = Sub(m, x)  y = Relu(d) }"
    model = model_of(text, w=W)
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "m/1"
    model.graph.node[1].name = "minus"
    artifact = Artifact(model)
    os.chdir(artifact.folder)
    np.savez("feed.npz", x=X)
    return artifact


def verify(*words, status):
    command = ["cairn", "verify", "--inputs=feed.npz", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done
    return done.stdout + done.stderr


def test_every_value_is_dumped_by_its_name():
    artifact = prepared()
    cairn("run", "model.onnx", "--inputs=feed.npz", "--dump-values=all")
    index = json.loads((artifact.folder / "all" / "index.json").read_text())["values"]
    assert sorted(entry["name"] for entry in index) == sorted(VALUES)
    for entry in index:
        np.testing.assert_allclose(
            np.load(f"all/{entry['file']}"), VALUES[entry["name"]], atol=1e-5
        )


def test_verify_agrees():
    artifact = prepared()
    (artifact.folder / "output_0.pb").write_bytes(
        numpy_helper.from_array(VALUES["y"]).SerializeToString()
    )
    for words in ["model.onnx"], ["model.so", "--expect=."]:
        assert "y: agrees" in verify(*words, status=0)
    assert "--expect" in verify("model.so", status=2)


def test_verify_names_the_pass_and_the_node():
    _artifact = prepared()
    passes = execute("cairn-opt", "-O2", "--print-pipeline").strip()
    for before in "hoist-asserts", "sink-transposes", "fold-constants":
        faulty = passes.replace(before, f"sabotage,{before}")
        said = verify("model.onnx", f"--pass-pipeline={faulty}", PROBE, status=1)
        assert "after the pass 'sabotage'" in said and "'d', from Sub node 'minus'" in said, said


def test_verify_names_the_first_node_that_is_not_as_expected():
    _artifact = prepared()
    np.savez("theirs.npz", **VALUES | {"d": VALUES["d"] + 1, "y": VALUES["y"] + 1})
    said = verify("model.onnx", "--expect=theirs.npz", status=1)
    assert "at -O0 too" in said and "'d', from Sub node 'minus'" in said, said
    np.savez("other.npz", z=X)
    assert "named as an output" in verify("model.onnx", "--expect=other.npz", status=1)


def test_a_trace_has_each_kernel_of_each_call():
    artifact = prepared()
    cairn("bench", "model.so", "--runs=3", "--trace=trace.json")
    events = json.loads((artifact.folder / "trace.json").read_text())["traceEvents"]
    calls = [event for event in events if event["name"] == "call"]
    assert len(calls) == 3 and all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert sum("minus" in event.get("args", {}).get("nodes", ()) for event in events) == 3
    assert f"model.{events[0]['name']}" in execute("nm", "model.so")


def test_colour_is_for_terminals_that_want_it():
    for environment, coloured in ({"TERM": "xterm"}, True), ({"NO_COLOR": "1"}, False):
        reader, terminal = pty.openpty()
        subprocess.run(["cairn", "rnu"], stderr=terminal, env=os.environ | environment)
        said = os.read(reader, 4096)
        assert (b"\033[" in said) == coloured and b"did you mean 'run'" in said
    assert b"\033" not in subprocess.run(["cairn", "rnu"], capture_output=True).stderr
