"""A send and a wake beside the peer's, on a disk that takes 2 ms to sync for both."""

import random
import statistics

from benchmarks.contenders import Natsbus, Peer
from benchmarks.measure import print_table, text, timed
from benchmarks.versus import in_turns, wake
from tests.support.slow_disk import slow_server, slow_syncs

DELAY = 2  # milliseconds


async def run(machines):
    ours, peer = Natsbus(machines("ours")), Peer(machines("peer"))
    ours.machine.env["NATSBUS_SERVER_BIN"] = slow_server(ours.machine.cwd, DELAY)
    peer.machine.prefix = slow_syncs(DELAY)

    def sends(side, pair):
        async def run():
            return [await timed(side.send(pair[0], body)) for body in [text() for _ in range(100)]]

        return run

    def wakes(side, pair):
        async def run():
            return [(await wake(side, *pair, random.uniform(0.02, 2)))[0]]

        return run

    rows = []
    for name, job, rounds in (("One send", sends, 10), ("Wake", wakes, 25)):
        jobs = [job(side, await side.agents(name, 2)) for side in (ours, peer)]
        own, theirs = map(statistics.median, await in_turns(rounds, *jobs))
        rows.append([f"{name}, p50 (ms)", own, theirs, f"{theirs / own:.1f}×"])
    print_table(f"Beside the peer, with a sync of {DELAY} ms", ["Measure", "natsbus", "Peer", "Ratio"], rows)
