"""From a model and keywords to an artifact."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from cairn._model import Model
from cairn._native import PREFIX, CompileError, Error


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


Source = str | os.PathLike[str] | bytes | Serializable


def spell(option: str, value: object) -> str:
    """A shape, a range or anything else, as on the command line."""
    if not isinstance(value, list | tuple):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if option == "dim":
        return "..".join(map(str, value))
    # A comma even after one size, whose name would otherwise be cut at each x.
    sizes = ["?" if size is None else str(size) for size in value]
    return f"[{','.join(sizes)}{',' * (len(sizes) == 1)}]"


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


def start_worker(
    stack: ExitStack, model: Source, options: Mapping[str, object], name: Path | None
) -> subprocess.Popen[bytes]:
    """See native/worker.c. It is stopped and its files are removed when the stack is closed."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cairn-"))
    descriptors = []
    if isinstance(model, str | os.PathLike):
        words = [os.fspath(model), ""]
    else:
        is_raw = isinstance(model, bytes | bytearray | memoryview)
        file = stack.enter_context(os.fdopen(os.memfd_create("model"), "wb"))
        file.write(model if is_raw else model.SerializeToString())  # type: ignore
        file.flush()
        descriptors = [file.fileno()]
        words = [str(name or ""), str(file.fileno())]
    words += [word for setting in settings(options) for word in setting]
    for word in words:
        if "\0" in word:
            raise CompileError(f"{word!r} holds a NUL, which no path or option can")
    try:
        worker = subprocess.Popen(
            [PREFIX / "lib" / "cairn-worker", folder, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=descriptors,
            env=os.environ | {"TMPDIR": folder},
            process_group=0,  # Ctrl-C is for the program to handle
        )
    except OSError as error:
        raise Error(f"cannot start the compiler: {error}") from None
    stack.enter_context(worker)
    stack.push(lambda failure, *_: worker.kill() if failure else dismiss(worker))
    return worker


def dismiss(worker: subprocess.Popen[bytes]) -> None:
    """By a byte, since a process that was forked meanwhile would keep the pipe open."""
    assert worker.stdin
    with suppress(BrokenPipeError):
        os.write(worker.stdin.fileno(), b"\n")


def answers(worker: subprocess.Popen[bytes]) -> Iterator[tuple[str, str]]:
    assert worker.stdout
    pending = b""
    while piece := os.read(worker.stdout.fileno(), 1 << 16):
        *whole, pending = (pending + piece).split(b"\0")
        yield from ((chr(each[0]), each[1:].decode(errors="surrogateescape")) for each in whole)


def obtain(
    model: Source,
    threads: int,
    options: Mapping[str, object],
    on_compile: Callable[[], object],
    name: Path | None = None,
) -> Model:
    """`on_compile` is called if the model is not in the cache.

    The external data of a model that is not a path lies beside `name`.
    """
    with ExitStack() as stack:
        worker = start_worker(stack, model, options, name)
        for kind, text in answers(worker):
            if kind == "A":
                return Model(text, threads)
            if kind == "E":
                break
            on_compile()
        else:
            text = f"the compiler ended with status {worker.wait()}, and gave no reason"
    raise CompileError(text.removeprefix("error: "))


def compile(model: Source, *, threads: int = 0, **options: object) -> Model:
    """Compiles a path, the bytes of a model, or an onnx.ModelProto, unless the cache has it.

    The options are those of `cairn compile`, such as `opt_level=1`, `dim={"batch": (1, 64)}`,
    `shape={"data": [1, 3, None, None]}` and `cpu="x86-64-v3"`.
    """
    return obtain(model, threads, options, lambda: None)
