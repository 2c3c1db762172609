"""What an ONNX file declares about itself. A session shows that, and chooses its options by it.

It is needed before any compile and at every start, so the file is skimmed: nodes and weights are
stepped over. The numbers in `Message` calls are those of the fields in onnx.proto.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from mmap import mmap

from cairn._values import ONNX_NAMES

# NumPy's and ml_dtypes' names, by ONNX's numbers.
ELEMENTS = (
    *("undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string"),
    *("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "uint4", "int4"),
    *("float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2", "float6_e2m3fn", "float6_e3m2fn"),
)
SHORTER_NAMES = {"float4_e2m1fn": "float4e2m1", "float8_e8m0fnu": "float8e8m0"}
VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5

Axis = int | str | None


def element_name(number: int) -> str:
    name = ELEMENTS[number if 0 <= number < len(ELEMENTS) else 0]
    return (ONNX_NAMES | SHORTER_NAMES).get(name, name.replace("_", ""))


class Message:
    """A protobuf message. Bytes that are none raise ValueError or IndexError."""

    def __init__(self, data: bytes | mmap, spans: list[tuple[int, int]]) -> None:
        self.data, self.is_present = data, bool(spans)
        self.numbers: dict[int, int] = {}
        self.spans: dict[int, list[tuple[int, int]]] = {}
        for at, end in spans:
            while at < end:
                at = self._read_field(at)
            if at != end:
                raise ValueError("a field is cut short")

    def _read_varint(self, at: int) -> tuple[int, int]:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.data[at]
            value, at = value | (byte & 127) << shift, at + 1
            if byte < 128:
                return value, at
        raise ValueError("a number is too long")

    def _read_field(self, at: int) -> int:
        tag, at = self._read_varint(at)
        number, encoding = divmod(tag, 8)
        if not number or encoding not in (VARINT, FIXED64, LENGTH, FIXED32):
            raise ValueError("a field has no meaning")
        if encoding in (FIXED64, FIXED32):
            return at + (8 if encoding == FIXED64 else 4)
        value, at = self._read_varint(at)
        if encoding == VARINT:
            self.numbers[number] = value - (value >> 63 << 64)
            return at
        self.spans.setdefault(number, []).append((at, at + value))
        return at + value

    def text(self, number: int) -> str:
        start, end = self.spans.get(number, [(0, 0)])[-1]
        return self.data[start:end].decode(errors="surrogateescape")

    def part(self, number: int) -> "Message":
        return Message(self.data, self.spans.get(number, []))

    def parts(self, number: int) -> Iterator["Message"]:
        return (Message(self.data, [span]) for span in self.spans.get(number, []))


@dataclass
class NodeArg:
    name: str
    type: str
    shape: list[Axis]
    _has_rank: bool = field(default=True, repr=False)
    _denotations: list[str] = field(default_factory=list, repr=False)


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def type_name(declared: Message) -> str:
    for number, kind in (1, "tensor"), (8, "sparse_tensor"):
        if (tensor := declared.part(number)).is_present:
            return f"{kind}({element_name(tensor.numbers.get(1, 0))})"
    for number, kind in (4, "seq"), (9, "optional"):
        if (holder := declared.part(number)).is_present:
            return f"{kind}({type_name(holder.part(1))})"
    if (pairs := declared.part(5)).is_present:
        return f"map({element_name(pairs.numbers.get(1, 0))},{type_name(pairs.part(2))})"
    return ""


def read_axis(axis: Message) -> Axis:
    size = axis.numbers.get(1, -1)
    return size if size >= 0 else axis.text(2) or None


def read_value(value: Message) -> NodeArg:
    declared = value.part(2)
    optional = declared.part(9)
    shape = (optional.part(1) if optional.is_present else declared).part(1).part(2)
    axes = list(shape.parts(1))
    sizes, denotations = list(map(read_axis, axes)), [axis.text(3) for axis in axes]
    return NodeArg(value.text(1), type_name(declared), sizes, shape.is_present, denotations)


class Declarations:
    def __init__(self, data: bytes | mmap) -> None:
        model = Message(data, [(0, len(data))])
        graph = model.part(7)
        if not graph.is_present:
            raise ValueError("it has no graph")
        stored = {tensor.text(8) for tensor in graph.parts(5)}
        stored |= {sparse.part(1).text(8) for sparse in graph.parts(15)}
        listed = list(map(read_value, graph.parts(11)))
        self.inputs = [value for value in listed if value.name not in stored]
        self.outputs = list(map(read_value, graph.parts(12)))
        # Before version 4 of the format, every initializer had to be listed.
        may_override = model.numbers.get(1, 0) >= 4
        self.overridable = [value for value in listed if may_override and value.name in stored]
        self.metadata = ModelMetadata(
            producer_name=model.text(2),
            graph_name=graph.text(2),
            domain=model.text(4),
            description=model.text(6),
            graph_description=graph.text(10),
            version=model.numbers.get(5, 2**63 - 1),
            custom_metadata_map={entry.text(1): entry.text(2) for entry in model.parts(14)},
        )
