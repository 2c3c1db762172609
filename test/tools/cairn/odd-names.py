# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""A model's names stay text in file names, on a terminal and in JSON."""

import json
from pathlib import Path

import numpy as np
from command import cairn, identity
from onnx import TensorProto

FILES = {
    "../up": "_._up.npy",
    "/a:0": "_a_0.npy",
    "/a/0": "_a_0-2.npy",
    '\x1b[2J"\n': "__2J__.npy",
    "层": "层.npy",
    "n" * 300: "n" * 200 + ".npy",
}
inputs = [f"in={k}" for k in range(len(FILES))]
names = zip(inputs, FILES, strict=True)
identity("model.so", [(x, y, TensorProto.INT64, []) for x, y in names])

for k in range(len(FILES)):
    np.save(f"={k}.npy", k)
given = [f"--input={name}=={k}.npy" for k, name in enumerate(inputs)]
run = cairn("run", "model.so", *given, "--output-dir", "out")
written = {path.name: int(np.load(path)) for path in Path("out").iterdir()}
assert written == {file: k for k, file in enumerate(FILES.values())}, written

for text in (run.stdout, run.stderr, cairn("inspect", "model.so").stdout):
    assert rb'\x1b[2J"\x0a' in text and b"\x1b" not in text, text


def output_names(path):
    report = json.loads(cairn("inspect", path, "--json").stdout.decode())
    return [output["name"] for output in report["outputs"]]


assert output_names("model.so") == list(FILES)
model = Path("identity.onnx")
model.write_bytes(model.read_bytes().replace("层".encode(), b"\xffab"))
assert "\ufffdab" in output_names(model)
