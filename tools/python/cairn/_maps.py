"""Maps, which are dicts here and two tensors to the model: the values, and then the keys."""

from collections.abc import Container, Iterable, Mapping
from itertools import pairwise
from typing import Any

from cairn._native import Reader, Reading, RunError
from cairn._values import ONNX_NAMES, Array, Port

PREFIX = "cairn.map:"  # of the metadata that gives the name of a map's keys


class MapPort(Port):
    """With two axes it is a list of maps, one for each row."""

    def __init__(self, values: Port, keys: Port) -> None:
        super().__init__(values.name, values.kind, values.item_kind, values.element, [])
        self.values, self.keys, self.is_list = values, keys, len(values.shape) == 2
        self.is_plain = False

    @property
    def type(self) -> str:
        text = f"map({ONNX_NAMES.get(self.keys.element, self.keys.element)},{self.values.type})"
        return f"seq({text})" if self.is_list else text

    def argument(self, given: Any, lent: Container[int]) -> list[object]:
        if isinstance(given, list | tuple) and len(given) == 1:
            given = given[0]
        if not isinstance(given, Mapping):
            raise self._refuse(f"is a {type(given).__name__}, but the model takes one dict")
        return [self.values.argument([*given.values()], lent), self.keys.argument([*given], lent)]

    def check_buffer(self, buffer: Array) -> None:
        raise RunError(f"output '{self.name}' is {self.type}, which takes no buffer")

    def reader(self, position: int) -> Reader:
        if self.is_list:
            return position, Reading.AS_DICTS, None
        return position, Reading.PAIR_BY_FUNCTION, self._zip

    def _zip(self, values: Any, keys: Any) -> dict[Any, Any]:
        return dict(
            zip(self.keys.result(keys).tolist(), self.values.result(values).tolist(), strict=True)
        )


def join_maps(declared: Iterable[Any], metadata: Container[tuple[str, str]]) -> dict[int, Port]:
    """The ports as users see them, by the position of their first tensor."""
    ports = [Port(*each) for each in declared]
    joined = dict(enumerate(ports))
    for k, (values, keys) in enumerate(pairwise(ports)):
        if k in joined and (PREFIX + values.name, keys.name) in metadata:
            joined[k] = MapPort(values, joined.pop(k + 1))
    return joined
