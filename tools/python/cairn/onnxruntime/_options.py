"""SessionOptions and RunOptions. Most of what they hold means nothing to compiled code."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from cairn._values import Array


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfo:
    """Cairn plans its memory, so there is no allocator to describe."""

    def __init__(self, *arguments: object) -> None:
        pass


class OrtArenaCfg(OrtMemoryInfo):
    pass


def ignore(*arguments: object, **keywords: object) -> None:
    """Stands for a call that has nothing to do here."""


@dataclass(eq=False, kw_only=True)
class Options:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"{type(self).__name__} does not have configuration with key: {key}")
        return self._entries[key]


@dataclass(eq=False, kw_only=True)
class SessionOptions(Options):
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    # Each method that was called, with its arguments, for the real package to repeat.
    _calls: list[tuple[str, tuple[Any, ...]]] = field(default_factory=list, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._calls.append(("add_free_dimension_override_by_name", (name, size)))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._calls.append(("add_free_dimension_override_by_denotation", (denotation, size)))

    def register_custom_ops_library(self, path: str) -> None:
        self._calls.append(("register_custom_ops_library", (path,)))

    def add_initializer(self, name: str, value: object) -> None:
        self._calls.append(("add_initializer", (name, value)))

    def add_external_initializers(self, names: list[str], values: list[object]) -> None:
        self._calls.append(("add_external_initializers", (names, values)))

    def add_external_initializers_from_files_in_memory(self, *arguments: object) -> None:
        self._calls.append(("add_external_initializers_from_files_in_memory", arguments))

    def has_providers(self) -> bool:
        return False

    add_provider = add_provider_for_devices = set_load_cancellation_flag = ignore
    set_provider_selection_policy = set_provider_selection_policy_delegate = ignore

    def _overrides(self, by: str) -> dict[str, int]:
        method = f"add_free_dimension_override_by_{by}"
        return {given[0]: given[1] for name, given in self._calls if name == method}


@dataclass(eq=False, kw_only=True)
class RunOptions(Options):
    only_execute_path_to_fetches: bool = False
    _flag: Array = field(default_factory=lambda: np.zeros(1, np.int32), repr=False)

    @property
    def terminate(self) -> bool:
        return bool(self._flag[0] & 1)

    @terminate.setter
    def terminate(self, is_wanted: bool) -> None:
        self._flag[0] = bool(is_wanted)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)
