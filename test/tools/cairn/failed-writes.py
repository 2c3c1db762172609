# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""When one output cannot be written, none is, and nothing is left behind."""

import resource
from pathlib import Path

from command import cairn, identity, refused
from onnx import TensorProto

identity(
    "model.so", [("a", "small", TensorProto.FLOAT, [1]), ("b", "big", TensorProto.FLOAT, ["n"])]
)


def run_out_of_room(folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    words = ["run", "model.so", "--dim", "n=5000", "--output-dir", folder]
    assert b"big.npy': File too large" in cairn(*words, status=1, preexec_fn=limit).stderr


run_out_of_room("new/folder")
assert not Path("new").exists()

Path("old").mkdir()
Path("old/small.npy").write_text("earlier")
run_out_of_room("old")
Path("old/big.npy").mkdir()
refused("run", "model.so", "--output-dir", "old", saying="Is a directory")
assert sorted(path.name for path in Path("old").iterdir()) == ["big.npy", "small.npy"]
assert Path("old/small.npy").read_text() == "earlier"

refused("run", "model.so", "--output-dir", "old/small.npy", saying="cannot create the folder")
