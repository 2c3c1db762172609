# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""Inputs of another type are converted where no value is lost, apart from a float's rounding."""

import numpy as np
from command import cairn, identity, refused
from onnx import TensorProto, helper


def convert(array):
    np.save("x.npy", array)
    done = cairn("run", "model.so", "--input", "x.npy", "--output-dir", "out")
    assert f"input 'x' was converted from {array.dtype} to " in done.stderr.decode()
    return np.load("out/y.npy")


def refuse(array, saying):
    np.save("x.npy", array)
    refused("run", "model.so", "--input", "x.npy", saying=saying)


def expect(code):
    identity("model.so", [("x", "y", code, ["n"])])
    return helper.tensor_dtype_to_np_dtype(code)


expect(TensorProto.FLOAT)
assert convert(np.array([0.1, -np.inf])).tolist() == [float(np.float32(0.1)), -np.inf]
assert convert(np.array([2**24, -3])).tolist() == [2**24, -3]
refuse(np.array([0, 2**24 + 1]), "element 1 is 16777217, which does not fit in float32")
refuse(np.array([1e300]), "1e+300, which does not fit")

expect(TensorProto.INT32)
assert convert(np.array([-(2**31), 2**31 - 1])).tolist() == [-(2**31), 2**31 - 1]
refuse(np.array([2**31]), "2147483648, which does not fit in int32")
refuse(np.array([2**64 - 1], np.uint64), "18446744073709551615, which does not fit")
refuse(np.array([1.0]), "floats are not converted to int32")

expect(TensorProto.BOOL)
assert convert(np.array([0, 1])).tolist() == [False, True]
refuse(np.array([2]), "does not fit in bool")

# Each value of a small float type, and each tie between two of them, rounds as in NumPy.
SMALL = "FLOAT16 BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ"
CODES = {"FLOAT4E2M1": 16, "FLOAT6E2M3": 64, "FLOAT6E3M2": 64}
for name in [*SMALL.split(), *CODES]:
    dtype = expect(TensorProto.DataType.Value(name))
    codes = np.arange(CODES.get(name, 256**dtype.itemsize))
    with np.errstate(invalid="ignore"):
        every = codes.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float64)
    finite = np.unique(every[np.isfinite(every)])
    values = np.concatenate([every, (finite[:-1] + finite[1:]) / 2, finite * 0.9375])
    result = convert(values).view(dtype).astype(np.float64)
    np.testing.assert_array_equal(result, values.astype(dtype).astype(np.float64), name)
    refuse(finite[-1:] * 2, "does not fit")
