"""Asking several agents.

Each has its own conversation, perhaps at another site, so each gets a request of its own. All names are
looked up first, so that a wrong one sends nothing.
"""

import asyncio
import os

from msgspec import json
from msgspec.structs import replace

from natsbus.client.caller import Caller
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.ops.asking import (
    AgentAnswer,
    Answer,
    Ask,
    Resolve,
    after_several,
    overall_status,
    site_of,
)

ENVELOPE = 640  # bytes kept for the result's `next` and its other fields
ROW_BYTES = 220  # the most that a row takes besides its entries and its agent's name, which may be long


async def ask_several(bus: Caller, op: Ask) -> Answer:
    """No answer is confirmed here: none is in the program's hands until all are."""
    bus = bus.with_traits(splits_asks=False, confirms_answers=False)
    if op.all:
        names = (await bus.call(Resolve(all=True, person=op.person))).names
        op = replace(op, to=names, all=False, exact=True)
    elif isinstance(op.to, str):
        if await _is_one_name(bus, op, op.to):
            return await bus.call(op)
        op = replace(op, to=[name for name in map(str.strip, op.to.split(",")) if name])
    texts = await _distinct(bus, op)
    if sum(2 * len(name.encode()) + ROW_BYTES for name in texts) > bus.page - ENVELOPE:
        problem = f"The answers of {len(texts)} agents do not fit a page of {bus.page:,} bytes."
        raise BusError("too_large", problem, "Ask fewer at once.")
    if op.room:
        return await bus.call(op)
    return await _ask_each(bus, op, texts)


async def _resolved(bus: Caller, op: Ask, text: str) -> str:
    resolve = Resolve(text, op.room, exact=op.exact, person=op.person)
    (name,) = (await bus.call(resolve, site_of(op.room or text))).names
    return name


async def _is_one_name(bus: Caller, op: Ask, text: str) -> bool:
    """Whether a text with a comma in it is an agent's name."""
    try:
        name = await _resolved(bus, op, text)
    except BusError as error:
        if error.code != "invalid" and error.cause != "no_link":
            raise
        return False
    return "," in name and text.strip().casefold().endswith(name.casefold())


async def _distinct(bus: Caller, op: Ask) -> dict[str, str]:
    """By each agent's name, the first text that means it."""
    names = await asyncio.gather(*(_resolved(bus, op, text) for text in op.to), return_exceptions=True)
    texts: dict[str, str] = {}
    for name, text in zip(names, op.to, strict=True):
        if isinstance(name, BaseException):
            raise name
        texts.setdefault(name, text)
    return texts


async def _ask_each(bus: Caller, op: Ask, texts: dict[str, str]) -> Answer:
    """The requests share a key, so that all can be sent again if one is in doubt. `seen` is for one room."""
    op = replace(op, key=op.key or f"ask-{os.urandom(8).hex()}", seen=None)

    async def outcome(text: str) -> Answer | BusError:
        try:
            return await bus.call(replace(op, to=text))
        except BusError as error:
            return error

    outcomes = dict(zip(texts, await asyncio.gather(*map(outcome, texts.values())), strict=True))
    errors = {name: each for name, each in outcomes.items() if isinstance(each, BusError)}
    for name, error in errors.items():
        if error.code == "unconfirmed" or (error.code == "unavailable" and len(errors) < len(outcomes)):
            problem = f"Not all are known to have the question. For {name}: {error.message}"
            fix = f"Send it again with the key {op.key}; each agent gets it once."
            raise BusError("unconfirmed", problem, fix, key=op.key, cause=error.cause)
    if len(errors) == len(outcomes):
        raise next(iter(errors.values()))
    return _joined(bus, outcomes)


def _joined(bus: Caller, outcomes: dict[str, Answer | BusError]) -> Answer:
    rows = [_row(name, outcome) for name, outcome in outcomes.items()]
    answered = [each for each in outcomes.values() if isinstance(each, Answer)]
    answer = Answer(
        status=overall_status(rows),
        room="",
        entries=[],
        seen=0,
        surface_to_user=any(each.surface_to_user for each in answered),
        to=", ".join(row.to for row in rows),
        question=0,
        duplicate=all(each.duplicate for each in answered),
        answers=rows,
    )
    _fit(answer, bus.page - ENVELOPE)
    answer.more = any(row.more for row in rows)
    answer.next = _rest(bus, rows) + after_several(rows, "It will come as mail.")
    return answer


def _row(name: str, outcome: Answer | BusError) -> AgentAnswer:
    if isinstance(outcome, BusError):
        return AgentAnswer(name, outcome.code, next=f"{outcome.message} {outcome.next}")
    is_whole = all(entry.seq <= outcome.seen and not entry.truncated for entry in outcome.entries)
    return AgentAnswer(
        name,
        outcome.status,
        outcome.entries,
        room=outcome.room,
        question=outcome.question,
        seen=outcome.seen,
        more=outcome.more,
        next="" if outcome.status == "message" and is_whole else outcome.next,
    )


def _fit(answer: Answer, size: int) -> None:
    """Leave out files' texts, then entries, then advice, the longest rows first. Entries stay unread."""
    for shorten in (_without_texts, _without_entries, _without_advice):
        for row in sorted(answer.answers, key=lambda row: -len(json.encode(row))):
            if len(json.encode(answer)) <= size:
                return
            shorten(row)


def _without_texts(row: AgentAnswer) -> None:
    row.entries = [
        replace(entry, files=tuple(replace(file, text=None) for file in entry.files)) for entry in row.entries
    ]


def _without_entries(row: AgentAnswer) -> None:
    if row.entries:
        row.seen = min(row.seen, row.entries[0].seq - 1)
        row.entries, row.more, row.next = [], True, ""


def _without_advice(row: AgentAnswer) -> None:
    row.next = ""


def _rest(bus: Caller, rows: list[AgentAnswer]) -> str:
    """How to get the first of each thing that the rows do not show."""
    steps = {}
    for row in reversed(rows):
        hint = Hints(bus.view, row.room, bus.name)
        if row.more:
            steps["more"] = f"Read each row that has `more`, as in {hint('wait', seen=row.seen)}. "
        for entry in row.entries:
            if any(file.text is None for file in entry.files):
                steps["files"] = f"Get an entry's files, as in {hint('fetch', entry.seq)}. "
    return "".join(steps.values())
