"""Runs a model with Cairn and with onnxruntime, and prints each output's error and both times."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import cairn

NUMPY_NAMES = {"float": "float32", "double": "float64"}


def random_input(info: cairn.ValueInfo, sizes: dict[str, int]) -> Any:
    """As `cairn run` draws them: floats below 1, integers 0 or 1, and masks of ones."""
    element = info.type.removeprefix("tensor(").removesuffix(")")
    if "(" in element or element == "string":
        sys.exit(f"error: there is no random data for '{info.name}', {info.type}; use --inputs")
    dtype = np.dtype(NUMPY_NAMES.get(element, element))
    shape = [size if isinstance(size, int) else sizes.get(size or "", 1) for size in info.shape]
    fractions = np.asarray(np.random.default_rng(0).random(shape))
    if "mask" in info.name.lower():
        return np.ones(shape, dtype)
    return np.asarray(fractions if dtype.kind == "f" else fractions >= 0.5, dtype)


def median_ms(call: Callable[[], object]) -> float:
    time.sleep(0.2)  # the other runtime's workers spin for a while
    times: list[float] = []
    while len(times) < 5 or sum(times) < 1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def largest_error(ours: Any, theirs: Any) -> tuple[float, float]:
    """And the largest of their finite values. A NaN is no error where both have one."""
    differs = (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))
    error = np.abs(ours[differs].astype(float) - theirs[differs]).max(initial=0)
    return float(error), float(np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=0))


def difference(ours: Any, theirs: Any) -> str:
    if not isinstance(ours, np.ndarray):
        return "not a tensor, so not compared"
    if ours.shape != theirs.shape:
        return f"shapes differ: {ours.shape} and {theirs.shape}"
    if ours.dtype.kind != "f":
        return f"{np.count_nonzero(ours != theirs)} of {ours.size} elements differ"
    error, largest = largest_error(ours, theirs)
    return f"largest error {error:.2g}, in values up to {largest:.3g}"


def name_and_size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    return name, int(size)


def compare(arguments: argparse.Namespace) -> None:
    model, sizes = cairn.compile(arguments.model, threads=arguments.threads), dict(arguments.dim)
    symbols = {size for info in model.get_inputs() for size in info.shape if isinstance(size, str)}
    for name in sizes.keys() - symbols:
        sys.exit(f"error: the model has no dimension '{name}'; it has {sorted(symbols)}")
    if arguments.inputs:
        feed = dict(np.load(arguments.inputs))
    else:
        feed = {info.name: random_input(info, sizes) for info in model.get_inputs()}
    ours, our_ms = model.run(None, feed), median_ms(lambda: model.run(None, feed))
    print(f"cairn: {our_ms:.4g} ms")
    try:
        import onnxruntime
    except ImportError:
        print("onnxruntime is not installed, so there is nothing to compare with")
        return
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    peer = onnxruntime.InferenceSession(arguments.model, options, ["CPUExecutionProvider"])
    their_ms = median_ms(lambda: peer.run(None, feed))
    print(f"onnxruntime: {their_ms:.4g} ms, which is {their_ms / our_ms:.2f} times as long")
    for info, mine, theirs in zip(model.get_outputs(), ours, peer.run(None, feed), strict=True):
        print(f"{info.name!a}: {difference(mine, theirs)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cairn.compare", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--inputs", metavar="FILE.npz", help="by default they are random")
    parser.add_argument("--dim", metavar="NAME=8", type=name_and_size, action="append", default=[])
    parser.add_argument("--threads", type=int, default=0)
    try:
        compare(parser.parse_args())
    except (cairn.Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
