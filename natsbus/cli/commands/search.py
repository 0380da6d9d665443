"""Finding what was said."""

from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from natsbus.cli import output
from natsbus.cli.declare import action
from natsbus.cli.session import Session
from natsbus.protocol.entries import Entry
from natsbus.protocol.ops.search import Found, Hit, Search
from natsbus.protocol.text import byline, escape_controls, quoted


@action("search")
async def _search(session: Session, op: Search) -> Found:
    """Dates are in this machine's zone, as the times that it prints are."""
    since, until = (moment.isoformat() if moment else "" for moment in op.period(None))
    details = op.details or not session.as_json
    return await session.call(replace(op, since=since, until=until, details=details))


@output.lines.register
def _(found: Found) -> Iterable[str]:
    for hit in found.results:
        shared = {
            name: getattr(hit, name)
            for name in ("seq", "kind", "sender", "at", "type", "person", "by", "human")
        }
        heading = output.styled(f"{output.cell(hit.room)} {byline(Entry(**shared))}", fg="cyan", bold=True)
        yield heading + output.styled(f" · {output.cell(hit.subject)} · {output.cell(hit.at)}", dim=True)
        yield quoted(hit.body, "  │ ") if hit.body else f"  │ {_highlighted(hit)}"
    if found.fell_back:
        yield output.cell(found.fell_back)


def _highlighted(hit: Hit) -> str:
    edges = [0, *(edge for mark in hit.marks for edge in mark), len(hit.snippet)]
    parts = [escape_controls(hit.snippet[start:end]).replace("\n", " ") for start, end in pairwise(edges)]
    parts[1::2] = [output.styled(part, fg="yellow", bold=True) for part in parts[1::2]]
    return "".join(parts)
