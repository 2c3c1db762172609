"""ONNX's backend tests, as folders with a model and its data.

The onnx package holds most of them as code. Those are written out once for each version of it.
"""

import fcntl
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

SHIPPED = Path(onnx.__file__).parent / "backend" / "test" / "data"
WRITERS = {
    "tensor_type": numpy_helper.from_array,
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
}


def write_values(folder, stem, declarations, values):
    for k, (declared, value) in enumerate(zip(declarations, values, strict=False)):
        if not isinstance(value, onnx.TensorProto):
            value = WRITERS[declared.type.WhichOneof("value")](value, declared.name)
        (folder / f"{stem}_{k}.pb").write_bytes(value.SerializeToString())


def write_node_tests(root):
    from onnx.backend.test.case.node import collect_testcases

    with np.errstate(all="ignore"):
        tests = collect_testcases(None)
    for test in tests:
        for number, (inputs, outputs) in enumerate(test.data_sets):
            folder = root / test.name / f"test_data_set_{number}"
            folder.mkdir(parents=True, exist_ok=True)
            write_values(folder, "input", test.model.graph.input, inputs)
            write_values(folder, "output", test.model.graph.output, outputs)
        onnx.save(test.model, root / test.name / "model.onnx")
        limits = {"rtol": test.rtol, "atol": test.atol}
        (root / test.name / "data.json").write_text(json.dumps(limits))


def all_tests(build):
    """The generated ones are kept in the build's folder, which several runs may share."""
    root = Path(build) / f"onnx-{onnx.__version__}-tests"
    with Path(f"{root}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            draft = Path(f"{root}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            write_node_tests(draft)
            draft.rename(root)
    models = [*root.glob("*/model.onnx"), *SHIPPED.glob("*/*/model.onnx")]
    return sorted(path.parent for path in models)
