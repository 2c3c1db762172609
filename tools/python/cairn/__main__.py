"""The `cairn` command, which is the native program in this package."""

import os
import sys

from cairn._native import PREFIX, Error, compiler


def main() -> None:
    try:
        compiler()  # a missing system package is named here, and not by the dynamic linker
    except Error as error:
        sys.exit(f"error: {error}")
    os.execv(PREFIX / "bin" / "cairn", ["cairn", *sys.argv[1:]])


if __name__ == "__main__":
    main()
