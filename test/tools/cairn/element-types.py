# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""Every element type survives every kind of file, as onnx and NumPy write and read them."""

from pathlib import Path

import numpy as np
import onnx
from command import cairn, identity
from onnx import TensorProto, helper, numpy_helper

NOT_NUMBERS = ("UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128")
TYPES = {name: code for name, code in TensorProto.DataType.items() if name not in NOT_NUMBERS}


def sample(name):
    """Five elements, so that the last byte of a packed type is partly empty."""
    dtype = helper.tensor_dtype_to_np_dtype(TYPES[name])
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 100], dtype)
    values = {
        "BOOL": [1, 0, 0, 1, 1],
        "INT4": [-8, 7, 0, -1, 3],
        "UINT4": [15, 0, 8, 1, 7],
        "INT2": [-2, 1, 0, -1, -2],
        "UINT2": [3, 0, 2, 1, 3],
        "FLOAT8E8M0": [0.25, 1, 2, 64, 4],
    }
    return np.array(values.get(name, [-1.5, 0, 0.5, 6, -3])).astype(dtype)


def typed(array):
    return helper.make_tensor("", helper.np_dtype_to_tensor_dtype(array.dtype), [5], array)


def for_npy(name, array):
    return array.astype(np.int8) if name in ("INT4", "UINT4", "INT2", "UINT2") else array


samples = {name: sample(name) for name in TYPES}
identity("all.so", [(name, f"out_{name}", code, ["n"]) for name, code in TYPES.items()])

for folder, make in (("raw", numpy_helper.from_array), ("typed", typed)):
    Path(folder).mkdir()
    for k, array in enumerate(samples.values()):
        onnx.save_tensor(make(array), f"{folder}/input_{k}.pb")
    done = cairn("run", "all.so", "--inputs", folder, "--output-dir=out", "--output-format=pb")
    lines = done.stdout.decode().splitlines()
    for k, array in enumerate(samples.values()):
        result = numpy_helper.to_array(onnx.load_tensor(f"out/output_{k}.pb"))
        assert (result.dtype, result.tolist()) == (array.dtype, array.tolist()), (array, result)
        printed = [float(word) for word in lines[k].split("=")[1].split()]
        assert printed == array.astype(np.float64).tolist(), (array, lines[k])

np.savez("all.npz", **{name: for_npy(name, array) for name, array in samples.items()})
cairn("run", "all.so", "--inputs", "all.npz", "--output-dir", "out")
for name, array in samples.items():
    result = np.load(f"out/out_{name}.npy")
    result = result.view(array.dtype) if result.dtype.kind == "V" else result
    assert result.tolist() == array.tolist(), (array, result)

# Random inputs exist for every type, and are the same each time.
assert cairn("run", "all.so", "--dim=n=9").stdout == cairn("run", "all.so", "--dim=n=9").stdout
