"""Prints what the installed onnx and onnxruntime packages declare, as schemas.txt has it.

A line is one version of an operator: its inputs (? optional, * any number), its outputs, its
attributes with their defaults, and the element types that this version adds.
"""

import re

import onnx
import onnxruntime
from onnxruntime.capi._pybind_state import get_all_operator_schema

# The other domains are for the insides of ONNX Runtime.
DOMAINS = ["ai.onnx", "com.microsoft", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training"]


def default_of(attribute):
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if not proto.type:
        return ""
    value = onnx.helper.get_attribute_value(proto)
    return "=" + (f"{value:g}" if isinstance(value, float) else re.sub(r"b'|'| ", "", str(value)))


def parameters(listed):
    marks = {"Single": "", "Optional": "?", "Variadic": "*"}
    return " ".join(each.name.replace(" ", "_") + marks[each.option.name] for each in listed)


def types_of(schema):
    texts = (text for group in schema.type_constraints for text in group.allowed_type_strs)
    return {word for text in texts for word in re.findall(r"\w+", text)} - {"tensor"}


def main():
    print(f"# onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}")
    schemas = {
        (schema.domain or "ai.onnx", schema.name, schema.since_version): schema
        for schema in [*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]
    }
    known = {}
    for (domain, name, version), schema in sorted(schemas.items(), key=lambda pair: pair[0]):
        if domain not in DOMAINS:
            continue
        attributes = [key + default_of(value) for key, value in sorted(schema.attributes.items())]
        added = types_of(schema) - known.get((domain, name), set())
        known[domain, name] = types_of(schema)
        parts = [parameters(schema.inputs), parameters(schema.outputs)]
        parts += [" ".join(attributes), " ".join(sorted(added))]
        print(" | ".join([f"{domain} {name} {version}", *parts]).rstrip())


main()
