"""A program that installs one conda package: conda.py CHANNEL PACKAGE PREFIX DOWNLOADS."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(channel: str, package: str, prefix: str, downloads: str) -> None:
    records = await rattler.solve(
        [channel],
        [package],
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
    )


if __name__ == "__main__":
    # os._exit, because rattler's threads may still be running while Python shuts down.
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
