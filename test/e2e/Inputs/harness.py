"""Compiles and runs models as a user does, with the `cairn` command, and compares the results.

`python -m harness FILE [NAME...]` runs the `test_` functions of a file. With
`--on MACHINE` before the file, their artifacts are for that entry of machines.py, at -O2 alone.
"""

import importlib
import os
import platform
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser
from onnxruntime.capi._pybind_state import get_all_operator_schema

# Sanitizers watch the compiler, not the code that it writes, so one compile of a model serves.
SANITIZED = "SANITIZED" in os.environ
# -O3 differs only on large products: see thorough.py.
LEVELS = ("-O2",) if SANITIZED else ("-O0", "-O1", "-O2")
PROCESSOR = os.environ.get("PROCESSOR", platform.machine())
# Narrow vectors with no fused multiply-add get other schedules, and tasks divide unevenly.
OTHER_CPU = {"x86_64": ["--cpu=x86-64-v2"]}.get(PROCESSOR, [])
OTHER_THREADS = ["--threads=3"]
CAIRN = os.environ.get("CAIRN", "cairn")


class Failure(AssertionError):
    """`status` is the command's, or 0 for a wrong answer."""

    def __init__(self, message, status=0):
        super().__init__(message)
        self.status = status


def cairn(*words):
    done = subprocess.run(
        [CAIRN, *map(str, words)], capture_output=True, text=True, errors="replace", timeout=300
    )
    if done.returncode:
        raise Failure(f"cairn {words[0]}: exit {done.returncode}: {done.stderr}", done.returncode)
    return done.stdout


def model_of(text, opset=18, **constants):
    """Parses "(inputs) => (outputs) { nodes }". A list stands for an array of int64."""
    opsets = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": 4'
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> test {text}")
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def default_attributes(node, version):
    if node.domain == "com.microsoft":
        schemas = [s for s in get_all_operator_schema() if s.domain == node.domain]
        declared = [a for s in schemas if s.name == node.op_type for a in s.attributes.values()]
        return [onnx.AttributeProto.FromString(a._default_value) for a in declared]
    if not onnx.defs.has(node.op_type, version, node.domain):
        return []
    schema = onnx.defs.get_schema(node.op_type, version, node.domain)
    return [attribute.default_value for attribute in schema.attributes.values()]


def with_defaults(model):
    """Some exporters write every attribute, and none may then be refused as unread."""
    model = onnx.load_from_string(model.SerializeToString())
    versions = {entry.domain: entry.version for entry in model.opset_import}
    for node in model.graph.node:
        given = {attribute.name for attribute in node.attribute}
        defaults = default_attributes(node, versions.get(node.domain, 0))
        node.attribute.extend(a for a in defaults if a.type and a.name not in given)
    return model


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def codes(dtype, *shape, seed=0, limit=None):
    """Random integers over the type's range, or below `limit` in size."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max + 1
    if limit:
        low, high = max(low, -limit), limit
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def f32(value):
    return np.asarray(value, np.float32)


def peer(model):
    """ONNX Runtime, doing just what the graph says."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")  # sums that never saturate
    options.add_session_config_entry("session.use_env_allocators", "1")  # the fuzzer sets a limit
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Artifact:
    """A compiled model, in a folder that goes when the object does."""

    file, flags = "model.so", ()

    def __init__(self, model, *flags):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.path = self.folder / self.file
        self.output_count = len(model.graph.output)
        onnx.save(model, self.folder / "model.onnx")
        cairn("compile", self.folder / "model.onnx", "-o", self.path, *self.flags, *flags)

    def run(self, feed, *flags):
        plain = {k: x.astype(str) if np.asarray(x).dtype == object else x for k, x in feed.items()}
        np.savez(self.folder / "feed.npz", **plain)
        inputs = ["--inputs", self.folder / "feed.npz"] if feed else []
        cairn("run", self.path, *inputs, "--output-dir", self.folder, "--output-format=pb", *flags)
        files = (self.folder / f"output_{k}.pb" for k in range(self.output_count))
        return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


NATIVE = Artifact


def cpu_flags(names):
    """A list of flags for each of this machine's CPUs. Another machine has only its own."""
    return [[f"--cpu={name}"] for name in names] if Artifact is NATIVE else [[]]


def compare(name, got, wanted, tolerance):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        raise Failure(f"{name} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}")
    wrong = got != wanted
    if wanted.dtype.kind in "iu" and tolerance >= 1:
        wrong = np.abs(got.astype(np.int64) - wanted) > tolerance
    if wanted.dtype.kind == "f":
        wrong = ~np.isclose(got, wanted, rtol=0, atol=tolerance, equal_nan=True)
    if wrong.any():
        at = tuple(map(int, np.argwhere(wrong)[0]))
        raise Failure(
            f"{name}{got.shape} has {wrong.sum()} wrong elements: "
            f"{got[at]} at {at} should be {wanted[at]}"
        )


def check(model, *feeds, flags=(), expected=None, error=2e-5, steps=0, machine=None):
    """One artifact per level must give, for each feed, what is expected or what the peer does.

    So must one for another CPU, on another number of threads. At -O0 the nodes spell out the
    defaults of their schemas.
    Floats may be off by `error` times the output's largest value, and integers by `steps`.
    """
    expected = expected or [peer(model).run(None, feed) for feed in feeds]
    variants = [([level], []) for level in LEVELS]
    machine = machine or Artifact
    if machine is NATIVE and not SANITIZED:
        variants.append((["-O2", *OTHER_CPU], OTHER_THREADS))
    for compiling, running in variants:
        source = with_defaults(model) if compiling == ["-O0"] else model
        artifact = machine(source, *compiling, "--poison-memory", "--verify-each", *flags)
        for k, (feed, results) in enumerate(zip(feeds, expected, strict=True)):
            for output, got, wanted in zip(
                model.graph.output, artifact.run(feed, *running), results, strict=True
            ):
                tolerance = steps
                if wanted.dtype.kind == "f":
                    tolerance = error * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                compare(
                    f"at {' '.join(compiling)}, feed {k}: {output.name}", got, wanted, tolerance
                )


def refused(action, *words):
    """The action must end with exit status 1, and a message that has all these words."""
    try:
        action()
    except Failure as failure:
        assert failure.status == 1 and all(word in str(failure) for word in words), failure
    else:
        raise Failure(f"nothing was refused, where a message should say {words}")


if __name__ == "__main__":
    sys.modules["harness"] = sys.modules[__name__]
    if sys.argv[1] == "--on":
        Artifact, LEVELS = importlib.import_module("machines").MACHINES[sys.argv[2]], ["-O2"]
        del sys.argv[1:3]
    tests = runpy.run_path(sys.argv[1])
    failures = 0
    for name in sys.argv[2:] or [name for name in tests if name.startswith("test_")]:
        try:
            tests[name]()
        except Exception as failure:
            failures += 1
            print(f"{name}: {type(failure).__name__}: {failure}")
    sys.exit(failures)
