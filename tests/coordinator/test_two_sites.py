"""To anyone who is not in it, a site with a conversation is the same as a site without."""

import asyncio
import json
import re

from tests.coordinator.test_access import STRANGERS, TABLE, Callers

QUOTA = 50_000
REPOSITORY = {"name": "shop", "first_commit": "1", "checkout": "mine"}
# Calls that name no room, or an open one, and that would show a hidden room if anything did.
PROBES = [
    ("rooms", {"all": True}),
    ("rooms", {"text": "ann"}),
    ("rooms", {"ended_before": "2100-01-01T00:00:00Z"}),
    ("search", {"query": "merger", "details": True}),
    ("search", {"query": "merger", "limit": 2}),
    ("search", {"query": "plans.bin"}),
    ("search", {"query": "merger", "sender": "ann"}),
    ("status", {"room": "ann-listed"}),
    ("claims", {"repository": REPOSITORY}),
    ("join", {"room": "OPEN"}),
    ("claim", {"room": "OPEN", "globs": ["src/**"], "shared": True, "repository": REPOSITORY}),
    ("start_upload", {"to": "olga/listed", "id": "1" * 32, "sizes": [QUOTA - 1000]}),
    ("end_upload", {"id": "1" * 32}),
    ("start_upload", {"to": "olga/listed", "id": "2" * 32, "sizes": [QUOTA + 1]}),
    ("ask", {"to": "olga/listed", "body": "And you?", "timeout": 0}),
    ("ask", {"to": "olga/listed", "body": "And you?", "person": True}),
    ("inbox", {"all": True}),
]
# What differs between any two sites: times, ports, and what is drawn at random.
INCIDENTAL = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:.]+Z|-\d{8}-\d{4}(-\d+)?|\.[01]:\d+|_seconds\"?:? [\d.e-]+"
    r'|"(reclaim_token|invite|token|log|packet_id|expires_in)": ("[^"]*"|\d+)'
)


async def converse(callers):
    """The first person's agents talk, with a file, a claim and a question. Gives the conversation."""
    ann, file = callers.desk.bus("ann"), callers.desk.cwd / "plans.bin"
    file.write_bytes(b"\0" * (QUOTA - 5000))
    ended = (await ann.ask("listed", "merger", timeout=0)).room
    await callers.ask("owner", "vote", {"room": ended, "motion": "close", "force": True})
    room = (await ann.ask("listed", "The merger is on. merger merger", files=[file], timeout=0)).room
    await ann.signal(room, "waiting_user", severity="high", text="Announce the merger?")
    return room


async def test_two_sites_that_differ_only_in_a_conversation_give_others_the_same_results(
    hubs, machines, monkeypatch
):
    monkeypatch.setattr("natsbus.coordinator.directory.GRACE", 3600)  # so that no agent goes offline midway
    sites = []
    for name in ("with", "without"):
        hub = await hubs(f"{name}/hub", site="home", person="olga", file_quota=QUOTA)
        callers = await Callers.on(hub, machines)
        room = (await callers.ask("owner", "open", {"subject": "news", "kind": "topic"}))["room"]
        for body in ("No merger.", "What merger?"):
            await callers.ask("owner", "say", {"room": room, "body": body})
        await callers.desk.bus().ping()  # so that it is connected on both
        sites.append(callers)
    hidden = await converse(sites[0])
    for callers in sites:  # on the other site it is refused, since there is no such room
        claim = {"room": hidden, "globs": ["src/**"], "repository": REPOSITORY}
        assert ("error" in await callers.ask("member", "claim", claim)) == (callers is sites[1])

    async def results(callers):
        found = []
        calls = [(verb, arguments) for verb, arguments, _ in TABLE if verb != "delete"]
        for caller in STRANGERS:
            for verb, arguments in (*PROBES, *calls):
                if reference := {"ROOM": hidden, "OPEN": room}.get(arguments.get("room")):
                    arguments = arguments | {"room": reference}
                result = json.dumps(await callers.ask(caller, verb, arguments))
                found.append((caller, verb, arguments, INCIDENTAL.sub("", result)))
        return found

    ours, theirs = await asyncio.gather(*map(results, sites))
    for (*call, one), (*_, other) in zip(ours, theirs, strict=True):
        assert one == other, call
    assert sum("What merger?" in result for *_, result in ours) >= 4  # so they did search
