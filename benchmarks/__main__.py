"""python -m benchmarks [PART...] [--chart FILE] prints Markdown tables."""

import argparse
import os
import platform
import tempfile
from contextlib import AsyncExitStack
from importlib import import_module
from pathlib import Path

import uvloop

from benchmarks import chart
from natsbus import settings
from natsbus.hub.binary import find_server, version_of
from tests.support.machine import Machine

PARTS = [
    "versus",
    "slow_sync",
    "network",
    "operations",
    "asks",
    "people",
    "offers",
    "files",
    "erasing",
    "restoring",
    "history",
    "tasks",
    "packets",
    "console",
    "hosted",
]


async def run(part, folder):
    async with AsyncExitStack() as stack:

        def machines(name, kind=Machine, **options):
            made = kind(folder / part.replace(":", "-") / name, **options)
            stack.push_async_callback(made.close)
            return made

        module, *sections = part.split(":")  # such as versus:wakes
        await import_module(f"benchmarks.{module}").run(machines, *sections)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; or hosts alone")
    parser.add_argument("--chart", type=Path, help="write the ratios to the peer here, as SVG")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        server = ".".join(map(str, version_of(find_server(settings.load(scratch)))))
        print(
            f"{os.cpu_count()} cores, {platform.system()},",
            f"Python {platform.python_version()}, NATS {server}",
        )
        for part in given.parts or PARTS:
            uvloop.run(run(part, Path(scratch)))
    if given.chart:
        given.chart.write_text(chart.svg())


if __name__ == "__main__":
    main()
