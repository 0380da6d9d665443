"""`make faults`: every topology at once, sharing the faults and the messages between them."""

import argparse
import asyncio
import math
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import pytest

from natsbus.rules.events import CapExtended, StateChanged
from tests.faults.evidence import events_of
from tests.faults.run import run
from tests.faults.topologies import TOPOLOGIES
from tests.support.slow_disk import slow_server


def summary(name, report):
    outcomes = Counter(command.outcome for command in report.history.commands.values())
    events = [event for records in report.evidence.logs.values() for event in events_of(records)]
    ballots = sum(isinstance(event, CapExtended | StateChanged) for event in events)
    noted = report.history.confidences
    lines = [
        f"{name}: {len(report.broken)} broken promises",
        f"  {report.faults.total()} faults: {_listed(report.faults)}",
        f"  commands: {_listed(outcomes)}",
        f"  confirmed: {_listed(report.history.confirmed)}; {ballots} ballots passed",
        f"  {len(report.history.erasures):,} erasures; {_listed(report.history.operations)}",
        f"  {len(noted.confirmed):,} private asks, {len(noted.allowed):,} of a colleague's allowed",
        f"  slowest recovery after a fault was healed: {report.slowest_recovery:.1f} s",
    ]
    return "\n".join(
        lines + [f"  BROKEN {promise}: {detail[:400]}" for promise, detail in report.broken[:20]]
    )


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


async def main(options, folder):
    async def one(name):
        def say(line):
            print(time.strftime("%T"), name, line, flush=True)

        faults, messages = (math.ceil(n / len(options.topology)) for n in (options.faults, options.messages))
        report = await run(
            TOPOLOGIES[name],
            folder / name,
            seed=options.seed,
            faults=faults,
            messages=messages,
            only=options.only,
            say=say,
        )
        return summary(name, report), not report.broken

    results = await asyncio.gather(*map(one, options.topology), return_exceptions=True)
    for name, result in zip(options.topology, results, strict=True):
        if isinstance(result, BaseException):
            traceback.print_exception(result)
        print(f"{name}: did not finish: {result!r}" if isinstance(result, BaseException) else result[0])
    return all(isinstance(result, tuple) and result[1] for result in results)


parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
parser.add_argument("--faults", type=int, default=500)
parser.add_argument("--messages", type=int, default=100_000)
parser.add_argument("--topology", nargs="+", choices=TOPOLOGIES, default=list(TOPOLOGIES))
parser.add_argument("--only", nargs="+", default=(), metavar="FAULT", help='such as backup "kill server"')
parser.add_argument("--sync-ms", type=float, default=0, metavar="N", help="delay each of the servers' syncs")
options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="natsbus-faults-"))
if options.sync_ms:
    try:
        os.environ["NATSBUS_SERVER_BIN"] = slow_server(folder, options.sync_ms)
    except pytest.skip.Exception as obstacle:
        sys.exit(f"--sync-ms: {obstacle}")
print(f"seed {options.seed}, in {folder}", flush=True)
if not asyncio.run(main(options, folder)):
    sys.exit(f"The journals and the logs are kept in {folder}.")
shutil.rmtree(folder)
