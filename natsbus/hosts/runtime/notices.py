"""What an agent is told. Hosts give it the weight of their own words, so it holds no peer's text."""

import json
from collections.abc import Iterable

from natsbus.hosts.runtime.agents import AgentRecord
from natsbus.hosts.runtime.mailbox import InboxRow
from natsbus.protocol.hints import Hints

NOTICE_ROOMS = 3
BRIEFING_ROOMS = 10
BRIEFING_CHARS = 5000  # Codex takes about 2,500 tokens from a hook
GLOBS_SHOWN = 10

_DIALECT_READS = {"cbc": "cbc_wait", "agent-bus": "sync"}


def notice(agent: AgentRecord, rows: list[InboxRow], *, maybe_read: bool = False) -> str:
    """`maybe_read`: a call has returned some of the entries, and nothing has proved that they arrived."""
    parts = [f"In {row.awaiting.room}, {_due(agent, row)}" for row in rows[:NOTICE_ROOMS]]
    if len(rows) > NOTICE_ROOMS:
        parts.append(
            f"More awaits in {len(rows) - NOTICE_ROOMS} other rooms; {Hints('cli')('inbox')} lists them."
        )
    if maybe_read and not agent.dialect:
        parts.append("If you have read these already, pass the `seen` that came with them.")
    return " ".join(["natsbus:", *parts])


def request_to_listen(command: str) -> str:
    """For a host that only the end of a background command can wake."""
    return (
        f"natsbus: So that mail can wake you, run `{command}` with is_background set, "
        "in the same step as your next tool call if you have one."
    )


def briefing(agent: AgentRecord, rows: list[InboxRow], claims: dict[str, list[str]]) -> str:
    """`claims` holds the agent's own globs, by the key of each row."""
    lines = [f"natsbus: your name is {json.dumps(agent.name)}. Your rooms at this moment:"]
    for row in rows[:BRIEFING_ROOMS]:
        line = " ".join(_standing(agent, row, claims.get(row.key, [])))
        if sum(map(len, lines)) + len(line) > BRIEFING_CHARS:
            break
        lines.append(line)
    if left_out := len(rows) - len(lines) + 1:
        lines.append(f"{Hints('cli')('inbox', all=True)} lists {left_out} more.")
    return "\n".join([*lines, "A recap of a room shows what was said there."])


def joined_lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))


def _standing(agent: AgentRecord, row: InboxRow, globs: list[str]) -> Iterable[str]:
    awaiting = row.awaiting
    yield f"- {awaiting.room} ({awaiting.state}) as {json.dumps(row.name)}, seen={awaiting.seen}."
    if awaiting.roles:
        yield f"Your role is {', '.join(map(json.dumps, awaiting.roles))}."
    if awaiting.holding:
        yield f"You hold task {awaiting.holding}; {_take_task(row)} shows it again."
    if globs:
        shown = [json.dumps(glob[:100]) for glob in globs[:GLOBS_SHOWN]]
        if len(globs) > GLOBS_SHOWN:
            shown.append("more")
        yield f"You have claimed {', '.join(shown)}."
    if awaiting.unread or awaiting.task:
        yield f"Now {_due(agent, row)}"


def _due(agent: AgentRecord, row: InboxRow) -> str:
    awaiting = row.awaiting
    if not awaiting.unread:
        return f"task {awaiting.task} awaits you: call {_take_task(row)}."
    count = "1 entry awaits" if awaiting.unread == 1 else f"{awaiting.unread} entries await"
    if agent.dialect:
        return f"{count} you as {json.dumps(row.name)}: call {_DIALECT_READS[agent.dialect]} for it."
    left_out = " Entries that were addressed to others are left out." if awaiting.for_others else ""
    return f"{count} you: call {_call('wait', row, seen=awaiting.seen)}.{left_out}"


def _take_task(row: InboxRow) -> str:
    return _call("get-next-task", row, role=next(iter(row.awaiting.roles), ""))


def _call(command: str, row: InboxRow, **options: object) -> str:
    return Hints("mcp", row.awaiting.room)(command, **{"as": row.name}, **options, timeout=0)
