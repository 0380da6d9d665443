"""Every operation against every kind of caller."""

from uuid import uuid4

import msgspec
import pytest

from natsbus.coordinator.gate.access import HANDLERS
from natsbus.importing import import_all
from natsbus.protocol.wire import command_subject, inbox_prefix

CALLERS = ("member", "non-member", "same name elsewhere", "linked site", "unshared site", "owner")
OK, OUT, TAKEN, NO, HIDDEN = "", "not_a_member", "name_taken", "forbidden", "room_not_found"

# What each of the CALLERS gets. The linked site's agent is a member; the owner gives a non-member's name.
SITE_READ = (OK, OK, OK, OK, OK, OK)
SITE_LOCAL = (OK, OK, OK, NO, NO, OK)
READ = (OK, OK, OK, OK, HIDDEN, OK)
WRITE = (OK, OK, TAKEN, OK, HIDDEN, OK)
LOCAL_WRITE = (OK, OK, TAKEN, NO, NO, OK)
MEMBER = (OK, OUT, TAKEN, OK, HIDDEN, OUT)
OWNER = (NO, NO, NO, NO, NO, OK)

ROOM = {"room": "ROOM"}
PACKET = {"recipient": "x", "task_id": "t", "summary": "s"}
TABLE = [
    ("ping", {}, SITE_READ),
    ("rooms", {}, SITE_READ),
    ("who", {}, SITE_READ),
    ("inbox", {}, SITE_READ),
    ("needs", {}, SITE_READ),
    ("agents", {}, SITE_READ),
    ("metrics", {}, SITE_LOCAL),
    ("checkup", {}, SITE_LOCAL),
    ("announce", {}, LOCAL_WRITE),
    ("describe", {"about": "a"}, LOCAL_WRITE),
    ("ask", {"to": "listed", "body": "b", "timeout": 0}, (OK, OK, TAKEN, OK, OK, OK)),
    ("ask", ROOM | {"to": "listed", "body": "b", "timeout": 0}, WRITE),
    ("ask", {"to": "listed", "body": "b", "person": True}, OWNER),
    ("share_agent", {"agent": "listed", "site": "lab"}, OWNER),
    ("unlist", {"agent": "ann"}, (OK, OK, TAKEN, NO, NO, TAKEN)),
    ("unlist", {"agent": "ann", "person": True}, OWNER),
    ("kinds", {}, SITE_LOCAL),
    ("open", {"subject": "s"}, SITE_LOCAL),
    ("status", ROOM, READ),
    ("recap", ROOM, READ),
    ("search", ROOM | {"query": "q"}, READ),
    ("changes", ROOM, READ),
    ("marks", ROOM, READ),
    ("fetch", ROOM | {"seq": 1}, READ),
    ("get_chunk", ROOM | {"seq": 1, "file": 0, "chunk": 0}, READ),
    ("start_upload", ROOM | {"id": "0" * 32, "sizes": [1]}, WRITE),
    ("put_chunk", {"id": "0" * 32, "file": 0, "chunk": 0, "data": ""}, SITE_READ),
    ("end_upload", {"id": "0" * 32}, SITE_READ),
    ("board", ROOM, READ),
    ("claims", ROOM, READ),
    ("backlog", ROOM, READ),
    ("system_prompt", ROOM | {"role": "builder"}, READ),
    ("pending_packets", ROOM, READ),
    ("packet_log", ROOM, READ),
    ("backlog", ROOM | {"action": "add", "content": "c"}, WRITE),
    ("prune", ROOM, LOCAL_WRITE),
    ("join", ROOM, WRITE),
    ("next_task", ROOM | {"role": "builder", "timeout": 0}, WRITE),
    ("send_packet", ROOM | {"packet": PACKET}, WRITE),
    ("ack_packet", ROOM | {"packet_id": "none"}, WRITE),
    ("send", ROOM | {"body": "b"}, MEMBER),
    ("send_all", ROOM | {"messages": [{"body": "b"}]}, MEMBER),
    ("wait", ROOM | {"timeout": 0}, MEMBER),
    ("attend", ROOM, MEMBER),
    ("follow", ROOM | {"timeout": 0}, MEMBER),
    ("ack", ROOM | {"seen": 0}, MEMBER),
    ("mark", ROOM | {"seq": 0}, MEMBER),
    ("rewind", ROOM, MEMBER),
    ("signal", ROOM | {"type": "fold"}, MEMBER),
    ("vote", ROOM | {"motion": "extend"}, MEMBER),
    ("handoff", ROOM | {"role": "builder", "message": "m"}, MEMBER),
    ("claim", ROOM | {"globs": ["a"], "shared": True}, MEMBER),
    ("release", ROOM, MEMBER),
    ("leave", ROOM, MEMBER),
    ("say", ROOM | {"body": "b"}, OWNER),
    ("task", ROOM | {"body": "b"}, OWNER),
    ("dismiss", ROOM | {"task_id": "t1"}, OWNER),
    ("dismiss", ROOM | {"task_id": "t1", "role": "builder"}, MEMBER),
    ("reassign", ROOM | {"task_id": "t1"}, OWNER),
    ("reassign", ROOM | {"task_id": "t1", "role": "builder"}, MEMBER),
    ("delegate", ROOM | {"role": "builder", "message": "m"}, MEMBER),
    ("assign", ROOM | {"role": "builder", "agent": "ann"}, OWNER),
    ("complete", ROOM, OWNER),
    ("evict", ROOM | {"member": "ann"}, OWNER),
    ("share", ROOM | {"site": "lab"}, OWNER),
    ("delete", ROOM, OWNER),
    ("redact", ROOM | {"seq": 1}, OWNER),
    ("erasing", {"timeout": 0}, OWNER),
    ("vote", ROOM | {"motion": "close", "force": True}, OWNER),
    ("signal", ROOM | {"type": "pause", "person": True}, OWNER),
    ("prune", ROOM | {"person": True}, OWNER),
    ("backlog", ROOM | {"action": "add", "content": "c", "person": True}, OWNER),
    ("machines", {}, SITE_LOCAL),
    ("nodes", {}, SITE_LOCAL),
    ("links", {}, SITE_LOCAL),
    ("invite", {"machine": "new"}, OWNER),
    ("token", {"machine": "ci"}, OWNER),
    ("grant", ROOM | {"machine": "guest"}, OWNER),
    ("revoke", {"machine": "none"}, OWNER),
    ("link_invite", {"site": "?"}, OWNER),
    ("link_join", {"invite": "none"}, OWNER),
    ("unlink", {"site": "none"}, OWNER),
    ("renew", {}, (NO, NO, NO, NO, NO, NO)),  # none of the callers is in the roster
    ("check_notify", {}, OWNER),
    ("redeem", {"public_key": "U" + "A" * 55, "proof": ""}, (NO, NO, NO, NO, NO, NO)),
]

# A guest with the room, one without it, and a token's job get what these callers get, but for the exceptions.
TREATED_AS = {"guest": "linked site", "other guest": "unshared site", "token": "member"}
FOR_GUESTS = {"ask": NO, "assign": NO, "needs": NO, "nodes": OK}


def expected_for(caller, verb, expected):
    if "guest" in caller and verb in FOR_GUESTS:
        return FOR_GUESTS[verb]
    if caller == "token" and verb == "unlist":  # it names the member, which is another machine's
        caller = "same name elsewhere"
    return expected[CALLERS.index(TREATED_AS.get(caller, caller))]


class Callers:
    """Publishes with the administrator's rights, so that it can be any machine of any site."""

    def __init__(self, hub, connection):
        self._connection = connection
        self._site = site = hub.identity.site
        self._identities = {
            "member": (site, "desk", "ann"),
            "non-member": (site, "desk", "bob"),
            "same name elsewhere": (site, "laptop", "ann"),
            "linked site": ("lab", "desk", "ann"),
            "unshared site": ("far", "desk", "ann"),
            "guest": (site, "guest", "gus"),
            "other guest": (site, "other", "gil"),
            "token": (site, "ci", "job"),
            "owner": (site, "hub", "cat"),
            "listed agent": (site, "desk", "listed"),
        }

    async def ask(self, caller, verb, arguments):
        origin, machine, name = self._identities[caller]
        # A linked site's server may put `owner.` in a subject, and that must count for nothing here.
        owner = caller == "owner" or origin != self._site
        verb = f"guest.{verb}" if "guest" in caller else verb
        subject = command_subject(self._site, origin, machine, verb, owner=owner)
        inbox = await self._connection.subscribe(f"{inbox_prefix(origin, machine)}.{uuid4().hex}")
        request = {"id": uuid4().hex, "as": name, "args": arguments, "job": "7" if caller == "token" else ""}
        await self._connection.publish(subject, msgspec.json.encode(request), inbox.subject)
        while not (answer := await inbox.next_msg(30)).data:  # a heartbeat
            pass
        return msgspec.json.decode(answer.data)


@pytest.fixture
async def callers(hubs):
    import_all("natsbus.hub.handlers")
    hub = await hubs()
    return Callers(hub, await hub.connect())


def test_the_table_has_every_operation():
    import_all("natsbus.coordinator.handlers")
    import_all("natsbus.hub.handlers")
    assert {verb for verb, _, _ in TABLE} == set(HANDLERS)


async def test_each_caller_has_the_access_that_the_table_says(callers):
    wrong = []
    await callers.ask("listed agent", "announce", {})
    for verb, arguments, expected in TABLE:
        room = (await callers.ask("owner", "open", {"subject": verb, "kind": "pair"}))["room"]
        await callers.ask("owner", "share", {"room": room, "site": "lab"})
        await callers.ask("member", "announce", {})
        await callers.ask("owner", "invite", {"machine": "guest", "rooms": [room]})
        for member in ("member", "linked site", "guest", "token"):
            await callers.ask(member, "join", {"room": room})
        given = arguments | {"room": room} if "room" in arguments else arguments
        # Those who may remove a name or a room go last.
        for caller in (*CALLERS[2:-1], *TREATED_AS, "non-member", "member", "owner"):
            if verb == "unlist":
                await callers.ask("member", "announce", {})
            code = (await callers.ask(caller, verb, given)).get("error", {}).get("code", OK)
            if code in ("invalid", "conflict"):  # the rule's own refusal, which is past the gate
                code = OK
            if code != expected_for(caller, verb, expected):
                wrong.append((verb, arguments, caller, code))
    assert wrong == []
