"""From a model and keywords to an artifact."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

from cairn._model import Model
from cairn._native import CompileError, compiler, decode, encode


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


def spell(option: str, value: object) -> str:
    """A shape, a range or anything else, as on the command line."""
    if not isinstance(value, list | tuple):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if option == "dim":
        return "..".join(map(str, value))
    return f"[{','.join('?' if size is None else str(size) for size in value)}]"


def settings(options: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for keyword, value in sorted(options.items(), key=lambda item: item[0] != "load_plugin"):
        name = keyword.replace("_", "-")
        if isinstance(value, Mapping):
            yield from ((name, f"{key}={spell(name, each)}") for key, each in value.items())
        elif isinstance(value, list | tuple) and name == "cpu":
            yield name, ",".join(value)
        elif isinstance(value, list | tuple):
            yield from ((name, spell(name, each)) for each in value)
        elif value is not None:
            yield name, spell(name, value)


def compile(
    model: str | os.PathLike[str] | bytes | Serializable, *, threads: int = 0, **options: object
) -> Model:
    """Compiles a path, the bytes of a model, or an onnx.ModelProto.

    The options are those of `cairn compile`, such as `opt_level=1`, `dim={"batch": (1, 64)}`,
    `shape={"data": [1, 3, None, None]}` and `cpu="x86-64-v3"`.
    """
    library = compiler()
    context = library.cairn_context_create()
    try:
        chosen = library.cairn_options_create(context)
        for name, value in settings(options):
            library.cairn_options_set(chosen, encode(name), encode(value))
        if isinstance(model, str | os.PathLike):
            module = library.cairn_module_load_file(chosen, os.fsencode(model))
        else:
            is_raw = isinstance(model, bytes | bytearray | memoryview)
            data = bytes(model) if is_raw else model.SerializeToString()  # type: ignore
            module = library.cairn_module_load_memory(chosen, data, len(data), None)
        with tempfile.TemporaryDirectory(prefix="cairn-") as folder:
            # A large model's weights file is named after this, and must clash with no other.
            path = Path(folder, f"{Path(folder).name}.so")
            if not library.cairn_module_emit_file(module, b"shared", os.fsencode(path)):
                text = decode(library.cairn_context_error(context).contents.text)
                raise CompileError(text.removeprefix("error: "))
            return Model(path, threads)
    finally:
        library.cairn_context_destroy(context)
