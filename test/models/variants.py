"""Models as ONNX Runtime's own optimiser and quantiser rewrite them."""

from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import float16, optimizer
from PIL import Image
from skimage import data
from sources import derived, exported, published

MINILM = "Xenova/all-MiniLM-L6-v2"


def photo(name, width, height):
    pixels = (
        np.asarray(Image.fromarray(getattr(data, name)()).convert("RGB").resize((width, height)))
        / 255
    )
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def processed(quantizer):
    quantizer.process()
    return quantizer.model.model


def halved(model):
    return float16.convert_float_to_float16(model, keep_io_types=True)


def four_bits(model):
    return processed(MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True))


REWRITES = {
    "fp16": halved,
    "q4": four_bits,
    "q4f16": lambda model: halved(four_bits(model)),
    "bnb4": lambda model: processed(MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64)),
    "fused": lambda model: optimizer.optimize_model(model, "bert", opt_level=0).model,
}


def minilm(kind=""):
    if kind in ("", "quantized"):
        return published(MINILM, f"onnx/model{kind and '_' + kind}.onnx")
    if kind == "uint8":
        return derived(
            "minilm-uint8.onnx",
            lambda path: quantization.quantize_dynamic(
                minilm(), path, weight_type=quantization.QuantType.QUInt8
            ),
        )
    return derived(
        f"minilm-{kind}.onnx", lambda path: onnx.save(REWRITES[kind](onnx.load(minilm())), path)
    )


def resnet(kind=""):
    """`kind` may be QDQ or QOperator."""
    plain = exported("microsoft/resnet-50", "image-classification") / "model.onnx"

    def quantize(path):
        feeds = (
            {"pixel_values": photo(name, 224, 224)}
            for name in ("chelsea", "coffee", "rocket", "astronaut")
        )
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quantization.quantize_static(
            plain,
            path,
            reader,
            quantization.QuantFormat[kind],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return derived(f"resnet-{kind}.onnx", quantize) if kind else plain
