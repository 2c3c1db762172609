"""Fills a folder for each of the parsers' fuzzers with the project's own models, IR and files."""

import hashlib
import io
import runpy
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from random import Random

sys.path.append(str(Path(__file__).parent.parent / "e2e" / "Inputs"))

import harness
import numpy as np
from onnx import OptionalProto, TensorProto, defs, helper, numpy_helper

TESTS = Path(__file__).parent.parent
LARGEST = 16384


def save(kind, data):
    path = Path(sys.argv[1]) / kind / hashlib.sha1(data).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    if len(data) <= LARGEST:
        path.write_bytes(data)
    return path


def keep_model(model, *_, **__):
    path = save("onnx", model.SerializeToString())
    for level in ["--stop-after=dce", "--emit=graph", "--emit=loop"] if path.exists() else []:
        command = [harness.CAIRN, "compile", path, level, "-o", "-"]
        save("text", subprocess.run(command, capture_output=True, check=False).stdout)


def save_models():
    harness.check = keep_model
    harness.Artifact.__init__ = lambda _, *arguments: keep_model(*arguments)
    for file in (TESTS / "e2e").glob("*.py"):
        for name, test in runpy.run_path(file).items():
            if name.startswith("test_"):
                with suppress(Exception):  # whatever it does with an artifact that it never got
                    test()
    for file in TESTS.glob("**/*.cairn"):
        for part in file.read_text().split("// -----"):
            code = [line for line in part.splitlines() if not line.lstrip().startswith("//")]
            save("text", "\n".join(code).encode())


def single_node(schema, random):
    """With inputs and attributes that are of the right kinds, but seldom make sense."""
    inputs, constants, rank = [], [], random.choice([1, 2, 3, 4, 4])
    for k, formal in enumerate(schema.inputs):
        is_real = "tensor(float)" in formal.types
        shape = [
            random.choice([2, 2, 2, 1, 0, 3]) for _ in range(random.choice([rank, rank, 1, 0]))
        ]
        if is_real or random.random() < 0.3:
            shape = [random.choice([size, size, "n"]) for size in shape]
            element = min(formal.types).rpartition("(")[2].strip(")").upper()
            dtype = (
                TensorProto.FLOAT if is_real else getattr(TensorProto, element, TensorProto.INT64)
            )
            inputs.append(helper.make_tensor_value_info(f"x{k}", dtype, shape))
        else:
            numbers = [random.randint(-1, 3) for _ in range(random.choice([1, 2, rank]))]
            constants.append(numpy_helper.from_array(np.array(numbers), f"x{k}"))
    numbers = [random.randint(0, 2) for _ in range(random.choice([1, 2, 2, 4]))]
    samples = {"INT": numbers[0], "INTS": numbers, "FLOAT": 0.5, "FLOATS": [0.5, 2.0]}
    samples |= {"STRING": "ij,jk", "STRINGS": ["a", "b"]}
    attributes = {
        name: samples[attribute.type.name]
        for name, attribute in schema.attributes.items()
        if attribute.type.name in samples and (attribute.required or random.random() < 0.2)
    }
    names = [
        f"x{k}"
        for k in range(random.randint(schema.min_input, max(len(schema.inputs), schema.min_input)))
    ]
    outputs = [f"y{k}" for k in range(len(schema.outputs))]
    node = helper.make_node(schema.name, names, outputs, domain=schema.domain, **attributes)
    declared = list(map(helper.make_empty_tensor_value_info, outputs))
    graph = helper.make_graph([node], "seed", inputs, declared, constants)
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid(schema.domain, schema.since_version)]
    )


def save_single_nodes():
    random = Random(0)
    for schema in defs.get_all_schemas_with_history():
        for _ in range(8):
            save("onnx", single_node(schema, random).SerializeToString())


def written(write, *arguments, **arrays):
    file = io.BytesIO()
    write(file, *arguments, **arrays)
    return file.getvalue()


def save_tensors():
    table = np.arange(6).reshape(2, 3)
    arrays = [table.astype(dtype) for dtype in ("f4", ">f8", "i1", "f2", "?", "U3")] + [table.T]
    for array in arrays:
        save("tensors", written(np.save, array))
        save("tensors", written(np.savez, x=array, y=table))
        save("tensors", written(np.savez_compressed, x=array))
    for array in table, table.astype("f4"), table.astype("U3").astype(object):
        optional = numpy_helper.from_optional(array, dtype=OptionalProto.TENSOR)
        for proto in numpy_helper.from_array(array), numpy_helper.from_list([array] * 2), optional:
            save("tensors", proto.SerializeToString())


def save_records():
    save("records", b"cairn-tuning 1\n# a note\nvectors=2 height=6 node=conv1\ncache=50 node=b\n")
    model = TESTS.parent / "docs" / "examples" / "digits" / "digits.onnx"
    command = [harness.CAIRN, "compile", model, "--emit=object", "-o", "-"]
    code = subprocess.run(command, capture_output=True, check=True).stdout
    description = code[code.index(b"CAIRNMDL") :]
    save("records", description[: int.from_bytes(description[16:24], "little")])


save_models()
save_single_nodes()
save_tensors()
save_records()
