"""Installs packages of conda-forge into a folder, as Debian has no program that does.

tools/conda_install.py FOLDER SPECIFICATION...
"""

import asyncio
import os
import sys

import rattler


async def install(folder: str, specifications: list[str]) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specifications, virtual_packages=system)
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # its threads may crash an interpreter that shuts down
