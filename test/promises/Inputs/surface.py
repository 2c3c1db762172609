"""Lists what programs can depend on in a build: its names, its headers and its Python calls."""

import importlib
import inspect
import json
import re
from pathlib import Path

from machines import execute

HEADERS = "".join(
    f"#include <cairn/{name}.h>\n" for name in ("abi", "runtime", "compiler", "ir", "extend")
)

# Cairn allocates these and hands them out one at a time, or they carry their size.
GROWING = {
    *("cairn_run_context", "cairn_description", "cairn_memory_plan", "cairn_diagnostic"),
    *("cairn_option_info", "cairn_pass_info", "cairn_kernel"),
}


def flags(*command):
    return re.findall(r"^  (--?[\w-]+)", execute(*command, "--help"), re.M)


def names(build):
    """Lines such as "libcairn.so.0 cairn_run", "cairn run --input" and "pass tile size"."""
    for library in "libcairn.so.0", "libcairn_runtime.so.0":
        symbols = execute("nm", "-D", "--defined-only", "-j", f"{build}/lib/{library}")
        yield from (f"{library} {symbol}" for symbol in symbols.split())
    for command in re.findall(r"^  ([a-z]+)  ", execute("cairn", "--help"), re.M):
        yield from (f"cairn {command} {flag}" for flag in flags("cairn", command))
    yield from (f"cairn-opt {flag}" for flag in flags("cairn-opt"))
    for line in execute("cairn-opt", "--list-passes").splitlines():
        if not line.startswith(" "):
            name = line.split()[0]
            yield f"pass {name}"
        elif option := re.match(r" +([\w-]+)=", line):
            yield f"pass {name} {option[1]}"


def assertions(include):
    """C that compiles against later headers only if they keep these types, layouts and values."""
    Path("headers.c").write_text(HEADERS)
    compiler = "clang-19", f"-I{include}", "headers.c"
    tree = json.loads(execute(*compiler, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    macros = re.findall(r"#define (CAIRN_\w+) \d", execute(*compiler, "-E", "-dM"))
    types, numbers = [], [f"AT_LEAST({name}" for name in macros]
    for node in tree["inner"]:
        kind, name, inner = node["kind"], node.get("name", ""), node.get("inner", [])
        if kind == "EnumDecl":
            numbers += [f"EQUAL({item['name']}" for item in inner if "name" in item]
        elif not name.startswith("cairn_"):
            continue
        elif node.get("completeDefinition"):
            numbers.append(f"{'AT_LEAST' if name in GROWING else 'EQUAL'}(sizeof({name})")
            for field in (field for field in inner if field["kind"] == "FieldDecl"):
                member = field["name"]
                types.append(f"TYPE((({name} *)0)->{member}, {field['type']['qualType']})")
                numbers.append(f"EQUAL(offsetof({name}, {member})")
        elif kind != "RecordDecl":
            types.append(f"TYPE({name}, {node['type']['qualType']})")

    values = [number.partition("(")[2] for number in numbers]
    prints = "".join(f'printf("%ld ", (long){value});' for value in values)
    Path("headers.c").write_text(f"{HEADERS}#include <stdio.h>\nint main(void) {{ {prints} }}")
    execute(*compiler, "-o", "headers")
    printed = execute("./headers").split()
    execute("rm", "headers", "headers.c")
    lines = types + [f"{number}, {value})" for number, value in zip(numbers, printed, strict=True)]
    return HEADERS + "".join(f"{line};\n" for line in lines)


def parameters(function):
    """Each as "name", "name=default", "**options" or, if it has no position, "*name=default"."""
    listed = []
    for p in inspect.signature(function).parameters.values():
        mark = {p.KEYWORD_ONLY: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        listed.append(mark + p.name + ("" if p.default is p.empty else f"={p.default!r}"))
    return listed


def python_calls():
    """The package's public functions and methods, each with its parameters."""
    package, backend = map(importlib.import_module, ("cairn", "cairn.backend"))
    found = {f"cairn.{name}": getattr(package, name) for name in package.__all__}
    for name in "is_compatible", "prepare", "run_model", "run_node", "supports_device":
        found[f"cairn.backend.{name}"] = getattr(backend, name)
    for name in dir(package.Model):
        if not name.startswith("_"):
            found[f"cairn.Model.{name}"] = getattr(package.Model, name)
    found["cairn.backend.BackendRep.run"] = backend.BackendRep.run
    return {
        name: [] if is_error(item) or not callable(item) else parameters(item)
        for name, item in found.items()
    }


def is_error(item):
    return inspect.isclass(item) and issubclass(item, Exception)
