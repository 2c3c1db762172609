"""Runs the backend tests of the installed onnx package, through `cairn run`.

Every test must pass, except those in expected-failures.txt, which must be refused.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "e2e" / "Inputs"))

import ml_dtypes
import numpy as np
import onnx
from cases import all_tests
from harness import Failure, with_defaults
from machines import build_portable, execute
from onnx import numpy_helper

# The stored outputs are the draws of NumPy's generator, so only types and shapes are compared.
RANDOM = re.compile(r"bernoulli|training_dropout(?!_zero_ratio)")
# These spell LogSoftmax out in steps that lose the digits which they then expect.
UNSOUND = re.compile(r"logsoftmax_small_log_probability.*_expanded")
# The specification leaves a float undefined where the integer type cannot hold it.
NARROWING = re.compile(r"_cast(like)?_FLOAT(16)?_to_U?INT[42]")
# This one counts taps beyond the padding in its last windows. ONNX Runtime does not.
OVERHANGING = re.compile(r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True")
# A long sum that cancels leaves rounding noise in proportion to its terms, not to its result.
CANCELLING = re.compile(r"_dft|_stft|_Conv")
# Cairn rounds to these types once per operator, and the reference after every step.
LAST_PLACE = {"float16": 2.0**-10, "bfloat16": 2.0**-7}


def read_value(path, declared):
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def check_value(test, actual, expected):
    assert type(actual) is type(expected), f"got {type(actual)}, not {type(expected)}"
    if isinstance(expected, list):
        assert len(actual) == len(expected), f"got {len(actual)} items, not {len(expected)}"
        for pair in zip(actual, expected, strict=True):
            check_value(test, *pair)
    elif expected is not None:
        check_tensor(test, actual, expected)


def settled_part(test, expected):
    """The index of the elements that have one right value."""
    if NARROWING.search(test.name):
        x = numpy_helper.to_array(onnx.load_tensor(test / "test_data_set_0" / "input_0.pb"))
        limits = ml_dtypes.iinfo(expected.dtype)
        return (limits.min <= x) & (x <= limits.max)
    return np.s_[..., :-1, :-1, :-1] if OVERHANGING.search(test.name) else ...


def check_tensor(test, actual, expected):
    got, wanted = (f"{x.dtype}{list(x.shape)}" for x in (actual, expected))
    assert got == wanted, f"got {got}, not {wanted}"
    if RANDOM.search(test.name):
        return
    part = settled_part(test, expected)
    actual, expected = actual[part], expected[part]
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    limits = {"rtol": 1e-3, "atol": 1e-7}
    if (test / "data.json").exists():
        limits.update(json.loads((test / "data.json").read_text()))
    rtol = max(limits["rtol"], 2 * LAST_PLACE.get(expected.dtype.name, 0))
    noise = 1e-6 * np.abs(expected).max() if CANCELLING.search(test.name) else 0
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol, max(limits["atol"], noise)
    )


def hiding_options(graph):
    """Options that make the sizes of the first input, and of those shaped like it, symbolic."""
    constants = {tensor.name for tensor in graph.initializer}
    options, first = [], None
    for value in graph.input:
        if value.name in constants or not value.type.HasField("tensor_type"):
            continue
        tensor = value.type.tensor_type
        sizes = [dim.dim_value for dim in tensor.shape.dim]
        first = sizes if first is None else first
        may_be_a_shape = tensor.elem_type == onnx.TensorProto.INT64 and len(sizes) == 1
        if sizes and sizes == first and not may_be_a_shape:
            options.append(f"--shape={value.name}=[{','.join(f'n{k}' for k in range(len(sizes)))}]")
    return options


def what_to_run(test, options, args, folder):
    model = test / "model.onnx"
    if args.defaults:
        model = Path(folder) / "model.onnx"
        onnx.save(with_defaults(onnx.load(test / "model.onnx")), model)
    if not args.through_c:
        return [model, *options]
    source, library = Path(folder) / "model.c", Path(folder) / "model.so"
    execute(args.cairn, "compile", model, *options, "--emit=c", "-o", source)
    try:
        build_portable(source, library)
    except Failure as failure:
        raise Failure(str(failure), 70) from failure
    return [library]


def outcome_of(test, args):
    """One of passed, refused, crashed and wrong, and what happened."""
    graph = onnx.load(test / "model.onnx").graph
    options = [f"-O{args.level}", *(hiding_options(graph) if args.symbolic else [])]
    for data in sorted(test.glob("test_data_set_*")):
        with tempfile.TemporaryDirectory() as folder:
            try:
                words = [*what_to_run(test, options, args, folder), "--inputs", data]
                execute(args.cairn, "run", *words, "--output-dir", folder, "--output-format=pb")
            except Failure as failure:
                return "refused" if failure.status == 1 else "crashed", str(failure)
            for k, output in enumerate(graph.output):
                files = (Path(folder) / f"output_{k}.pb", data / f"output_{k}.pb")
                try:
                    check_value(test, *(read_value(file, output.type) for file in files))
                except AssertionError as error:
                    return "wrong", f"output {k}: {error}"
    return "passed", "but it is listed in expected-failures.txt"


def expected_failures(symbolic):
    lines = (Path(__file__).parent / "expected-failures.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {name for name, *conditions in rows if symbolic or conditions != ["symbolic"]}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only tests whose name matches")
    parser.add_argument("--cairn", default="build/bin/cairn")
    parser.add_argument("-O", dest="level", default="2", help="the opt level")
    parser.add_argument("--symbolic", action="store_true", help="hide the inputs' sizes")
    parser.add_argument("--through-c", action="store_true", help="by way of --emit c and gcc")
    parser.add_argument("--defaults", action="store_true", help="spell out every attribute")
    parser.add_argument("--part", default="1/1", help="K/N: only the K-th of N parts")
    return parser.parse_args()


def main():
    args = parse_arguments()
    part, parts = map(int, args.part.split("/"))
    tests = all_tests(os.environ.get("BUILD", "build"))
    listed = expected_failures(args.symbolic)
    if unknown := listed - {test.name for test in tests}:
        sys.exit(f"expected-failures.txt lists tests that do not exist: {sorted(unknown)}")
    tests = [test for test in tests if re.search(args.pattern, test.name)]
    tests = [test for test in tests if not UNSOUND.search(test.name)]
    tests = [test for test in tests if zlib.crc32(test.name.encode()) % parts == part - 1]

    passed = surprises = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = pool.map(lambda test: outcome_of(test, args), tests)
        for test, (outcome, detail) in zip(tests, outcomes, strict=True):
            passed += outcome == "passed"
            if outcome != ("refused" if test.name in listed else "passed"):
                surprises += 1
                print(f"{test.name}: {outcome}: {' '.join(detail.split())[:300]}", flush=True)
    print(f"{passed} of {len(tests)} pass; {surprises} unexpected")
    sys.exit(1 if surprises or not tests else 0)


if __name__ == "__main__":
    main()
