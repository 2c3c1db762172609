# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""A wrong command line exits with 2 and refused input with 1, and each says the way out."""

import shutil
from pathlib import Path

import numpy as np
from command import cairn, identity
from onnx import TensorProto

SHAPE = ["batch", 2]
identity(
    "m.so", [("pixels", "a", TensorProto.FLOAT, SHAPE), ("shift", "b", TensorProto.FLOAT, SHAPE)]
)
cairn("compile", "identity.onnx", "--dim", "batch=2..8", "-o", "bounded.so")
shutil.copy("m.so", "disguised.ONNX")
np.save("x.npy", np.zeros((3, 2), np.float32))
np.savez("x.npz", pixels=np.zeros((3, 2), np.float32), shfit=0)

MISUSES = {
    "": "usage: cairn COMMAND",
    "complie m.onnx": "did you mean 'compile'?",
    "run": "cairn run needs a MODEL|ARTIFACT",
    "run m.so x.npy": "takes one file, but got 'm.so' and 'x.npy'",
    "run m.so --thraeds=2": "no option '--thraeds'\n  did you mean '--threads'?",
    "run m.so -threads 2": "did you mean '--threads'?",
    "run m.so --zebra": "try: cairn run --help",
    "run m.so --threads": "--threads needs a value",
    "run m.so --threads 0": "from 1 to 1024, not '0'",
    "run m.so --output-format pb": "needs --output-dir",
    "run m.so --output-dir out --output-format csv": "npy or pb, not 'csv'",
    "run m.so -O1": "'m.so' is compiled already",
    "run m.so --dim bacth=2": "did you mean 'batch'?",
    "run m.so --dim batch=1..4": "--dim takes one size",
    "run bounded.so --dim batch=9": "compiled for 2..8",
    "run m.so --input pixel=x.npy": "its inputs are: pixels, shift\n  did you mean 'pixels'?",
    "run m.so --input x.npy": "--input takes NAME=FILE",
    "run m.so --input shift=x.npy --input shift=x.npy": "gives 'shift' twice",
    "bench m.so --runs 3x": "not '3x'",
    "bench m.so --json=yes": "--json takes no value",
    "compile identity.onnx --emit grahp": "did you mean 'graph'?",
    "compile identity.onnx -o ./identity.onnx": "would replace the model",
    "compile identity.onnx -o m.so -O7": "O7",
}
REFUSALS = {
    "compile absent.onnx -o m.so": "absent.onnx",
    "compile m.so -o again.so": "is native code, not a model",
    "run disguised.ONNX": "disguised.ONNX",
    "run m.so --input pixels=x.npy --output-dir out": "is missing\n  shift: float32[batch, 2]",
    "run m.so --inputs x.npz": "'shfit' is not an input of the model; did you mean 'shift'?",
    "run m.so --input pixels=x.npy --input shift=x.npy --dim batch=4": "but --dim gives 'batch'",
    f"run m.so --dim batch={2**62}": "too large",
}


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


before = files()
for status, cases in ((2, MISUSES), (1, REFUSALS)):
    for line, message in cases.items():
        done = cairn(*line.split(), status=status)
        assert message in done.stderr.decode() and not done.stdout, (line, done)
assert files() == before

assert b"assuming batch=2" in cairn("run", "bounded.so").stderr
