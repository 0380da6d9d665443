"""Every operation against every kind of caller."""

from itertools import chain, count
from uuid import uuid4

import msgspec
import pytest

from natsbus.coordinator.gate.access import HANDLERS
from natsbus.importing import import_all
from natsbus.protocol.wire import command_subject, inbox_prefix

CALLERS = ("member", "non-member", "same name elsewhere", "linked site", "unshared site", "owner")
OTHER_PEOPLE = ("colleague", "colleague's machine", "other owner")
OK, OUT, TAKEN, NO, HIDDEN = "", "not_a_member", "name_taken", "forbidden", "room_not_found"
THEIRS = "forbidden, since the room or the thing in it is another person's"

# What each of the CALLERS gets, and then each of the OTHER_PEOPLE. The linked site's agent is a member. The
# owners and the colleague give a non-member's name, and the colleague's machine runs only agents.
SITE_READ = (OK, OK, OK, OK, OK, OK), (OK, OK, OK)
SITE_LOCAL = (OK, OK, OK, NO, NO, OK), (OK, OK, OK)
READ = (OK, OK, OK, OK, HIDDEN, OK), (OK, OK, OK)
WRITE = (OK, OK, TAKEN, OK, HIDDEN, OK), (OK, OK, OK)
LOCAL_WRITE = (OK, OK, TAKEN, NO, NO, OK), (OK, OK, OK)
MEMBER = (OK, OUT, TAKEN, OK, HIDDEN, OUT), (OUT, OUT, OUT)
PERSON = (NO, NO, NO, NO, NO, OK), (OK, NO, OK)
OWN = (NO, NO, NO, NO, NO, OK), (THEIRS, NO, OK)
OWNER = (NO, NO, NO, NO, NO, OK), (NO, NO, OK)
NOBODY = (NO, NO, NO, NO, NO, NO), (NO, NO, NO)

ROOM = {"room": "ROOM"}
PACKET = {"recipient": "x", "task_id": "t", "summary": "s"}
TABLE = [
    ("ping", {}, SITE_READ),
    ("rooms", {}, SITE_READ),
    ("who", {}, SITE_READ),
    ("inbox", {}, SITE_READ),
    ("needs", {}, SITE_READ),
    ("needs", {"all": True}, SITE_READ),
    ("search", {"query": "q"}, SITE_READ),
    ("changes", {}, SITE_READ),
    ("agents", {}, SITE_READ),
    ("metrics", {}, SITE_LOCAL),
    ("checkup", {}, SITE_LOCAL),
    ("announce", {}, LOCAL_WRITE),
    ("describe", {"about": "a"}, LOCAL_WRITE),
    ("ask", {"to": "listed", "body": "b", "timeout": 0}, ((OK, OK, TAKEN, OK, OK, OK), (OK, OK, OK))),
    ("ask", ROOM | {"to": "listed", "body": "b", "timeout": 0}, WRITE),
    ("ask", {"to": "listed", "body": "b", "person": True}, PERSON),
    ("resolve", {"to": "listed"}, SITE_READ),
    ("resolve", ROOM | {"to": "listed"}, READ),
    ("restart_counts", {}, SITE_READ),
    ("share_agent", {"agent": "listed", "site": "lab"}, (OWN[0], (THEIRS, NO, THEIRS))),
    ("share_agent", {"agent": "listed", "site": "far", "stop": True}, OWN),
    ("unlist", {"agent": "ann"}, ((OK, OK, TAKEN, NO, NO, TAKEN), (TAKEN, TAKEN, TAKEN))),
    ("unlist", {"agent": "ann", "person": True}, OWN),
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
    ("await_work", ROOM, MEMBER),
    ("take_task", ROOM, MEMBER),
    ("report_run", ROOM | {"run": {"status": "stopped"}, "key": "k", "seq": 1, "is_task": True}, MEMBER),
    ("pause_runner", {"id": "p", "cause": "budget", "count": 1}, SITE_LOCAL),
    ("resume", {"agent": "ann"}, SITE_LOCAL),
    ("runs", {}, SITE_LOCAL),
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
    ("say", ROOM | {"body": "b"}, PERSON),
    ("task", ROOM | {"body": "b"}, PERSON),
    ("dismiss", ROOM | {"task_id": "t1"}, OWN),
    ("dismiss", ROOM | {"task_id": "t9", "role": "builder"}, MEMBER),
    ("reassign", ROOM | {"task_id": "t1"}, OWN),
    ("reassign", ROOM | {"task_id": "t9", "role": "builder"}, MEMBER),
    ("delegate", ROOM | {"role": "builder", "message": "m"}, MEMBER),
    ("assign", ROOM | {"role": "builder", "agent": "ann"}, PERSON),
    ("complete", ROOM, OWN),
    ("evict", ROOM | {"member": "ann"}, OWN),
    ("share", ROOM | {"site": "lab"}, OWNER),
    ("delete", ROOM, OWNER),
    ("redact", ROOM | {"seq": 1}, OWN),
    ("delete_unread", {"ended_before": "2020-01-01T00:00:00Z"}, OWNER),
    ("erasing", {"timeout": 0}, PERSON),
    ("vote", ROOM | {"motion": "close", "force": True}, OWN),
    ("signal", ROOM | {"type": "pause", "person": True}, OWN),
    ("prune", ROOM | {"person": True}, PERSON),
    ("backlog", ROOM | {"action": "add", "content": "c", "person": True}, PERSON),
    ("machines", {}, SITE_LOCAL),
    ("machines", {"machine": "none", "person": "bob"}, OWNER),
    ("allow", {}, PERSON),
    ("allow", ROOM | {"seq": 1, "once": True}, PERSON),
    ("nodes", {}, SITE_LOCAL),
    ("links", {}, SITE_LOCAL),
    ("invite", {"machine": "hub"}, PERSON),
    ("token", {"machine": "ci"}, PERSON),
    ("grant", ROOM | {"machine": "guest"}, OWN),
    ("revoke", {"machine": "none"}, PERSON),
    ("revoke", {"person": "none"}, OWNER),
    ("invite", {"machine": "new", "owner": True}, OWNER),
    ("link_invite", {"site": "?"}, OWNER),
    ("link_join", {"invite": "none"}, OWNER),
    ("unlink", {"site": "none"}, OWNER),
    ("renew", {}, NOBODY),  # none of the callers was invited
    ("check_notify", {}, OWNER),
    ("redeem", {"public_key": "U" + "A" * 55, "proof": ""}, NOBODY),
]

# These get what others get, but for the exceptions. One guest has the room, and "token" has all rooms.
TREATED_AS = {
    "guest": "linked site",
    "other guest": "unshared site",
    "token": "member",
    "default token": "colleague's machine",
}
FOR_GUESTS = {"ask": NO, "assign": NO, "needs": NO, "resolve": NO, "restart_counts": NO, "nodes": OK}
# Those who have no part in a conversation of the first person's agents.
STRANGERS = ("colleague", "colleague's machine", "default token", "token", "other owner")


def expected_for(caller, verb, expected, *, is_hidden=False):
    """`is_hidden` says that the call names a room which the caller may not see. Its rights come first."""
    if "guest" in caller and verb in FOR_GUESTS:
        return FOR_GUESTS[verb]
    if caller == "token" and verb == "unlist":  # it names the member, which is another machine's
        caller = "same name elsewhere"
    by_caller = dict(zip((*CALLERS, *OTHER_PEOPLE), chain(*expected), strict=True))
    code = by_caller[TREATED_AS.get(caller, caller)]
    if is_hidden and code != NO and verb != "delete":  # which an owner may do unread
        return HIDDEN
    return NO if code == THEIRS else code


class Callers:
    """Publishes with the administrator's rights, so that it can be any machine of any site."""

    def __init__(self, hub, connection):
        self._connection = connection
        self._site = site = hub.identity.site
        self._ids = count()
        self._identities = {
            "member": (site, "desk", "ann"),
            "non-member": (site, "desk", "bob"),
            "same name elsewhere": (site, "laptop", "ann"),
            "linked site": ("lab", "desk", "ann"),
            "unshared site": ("far", "desk", "ann"),
            "guest": (site, "guest", "gus"),
            "other guest": (site, "other", "gil"),
            "token": (site, "ci", "job"),
            "default token": (site, "build", "step"),
            "owner": (site, "hub", "cat"),
            "listed agent": (site, "desk", "listed"),
            "colleague": (site, "bea-desk", "bee"),
            "colleague's machine": (site, "bea-server", "boo"),
            "other owner": (site, "cy-desk", "cub"),
        }

    @classmethod
    async def on(cls, hub, machines):
        """Enrol them. Both tokens are the first person's."""
        import_all("natsbus.hub.handlers")
        callers = cls(hub, await hub.connect())
        callers.desk = hub.admit(machines(f"{hub.identity.port}/desk"))
        for name, rights in {
            "laptop": {},
            "bea-desk": {"person": "bea"},
            "bea-server": {"person": "bea", "agents_only": True},
            "cy-desk": {"person": "cy", "owner": True},
        }.items():
            hub.admit(machines(f"{hub.identity.port}/{name}"), **rights)
        await callers.ask("owner", "token", {"machine": "ci", "all_rooms": True})
        await callers.ask("owner", "token", {"machine": "build"})
        await callers.ask("listed agent", "announce", {})
        await callers.ask("owner", "share_agent", {"agent": "listed", "site": "lab"})
        return callers

    async def ask(self, caller, verb, arguments):
        origin, machine, name = self._identities[caller]
        # A linked site's server may put `owner.` in a subject, and that must count for nothing here.
        owner = "owner" in caller or origin != self._site
        verb = f"guest.{verb}" if "guest" in caller else verb
        subject = command_subject(self._site, origin, machine, verb, owner=owner)
        inbox = await self._connection.subscribe(f"{inbox_prefix(origin, machine)}.{uuid4().hex}")
        job = "7" if "token" in caller else ""
        request = {"id": f"{next(self._ids):032x}", "as": name, "args": arguments, "job": job}
        await self._connection.publish(subject, msgspec.json.encode(request), inbox.subject)
        while not (answer := await inbox.next_msg(30)).data:  # a heartbeat
            pass
        await inbox.unsubscribe()
        return msgspec.json.decode(answer.data)

    async def outcome(self, caller, verb, arguments, room):
        if verb == "unlist":
            await self.ask("member", "announce", {})
        given = arguments | {"room": room} if "room" in arguments else arguments
        code = (await self.ask(caller, verb, given)).get("error", {}).get("code", OK)
        return OK if code in ("invalid", "conflict") else code  # the rule's own refusal is past the gate

    async def team_room(self):
        """A team with members, whose first entry is the task t1 of the first person."""
        room = (await self.ask("owner", "open", {"subject": "work", "kind": "pair"}))["room"]
        await self.ask("owner", "task", {"room": room, "body": "b"})
        await self.ask("owner", "share", {"room": room, "site": "lab"})
        await self.ask("owner", "invite", {"machine": "guest", "rooms": [room]})
        for member in ("member", "linked site", "guest", "token"):
            await self.ask(member, "join", {"room": room})
        return room


@pytest.fixture
async def callers(hub, machines, monkeypatch):
    # No call stays open for these agents, and one that counts as ended would lose its name.
    monkeypatch.setattr("natsbus.coordinator.directory.GRACE", 3600)
    callers = await Callers.on(hub, machines)
    await callers.ask("member", "announce", {})
    return callers


def test_the_table_has_every_operation():
    import_all("natsbus.coordinator.handlers")
    import_all("natsbus.hub.handlers")
    assert {verb for verb, _, _ in TABLE} == set(HANDLERS)


# In each group, those who may remove a name or a room go last.
@pytest.mark.parametrize(
    "group",
    [
        (*CALLERS[2:-1], "guest", "other guest", "token", "non-member", "member", "owner"),
        ("default token", *OTHER_PEOPLE),
    ],
    ids=["one person", "other people"],
)
async def test_each_caller_has_the_access_that_the_table_says(callers, group):
    wrong = []
    for verb, arguments, expected in TABLE:
        room = await callers.team_room() if "room" in arguments else ""
        for caller in group:
            code = await callers.outcome(caller, verb, arguments, room)
            if code != expected_for(caller, verb, expected, is_hidden=room and caller == "default token"):
                wrong.append((verb, arguments, caller, code))
    assert wrong == []


async def test_no_operation_reaches_a_conversation_of_others_but_an_owners_delete(callers):
    room = (await callers.ask("member", "ask", {"to": "listed", "body": "b", "timeout": 0}))["room"]
    before, wrong = await callers.ask("member", "recap", {"room": room}), []
    rows = [row for row in TABLE if "room" in row[1]]
    for verb, arguments, expected in sorted(rows, key=lambda row: row[0] == "delete"):
        assert await callers.ask("member", "recap", {"room": room}) == before
        for caller in STRANGERS:
            code = await callers.outcome(caller, verb, arguments, room)
            if code != expected_for(caller, verb, expected, is_hidden=True):
                wrong.append((verb, arguments, caller, code))
    assert wrong == []
    assert await callers.outcome("member", "recap", ROOM, room) == HIDDEN
