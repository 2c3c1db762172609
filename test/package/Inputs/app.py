"""A program that knows nothing of Cairn."""

from importlib.metadata import version

import numpy as np
import onnxruntime

assert version("onnxruntime") == onnxruntime.__version__
session = onnxruntime.InferenceSession("digits.onnx")
print(session.run(["digits"], {"images": np.load("three.npy")})[0])
