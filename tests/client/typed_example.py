"""Each form that docs/python.md allows. `make lint` checks this file with mypy, and test_api.py runs it."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import assert_type

import natsbus
from natsbus import Bus, BusError, Delivery, Entry, Sent


async def documented_forms(home: Path, folder: Path) -> None:
    notes = folder / "notes.txt"
    notes.write_text("Rotate the token.")
    async with natsbus.connect(name="codex", home=home, site="", start_hub=False) as codex:
        grok = assert_type(codex.named("grok"), Bus)
        room = (await codex.open("Token refresh", kind=None, metadata={"ticket": 7})).room
        await codex.join(room)
        await grok.join(room, model=None)

        sent = assert_type(await codex.send(room, "Read this.", seen=0, to=None, files=[notes]), Sent)
        await codex.send(room, "And this.", sent.seen, files=(str(notes),))
        await codex.send(room, "And that.", files=notes)
        try:
            await grok.send(room, "Hello?", seen=0)
        except BusError as error:
            assert error.code == "unseen_messages" and error.message and error.next and error.details

        heard = assert_type(await grok.wait(room, timeout=10), Delivery)
        assert assert_type(heard.entries[0], Entry).body == "Read this."
        await grok.inbox(timeout=0.5)
        await grok.inbox(timeout="90s")
        await grok.inbox(timeout=timedelta(minutes=1))
        await grok.inbox(timeout=None)
        fetched = assert_type(await grok.fetch(room, sent.seq, into=folder / "saved"), natsbus.Fetched)
        assert Path(fetched.files[0].path).read_text() == "Rotate the token."

        await codex.rooms(state="open", ended_before=datetime.now(UTC))
        await codex.invite("laptop", ttl=timedelta(hours=1), rooms=[room])
        await codex.claim(room, [Path("notes.txt"), "src/*.py"], ttl="1h")
        await codex.marks(room)  # the plumbing is not listed, and still works


async def only_checked(bus: Bus) -> None:
    """These need a peer or a repository."""
    assert_type(await bus.ask("backend", "Does it rotate?", timeout="5m"), natsbus.Answer)
    assert_type(await natsbus.ready(bus, "grok"), natsbus.Readiness)
    for timeout in (90, "90s", timedelta(seconds=90), None):
        await natsbus.ready(bus, "grok", timeout=timeout)
    await natsbus.Packets(bus).send(to="agent.codex", task_id="AUTH-7", summary="Token refresh is in")
    await bus.serve(echo, about="Says it back", jobs=2)


async def echo(entry: natsbus.ServedEntry) -> str:
    return f"{entry.body} in {entry.room}, with {[path.name for path in entry.paths]}"


async def mistakes(bus: Bus) -> None:
    """Strict mypy fails on an `ignore` that it does not need, so each of these lines must be an error."""
    natsbus.conect()  # type: ignore[attr-defined]
    await bus.serve(lambda entry: 3)  # type: ignore[arg-type,return-value]
    await bus.sned("room", "Hello")  # type: ignore[attr-defined]
    await bus.wait("room", timout=10)  # type: ignore[call-arg]
    await bus.send("room")  # type: ignore[call-arg]
    await bus.send("room", None)  # type: ignore[arg-type]
    await bus.vote("room", "clsoe")  # type: ignore[arg-type]
    print((await bus.wait("room")).entires)  # type: ignore[attr-defined]
