"""The `cairn` command, which is the native program in this package."""

import os
import sys

from cairn._native import PREFIX


def main() -> None:
    os.execv(PREFIX / "bin" / "cairn", ["cairn", *sys.argv[1:]])


if __name__ == "__main__":
    main()
