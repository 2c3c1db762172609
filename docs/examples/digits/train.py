"""Trains the demo's digit classifier in NumPy, and writes it and its samples beside this file.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from
the UCI Machine Learning Repository, in the copy that scikit-learn ships.

Needs numpy, onnx and scikit-learn.
"""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
import onnx.parser
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import numpy_helper
from sklearn.datasets import load_digits

Array = NDArray[Any]

HERE = Path(__file__).parent
HELD_OUT = 360
EPOCHS = 30
BATCH = 32
LEARNING_RATE = 0.03
MOMENTUM = 0.9
SAMPLES = {"three": slice(12, 15), "twelve": slice(0, 12)}  # of the held-out images

GRAPH = """
<ir_version: 8, opset_import: ["" : 18]>
digits (float[batch, 1, 8, 8] images) => (int64[batch] digits, float[batch, 10] probabilities) {
  conv1 = Conv <pads = [1, 1, 1, 1]> (images, conv1_weight, conv1_bias)
  relu1 = Relu (conv1)
  pool1 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (relu1)
  conv2 = Conv <pads = [1, 1, 1, 1]> (pool1, conv2_weight, conv2_bias)
  relu2 = Relu (conv2)
  pool2 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (relu2)
  features = Flatten (pool2)
  logits = Gemm (features, dense_weight, dense_bias)
  probabilities = Softmax (logits)
  digits = ArgMax <axis = 1, keepdims = 0> (logits)
}
"""


class Layer(Protocol):
    def forward(self, x: Array) -> Array: ...

    def backward(self, gradient: Array) -> Array:
        """Takes a training step, and gives the gradient of the last call's input."""


class Parameter:
    def __init__(self, value: Array) -> None:
        self.value = value
        self.velocity = np.zeros_like(value)

    def step(self, gradient: Array) -> None:
        self.velocity = MOMENTUM * self.velocity - LEARNING_RATE * gradient
        self.value = self.value + self.velocity


def windows(x: Array) -> Array:
    """[n, c, h, w] -> [n, c, h, w, 3, 3]: each pixel's neighbours, with zeros past the edge."""
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))


def product(subscripts: str, a: Array, b: Array) -> Array:
    return np.asarray(np.einsum(subscripts, a, b, optimize=True))


class Conv:
    def __init__(self, random: np.random.Generator, inputs: int, outputs: int) -> None:
        self.weight = Parameter(random.normal(0, (2 / 9 / inputs) ** 0.5, (outputs, inputs, 3, 3)))
        self.bias = Parameter(np.zeros(outputs))

    def forward(self, x: Array) -> Array:
        self.windows = windows(x)
        sums = product("nchwij,ocij->nohw", self.windows, self.weight.value)
        return np.asarray(sums + self.bias.value[:, None, None])

    def backward(self, gradient: Array) -> Array:
        below = product("nohwij,ocij->nchw", windows(gradient), self.weight.value[..., ::-1, ::-1])
        self.weight.step(product("nchwij,nohw->ocij", self.windows, gradient))
        self.bias.step(gradient.sum((0, 2, 3)))
        return below


class ReluAndPool:
    def forward(self, x: Array) -> Array:
        n, c, h, w = x.shape
        blocks = x.reshape(n, c, h // 2, 2, w // 2, 2)
        largest = blocks.max((3, 5), keepdims=True)
        self.chosen = (blocks == largest) & (blocks > 0)
        self.shape = x.shape
        return np.asarray(np.maximum(largest, 0).squeeze((3, 5)))

    def backward(self, gradient: Array) -> Array:
        return np.asarray(self.chosen * gradient[:, :, :, None, :, None]).reshape(self.shape)


class Dense:
    def __init__(self, random: np.random.Generator, inputs: int, outputs: int) -> None:
        self.weight = Parameter(random.normal(0, inputs**-0.5, (inputs, outputs)))
        self.bias = Parameter(np.zeros(outputs))

    def forward(self, x: Array) -> Array:
        self.shape = x.shape
        self.features = x.reshape(len(x), -1)
        return np.asarray(self.features @ self.weight.value + self.bias.value)

    def backward(self, gradient: Array) -> Array:
        below = np.reshape(gradient @ self.weight.value.T, self.shape)
        self.weight.step(self.features.T @ gradient)
        self.bias.step(gradient.sum(0))
        return below


class Network:
    """The same layers as GRAPH."""

    def __init__(self, random: np.random.Generator) -> None:
        conv1, conv2, dense = Conv(random, 1, 16), Conv(random, 16, 32), Dense(random, 128, 10)
        self.trained: dict[str, Conv | Dense] = {"conv1": conv1, "conv2": conv2, "dense": dense}
        self.layers: list[Layer] = [conv1, ReluAndPool(), conv2, ReluAndPool(), dense]

    def predict(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer.forward(x)
        powers = np.exp(x - x.max(1, keepdims=True))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    def learn(self, images: Array, labels: Array) -> None:
        """One step down the cross-entropy."""
        gradient = (self.predict(images) - np.eye(10)[labels]) / len(labels)
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient)

    def to_onnx(self) -> onnx.ModelProto:
        model = onnx.parser.parse_model(GRAPH)
        for name, layer in self.trained.items():
            for role, parameter in (("weight", layer.weight), ("bias", layer.bias)):
                value = parameter.value.astype(np.float32)
                model.graph.initializer.append(numpy_helper.from_array(value, f"{name}_{role}"))
        return model


def main() -> None:
    random = np.random.default_rng(0)
    data = load_digits()
    images, labels = (data.images[:, None] / 16).astype(np.float32), data.target
    held_out, training = np.split(random.permutation(len(labels)), [HELD_OUT])

    network = Network(random)
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(training), len(training) // BATCH):
            network.learn(images[batch], labels[batch])
    right = (network.predict(images[held_out]).argmax(1) == labels[held_out]).sum()
    print(f"{right} of {HELD_OUT} held-out images are classified correctly")

    onnx.save(network.to_onnx(), HERE / "digits.onnx")
    for name, part in SAMPLES.items():
        np.save(HERE / f"{name}.npy", images[held_out[part]])
        (HERE / f"{name}.txt").write_text(" ".join(map(str, labels[held_out[part]])) + "\n")


if __name__ == "__main__":
    main()
