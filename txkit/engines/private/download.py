"""Run as a program: `download CHANNEL PREFIX DOWNLOADS` puts PostgreSQL into PREFIX."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def download(channel: str, prefix: Path, downloads: Path) -> None:
    packages = await rattler.solve(
        [channel],
        ["postgresql=18"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(download(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # rattler's threads are not ours to wait for
