"""Runs a Python program in which `import onnxruntime` gives Cairn's stand-in."""

import argparse
import atexit
import os
import runpy
import sys
from pathlib import Path

from cairn.onnxruntime import _install, _session, install


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m cairn.onnxruntime",
        usage="%(prog)s [--compare] [--strict] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
    )
    parser.add_argument(
        "--compare",
        action="store_true",
        help="also make each call on onnxruntime, and end with both times and the differences",
    )
    parser.add_argument(
        "--strict",
        action="store_true",
        help="make it an error, where a model that Cairn refuses would run on onnxruntime",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.words:
        parser.error("name a script, or a module after -m")
    if not arguments.is_module and not Path(arguments.words[0]).exists():
        parser.error(f"there is no script '{arguments.words[0]}'")
    if arguments.compare and not _install.find_real():
        parser.error("--compare needs the real package: pip install onnxruntime")
    return arguments


def start_comparing() -> None:
    from cairn.onnxruntime._comparison import Comparison

    comparison = Comparison()
    _session.wrappers.append(comparison.wrap)
    atexit.register(comparison.print_table, sys.stderr)
    atexit.register(sys.stdout.flush)


def main() -> None:
    arguments = parse_arguments()
    sys.argv[:] = arguments.words
    if not arguments.is_module and not sys.flags.safe_path:
        sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    if arguments.strict:
        os.environ["CAIRN_STRICT"] = "1"
    install()
    if arguments.compare:
        start_comparing()
    if arguments.is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
