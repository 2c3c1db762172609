# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""The forms that .npy and .npz files take, and files that are damaged or something else."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
from command import cairn, identity, refused
from onnx import TensorProto, numpy_helper

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
identity("model.so", [("x", "y", TensorProto.FLOAT, ["a", "b", "c"])])


def check(*given, expected=X, **options):
    cairn("run", "model.so", *given, "--output-dir", "out", **options)
    np.testing.assert_array_equal(np.load("out/y.npy"), expected, strict=True)


for version in (1, 2, 3):
    for array in (X, np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f8"))):
        with Path("x.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        check("--input", "x=x.npy")

np.save("x.npy", X)
check("--input", "x.npy")
check("--input", "x=/dev/stdin", input=Path("x.npy").read_bytes())
np.save("empty.npy", X[:, :0])
check("--input", "x=empty.npy", expected=X[:, :0])

# With its limits lowered, zipfile writes the records that a file of over 4 GiB would have.
for limit in (zipfile.ZIP64_LIMIT, 0):
    zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = limit
    for save in (np.savez, np.savez_compressed):
        save("x.npz", unused=X + 1, x=X)
        check("--inputs", "x.npz")
check("--inputs", "x.npz", "--input", "x=empty.npy", expected=X[:, :0])


def refuse(contents, saying, option="--input"):
    Path("bad").write_bytes(contents)
    refused("run", "model.so", option, "bad", saying=saying)


def saved(array):
    np.save("saved.npy", array)
    return Path("saved.npy").read_bytes()


npy, npz = saved(X), Path("x.npz").read_bytes()
refuse(b"", "cannot read input 'x' from 'bad': it is empty")
refuse(b"1, 2, 3\n", "neither a .npy file nor a whole TensorProto")
refuse(npy[:40], "cut short within its header")
refuse(npy[:-1], "float32[2, 3, 4] takes 96 bytes, but it holds 95")
refuse(npy.replace(b"NUMPY\x01", b"NUMPY\x07"), "version 7")
refuse(npy.replace(b"shape", b"sheep"), "header is damaged")
refuse(npy.replace(b"4), }" + b" " * 18, b"4000000000000000000), }"), "too large")
refuse(saved(X.astype(np.complex64)), "complex")
refuse(saved(np.array([None])), "pickled")
refuse(saved(np.zeros(2, [("a", "f4")])), "records")
refuse(saved(np.zeros([1] * 17)), "17 dimensions")
refuse(npz, "give a .npz file to --inputs")
refuse(npy, "--input NAME=FILE", "--inputs")
refuse(npz[:-30], "damaged or cut short", "--inputs")
np.savez("stored.npz", x=X)
stored = Path("stored.npz").read_bytes()
refuse(stored.replace(X.tobytes(), (X + 1).tobytes()), "damaged", "--inputs")
with zipfile.ZipFile("other.npz", "w", zipfile.ZIP_LZMA) as archive:
    archive.writestr("x.npy", npy)
refuse(Path("other.npz").read_bytes(), "another method than deflate", "--inputs")
np.savez("none.npz")
refuse(Path("none.npz").read_bytes(), "inputs is missing", "--inputs")

proto = numpy_helper.from_array(X)
refuse(proto.SerializeToString()[:-1], "whole TensorProto")
proto.dims[0] = 3
refuse(proto.SerializeToString(), "96 bytes, but float32[3, 3, 4] takes 144")
proto.dims[0] = -2
refuse(proto.SerializeToString(), "negative size")
refuse(onnx.TensorProto(data_type=99).SerializeToString(), "unknown element type 99")
refused("run", "model.so", "--inputs", "out", saying="'out/input_0.pb': No such file")
