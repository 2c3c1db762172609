"""A session's model, which may be needed again long after the session was made."""

import os
import weakref
from mmap import ACCESS_READ, mmap
from pathlib import Path

from cairn.onnxruntime._declarations import Declarations
from cairn.onnxruntime._errors import Fail, InvalidProtobuf, NoSuchFile


def version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class ModelSource:
    """A file is held open, since a program may remove it once it has its session."""

    def __init__(self, given: str | bytes) -> None:
        self.given = given if isinstance(given, bytes) else Path(given).absolute()
        self.title = f"a model of {len(given)} bytes" if isinstance(given, bytes) else given
        if isinstance(given, bytes):
            return
        try:
            self._file = os.open(given, os.O_RDONLY)
        except OSError as error:
            kind = NoSuchFile if isinstance(error, FileNotFoundError) else Fail
            raise kind.saying(f"cannot read '{given}': {error.strerror}") from None
        weakref.finalize(self, os.close, self._file).atexit = False
        self._version = version(os.fstat(self._file))

    def _contents(self) -> bytes | mmap:
        if isinstance(self.given, bytes):
            return self.given
        if version(os.fstat(self._file)) != self._version:
            raise Fail.saying(f"'{self.title}' has been overwritten; make a new session")
        return mmap(self._file, 0, access=ACCESS_READ)

    def declarations(self) -> Declarations:
        try:
            return Declarations(self._contents())
        except (IndexError, OSError, RecursionError, ValueError) as error:
            raise InvalidProtobuf.saying(f"{self.title} is not in ONNX's format: {error}") from None

    def current(self) -> Path | bytes:
        """The path, for as long as it names the same model."""
        path = self.given
        if isinstance(path, Path) and path.exists() and version(path.stat()) == self._version:
            return path
        return self._contents()[:]
