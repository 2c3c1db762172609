"""A program that knows nothing of Cairn."""

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("digits.onnx")
print(session.run(["digits"], {"images": np.load("three.npy")})[0])
