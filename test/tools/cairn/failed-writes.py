# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""When one output cannot be written, none is, and nothing is left behind."""

import resource
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from command import cairn, identity, refused
from onnx import TensorProto, helper, numpy_helper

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


# The same for `compile`, whether a write fails, the linker's included, or the process is killed.
Path("kept").mkdir()
model = helper.make_graph(
    [helper.make_node("Gather", ["w", "i"], ["y"])],
    "large",
    [helper.make_tensor_value_info("i", TensorProto.INT64, ["n"])],
    [helper.make_empty_tensor_value_info("y")],
    [numpy_helper.from_array(np.ones((1 << 15, 1024), np.float32), "w")],
)
onnx.save(helper.make_model(model), "large.onnx")
command = ["cairn", "compile", "large.onnx", "-o", "kept/model.so"]
Path("kept/model.so").write_text("earlier")
for room in 4096, 1 << 20:
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    cairn(*command[1:], "--weights-file=kept/w", status=1, preexec_fn=limit)
    assert [path.read_text() for path in Path("kept").iterdir()] == ["earlier"]


def is_writing(process):
    with suppress(OSError):
        return any(
            "/kept/" in str(fd.readlink()) for fd in Path(f"/proc/{process.pid}/fd").iterdir()
        )


with subprocess.Popen(command) as compiler:
    while compiler.poll() is None and not is_writing(compiler):
        continue
    compiler.kill()
left = {path.name: path.stat().st_size for path in Path("kept").iterdir()}
assert left == {"model.so": len("earlier")} or left["model.so"] > 1 << 27, left
Path("large.onnx").unlink()
