"""--compare: makes each call on both runtimes, and gives the program Cairn's results."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, TextIO

import numpy as np

from cairn._values import Array
from cairn.compare import largest_error
from cairn.onnxruntime._engine import CompiledEngine, Engine
from cairn.onnxruntime._errors import StatusError
from cairn.onnxruntime._fallback import RealSession
from cairn.onnxruntime._options import RunOptions, SessionOptions
from cairn.onnxruntime._source import ModelSource

SPIN_SECONDS = 0.002  # by then Cairn's workers have gone to sleep


@dataclass
class Row:
    title: str
    calls: int = 0
    ours: float = 0  # seconds
    theirs: float = 0
    difference: float = 0
    remark: str = ""

    def cells(self) -> list[str]:
        if not self.calls:
            return [self.title, "0", "", "", "", self.remark or "never called"]
        times = (f"{1000 * seconds / self.calls:.3f}" for seconds in (self.theirs, self.ours))
        gain = f"{self.theirs / self.ours:.2f}x"
        return [self.title, str(self.calls), *times, gain, self.remark or f"{self.difference:.1e}"]


def differences(ours: Any, theirs: Any) -> Iterator[float]:
    """For each tensor, as a share of its largest value. Infinite where the two are unlike."""
    if isinstance(theirs, list):
        yield 0 if len(ours) == len(theirs) else math.inf
        for pair in zip(ours, theirs, strict=False):
            yield from differences(*pair)
    elif isinstance(theirs, dict):
        aligned = [ours.get(key, math.nan) for key in theirs]
        yield from differences(np.array(aligned), np.array([*theirs.values()]))
    elif theirs is None or ours is None or theirs.dtype.kind == "O" or ours.shape != theirs.shape:
        yield 0 if np.array_equal(ours, theirs) else math.inf
    else:
        error, largest = largest_error(ours, theirs)
        yield math.inf if math.isnan(error) else error / (largest or 1)


class ComparedEngine:
    lock = Lock()  # calls take turns, so that each has the processors to itself

    def __init__(self, ours: Engine, theirs: Engine, row: Row) -> None:
        self.ours, self.theirs, self.row = ours, theirs, row
        self.is_warm = False

    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None = None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        with self.lock:
            ours, our_seconds = self._time(self.ours, names, feed, options)
            time.sleep(SPIN_SECONDS)
            try:
                theirs, their_seconds = self._time(self.theirs, names, feed, None)
            except (RuntimeError, StatusError):
                self.row.remark = "onnxruntime refused a call"
                return ours
            row, self.is_warm = self.row, True
            row.calls += 1
            row.ours += our_seconds
            row.theirs += their_seconds
            row.difference = max(row.difference, *differences(ours, theirs))
        return ours

    def _time(self, engine: Engine, *call: Any) -> tuple[list[Any], float]:
        """A call that is a session's first, or that compiles a variant, is made twice."""
        variants = engine._variants if isinstance(engine, CompiledEngine) else {}
        known, start = len(variants), time.perf_counter()
        results = engine.run(*call)
        if not self.is_warm or len(variants) != known:
            start = time.perf_counter()
            engine.run(*call)
        return results, time.perf_counter() - start


class Comparison:
    def __init__(self) -> None:
        self.rows: dict[object, Row] = {}

    def wrap(self, engine: Engine, source: ModelSource, options: SessionOptions) -> Engine:
        given = source.given
        title = "/".join(given.parts[-2:]) if isinstance(given, Path) else source.title
        row = self.rows.setdefault(hash(given), Row(title))
        if isinstance(engine, RealSession):
            row.remark = "Cairn refused it"
            return engine
        # Its workers would otherwise spin on through Cairn's next call.
        entries = options._entries | {"session.force_spinning_stop": "1"}
        quiet = replace(options, _entries=entries, optimized_model_filepath="")
        try:
            return ComparedEngine(engine, RealSession(source, quiet), row)
        except StatusError:
            row.remark = "onnxruntime refused it"
            return engine

    def print_table(self, stream: TextIO) -> None:
        if not self.rows:
            print("cairn: this process made no session, so nothing was compared", file=stream)
            return
        head = ["model", "calls", "onnxruntime ms", "cairn ms", "speed-up", "largest difference"]
        table = [head, *(row.cells() for row in self.rows.values())]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        print(file=stream)
        for title, *cells in table:
            print(title.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ", file=stream)
