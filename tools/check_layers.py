"""Checks that each #include in the given files, named from the root, follows the layers.

tools -> include/cairn
driver -> {frontends, passes, target} -> dialect -> ir -> support
"""

import posixpath
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PUBLIC = "include/cairn"
ABI = f"{PUBLIC}/abi.h"
RUNTIME = f"{PUBLIC}/runtime.h"
LLVM = "llvm-c"
PROTO = "onnx.pb-c.h"
CORE = ["lib/dialect", "lib/ir", "lib/support"]
PASS = [*CORE, "passes/passes.h", "passes/analysis"]

# What each folder may include beside itself. The longest folder that holds a file decides.
ALLOWED = {
    PUBLIC: [],
    "lib/support": [],
    "lib/ir": ["lib/support"],
    "lib/dialect": [*CORE, f"{PUBLIC}/extend.h"],
    "lib/runtime": [ABI, RUNTIME],
    "lib/target": [*CORE, "lib/runtime", ABI, RUNTIME],
    "lib/target/c": [*CORE, "lib/target", "lib/runtime", ABI],
    "lib/target/llvm": [*CORE, "lib/target", "lib/runtime", ABI, RUNTIME, LLVM],
    "passes": CORE,
    "passes/analysis": CORE,
    "passes/common": PASS,
    "passes/external": PASS,
    "passes/graph": PASS,
    "passes/schedule": PASS,
    "passes/lower": [*PASS, "passes/schedule"],
    "passes/loop": PASS,
    "passes/memory": [*PASS, ABI, "lib/runtime/plan.h"],
    "passes/legalize": [*PASS, ABI],
    "frontends": [*CORE, ABI, PROTO],
    "lib/driver": [*CORE, "frontends", "passes", "lib/target", "lib/runtime", PUBLIC],
    "tools/common": [PUBLIC],
    "tools/cairn": [PUBLIC, PROTO, "tools/common"],
    "tools/cairn-opt": [PUBLIC, "tools/common"],
    "tools/python": [PUBLIC],
    "docs/examples": [PUBLIC],
    "test": ["lib", "passes", "frontends", "tools", PUBLIC, PROTO],
}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def is_within(path: str, place: str) -> bool:
    return path == place or path.startswith(f"{place}/")


def resolve(source: str, header: str) -> str | None:
    """The header's path from the root, LLVM or PROTO; None for one that any layer may use."""
    if header.startswith(f"{LLVM}/"):
        return LLVM
    if header.endswith(PROTO):
        return PROTO
    for folder in (posixpath.dirname(source), ".", "lib", "include"):
        path = posixpath.normpath(posixpath.join(folder, header))
        if Path(path).is_file():
            return path
    return None


def violations(source: str) -> Iterator[str]:
    layers = [layer for layer in ALLOWED if is_within(source, layer)]
    if not layers:
        yield f"{source}: error: this file is in no layer; add its folder to tools/check_layers.py"
        return
    layer = max(layers, key=len)
    for number, line in enumerate(Path(source).read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        target = resolve(source, match[1]) if match else None
        if target and not any(is_within(target, place) for place in (layer, *ALLOWED[layer])):
            yield f"{source}:{number}: error: {layer} may not include {target}"


def main() -> int:
    found = [violation for source in sys.argv[1:] for violation in violations(source)]
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
