"""Needs reach the person through Apprise. The service is a mock on loopback that also refuses and hangs."""

import asyncio
import json
import re
import ssl
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from natsbus.coordinator.notify import service
from natsbus.coordinator.notify.note import RoomNeed, inert, note_for
from natsbus.coordinator.notify.sender import urls_in
from natsbus.hub.auth import certificates
from natsbus.hub.layout import Hub
from natsbus.protocol.ops.person import Need
from tests.support.rooms import gather_in
from tests.support.sites import faults
from tests.support.waiting import until

SECRET = "s3cret-topic"
PIECES = [
    "@everyone",
    "<!channel>",
    "<@U1>",
    "/start",
    "#ops",
    "[x](",
    "x://y",
    "{{",
    "\n",
    " ",
    "a",
]


class MockService:
    """It speaks Apprise's json:// format. `status` is what it answers, and None hangs."""

    def __init__(self):
        self.status = 200
        self.tries = 0
        self.notes = []
        self.released = asyncio.Event()

    async def start(self, tls=None):
        self.server = await asyncio.start_server(self._answer, "127.0.0.1", 0, ssl=tls)
        start = "jsons://localhost" if tls else "json://127.0.0.1"
        self.url = f"{start}:{self.server.sockets[0].getsockname()[1]}/{SECRET}"
        return self

    async def _answer(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        self.tries += 1
        status = self.status
        if status is None:
            await self.released.wait()
        else:
            if status == 200:
                self.notes.append(json.loads(body))
            writer.write(f"HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n".encode())
        writer.close()


@pytest.fixture
async def mocks(monkeypatch):
    """Two services, and the notifier's times made short."""
    pytest.importorskip("apprise", reason="needs the `notify` extra")
    for name, seconds in {"LOOK_EVERY": 0.05, "STANDING": 1.5, "BURST": 1.5, "PAUSE": 0.1}.items():
        monkeypatch.setattr(service, name, seconds)
    started = [await MockService().start() for _ in range(2)]
    yield started
    for mock in started:
        mock.released.set()
        mock.server.close()


def question(body, seq=1):
    need = Need(kind="question", id=f"question-{seq}", title="a asks you", at=datetime.now(UTC), body=body)
    return RoomNeed("room-1", "plan", need, "key-1")


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_note_can_mention_or_command_nothing(text):
    assert not re.search(r"[@<>\n]|(^|\s)/|#\w|\]\(|://|\{\{", inert(text))


def test_a_note_is_short_and_holds_no_credential():
    note = note_for("acme", [question("Use ghp_" + "a1B2" * 9 + "?"), *[question("src/a.py " * 999)] * 7])
    lines = note.body.splitlines()
    assert note.title == "natsbus: 8 things need you at acme"
    assert (lines[0], lines[-1]) == ("In “plan” (room-1): a asks you", "And 3 more.")
    assert "src/a.py" in lines[1] and len(note.body) < 1200


def test_urls_are_parted_by_spaces_or_commas():
    assert urls_in(" a://x?to=1,2, b://y\r\nc://z,\n") == ["a://x?to=1,2", "b://y", "c://z"]
    assert urls_in("a://x?to=1;2;b://y;") == ["a://x?to=1;2", "b://y"]


@pytest.mark.parametrize(
    ("ages", "due"), [([59], 0), ([61], 1), ([65, 58], 0), ([68, 61], 2), ([61, 30], 1), ([400, 300, 5], 2)]
)
def test_a_need_waits_a_minute_and_for_the_rest_of_its_burst(monkeypatch, ages, due):
    monkeypatch.setattr(service, "monotonic", lambda: 0)
    needs = service.StandingNeeds(SimpleNamespace())
    needs.by_key = {each.key: each for each in (question("?", seq) for seq in range(len(ages)))}
    needs.since = {key: -age for key, age in zip(needs.by_key, ages, strict=True)}
    assert len(needs.due("", set())) == due


@pytest.mark.slow
async def test_a_burst_is_one_note_which_a_failover_does_not_repeat(hubs, mocks):
    mock, _ = mocks
    hub = await hubs(notify=mock.url)
    room, a, b = await gather_in(hub, "a", "b", subject="Token refresh")
    await a.signal(room, "waiting_user", text="Answered at once?")
    await a.say(room, "Yes.", reply_to=1)
    await a.signal(room, "waiting_user", text="@everyone keep the old API?")
    await b.signal(room, "pause")
    await until(lambda: mock.notes)
    await hub.restart_coordinator()
    await b.signal(room, "waiting_user", text="And later?")
    await until(lambda: len(mock.notes) > 1)
    assert [note["message"].splitlines() for note in mock.notes] == [
        [
            f"In “Token refresh” ({room}): a asks you: (at)everyone keep the old API?",
            f"In “Token refresh” ({room}): Paused",
        ],
        [f"In “Token refresh” ({room}): b asks you: And later?"],
    ]


@pytest.mark.slow
async def test_a_service_that_hangs_or_refuses_delays_nothing_and_is_tried_again(hubs, mocks, capsys):
    dead, sound = mocks
    dead.status = None
    hub = await hubs(notify=f"{dead.url}?rto=300 {sound.url}")
    room, a = await gather_in(hub, "a")
    await a.signal(room, "waiting_user", text="First?")
    await until(lambda: dead.tries and sound.notes)
    await a.signal(room, "waiting_user", text="Second?")
    await until(lambda: len(sound.notes) == 2)
    assert dead.tries == 1, "the bus and the other service went on while it hung"
    dead.status = 503
    dead.released.set()
    await until(lambda: dead.tries > 1)
    dead.status = 200
    (note,) = await until(lambda: dead.notes)
    assert "First?" in note["message"] and "Second?" in note["message"]
    assert len(sound.notes) == 2
    logged = capsys.readouterr().out
    assert "status 503" in logged and SECRET not in logged


@pytest.mark.slow
async def test_the_test_note_says_how_each_url_fared_and_shows_none(hub, mocks):
    sound, refusing = mocks
    refusing.status = 403
    assert (await hub.cli("notify", "--test"))["error"]["code"] == "invalid"
    urls = f"{sound.url}, {refusing.url} nonsense://{SECRET}"
    ran = await hub.run("notify", "--test", env={"NATSBUS_NOTIFY": urls})
    assert ran.status == 1 and SECRET not in ran.out + ran.err
    for outcome in ("URL 1 (json): Sent.", "status 403", "URL 3 (nonsense): Apprise does not understand"):
        assert outcome in " ".join((ran.out + ran.err).split())

    hub.configure(notify=sound.url)
    result = await hub.cli("notify", "--test")
    assert (result["sent_to"], result["hub_uses_them"]) == (["json"], False)
    await hub.restart_coordinator()
    assert (await hub.cli("notify", "--test"))["hub_uses_them"]
    assert [note["title"] for note in sound.notes] == ["natsbus: a test"] * 3


@pytest.mark.slow
async def test_a_note_that_is_under_way_when_the_hub_stops_is_sent_again(hubs, mocks):
    mock, _ = mocks
    mock.status = None
    hub = await hubs(notify=mock.url)
    room, a = await gather_in(hub, "a")
    await a.signal(room, "waiting_user", text="Still there?")
    await until(lambda: mock.tries)
    mock.status = 503
    await hub.restart_coordinator()

    async def doctor_fails():
        return (await faults(hub)).get("notify")

    assert "status 503" in (await until(doctor_fails)).detail
    mock.status = 200
    (note,) = await until(lambda: mock.notes)
    assert "Still there?" in note["message"]


@pytest.mark.slow
async def test_the_test_goes_through_the_hub_which_must_know_a_private_ca(machine, mocks):
    private = Hub(machine.cwd)
    certificates.renew(private, "private")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(private.keys / "server.pem")
    mocks.append(mock := await MockService().start(tls))
    machine.configure(notify=mock.url)
    ca = {"SSL_CERT_FILE": str(private.keys / "ca.pem")}
    await machine.run("up")
    refusal = (await machine.cli("notify", "--test", env=ca))["error"]["message"]
    assert "certificate" in refusal and "SSL_CERT_FILE" in refusal and not mock.notes
    fault = (await faults(machine))["notify"]
    assert "certificate" in fault.detail and SECRET not in str(fault)

    await machine.run("down")
    await machine.run("up", env=ca)
    assert (await machine.cli("notify", "--test"))["hub_uses_them"] and len(mock.notes) == 1
    assert not await faults(machine)


@pytest.mark.slow
async def test_a_real_hub_sends_after_a_minute_and_keeps_the_url_out_of_its_files(machine, mocks):
    mock, _ = mocks
    assert (await machine.run("up", env={"NATSBUS_NOTIFY": mock.url})).status == 0
    room, a = await gather_in(machine, "a")
    asked = time.monotonic()
    await a.signal(room, "waiting_user", text="Ship it?")
    (note,) = await until(lambda: mock.notes, seconds=180)
    assert time.monotonic() - asked >= 60
    assert note["message"] == f"In “plan” ({room}): a asks you: Ship it?"
    files = [file for file in machine.home.rglob("*") if file.is_file()]
    assert not [file for file in files if SECRET.encode() in file.read_bytes()]


@pytest.mark.slow
async def test_each_need_goes_only_to_its_persons_urls(hubs, machines, mocks):
    olgas, alices = mocks
    hub = await hubs(person="olga")
    table = f'[notify]\nOlga = "{olgas.url}"\nalice = ["{alices.url}"]\n'
    config = hub.home / "config.toml"
    plain = config.read_text()
    config.write_text(plain + table)
    await hub.restart_coordinator()
    room, a = await gather_in(hub, "a")
    hers = hub.admit(machines("laptop"), person="alice").bus("hers")
    await hers.join(room)
    await hers.signal(room, "waiting_user", text="For Alice?")
    await a.signal(room, "waiting_user", text="For Olga?")
    await until(lambda: olgas.notes and alices.notes)
    assert [note["message"].partition("): ")[2] for note in olgas.notes + alices.notes] == [
        "a asks you: For Olga?",
        "hers asks you: For Alice?",
    ]
    for _ in range(2):  # the second command takes its settings from the cache
        tested = await hub.cli("notify", "--test")
        assert tested["sent_to"] == ["json for olga", "json for alice"] and tested["hub_uses_them"]
    assert not [file for file in (hub.home / "cache").iterdir() if SECRET in file.read_text()]

    config.write_text(plain + table + "stale_after = 60\n")
    assert "belong above" in (await hub.cli("needs"))["error"]["message"]
    config.write_text(plain)
