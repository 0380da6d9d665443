"""Printing results: one JSON object, or readable text in which nothing that a peer wrote is trusted."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import singledispatch
from os import environ
from typing import Any

import msgspec
import typer
from msgspec import Struct
from msgspec.structs import asdict

from natsbus.protocol.entries import Entry
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result
from natsbus.protocol.text import byline, file_line, one_line, quoted


def write(text: str) -> None:
    """Flushed, or it raises."""
    if sys.stdout is None:
        raise BrokenPipeError
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


def say(lines: Iterable[str]) -> None:
    write("".join(f"{line}\n" for line in lines))


def note(text: str) -> None:
    """Progress and warnings, which stay out of a result."""
    print(text, file=sys.stderr, flush=True)


def show_progress(name: str, done: int, size: int) -> None:
    """Rewrite one line of the terminal, and clear it at the end."""
    line = f"{one_line(name)[:40]}: {done / 1e6:.1f} of {size / 1e6:.1f} MB" if done < size else ""
    print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)


def styled(text: str, **style: Any) -> str:
    in_colour = sys.stdout and sys.stdout.isatty() and "NO_COLOR" not in environ
    return typer.style(text, **style) if in_colour else text


def show(result: Result, *, as_json: bool) -> None:
    if as_json:
        say([msgspec.json.encode(result).decode()])
        return
    shown = list(lines(result))
    if result.next:
        shown.append(styled(f"Next: {one_line(result.next)}", dim=True))
    say(shown)


def show_error(error: BusError, *, as_json: bool) -> None:
    if as_json:
        say([msgspec.json.encode(error.document()).decode(errors="replace")])
        return
    say(entry_lines(msgspec.convert(error.details.get("entries", []), list[Entry])))
    note(f"Error ({error.code}): {one_line(error.message)}\nNext: {one_line(error.next)}")


@singledispatch
def lines(result: Result) -> Iterable[str]:
    """Any result: its plain fields, then its lists. Register a function to show one better."""
    fields = {name: value for name, value in asdict(result).items() if name != "next"}
    tables = {name: v for name, v in fields.items() if isinstance(v, list) and v and isinstance(v[0], Struct)}
    for name, value in fields.items():
        if name not in tables and (text := cell(value)):
            yield f"{styled(name.replace('_', ' ') + ':', dim=True)} {text}"
    for rows in tables.values():
        yield from entry_lines(rows) if isinstance(rows[0], Entry) else table(rows)


def entry_lines(entries: Iterable[Entry]) -> Iterable[str]:
    for entry in entries:
        yield styled(byline(entry), fg=_colour(entry), bold=True) + styled(f" · {cell(entry.at)}", dim=True)
        if entry.body:
            yield quoted(entry.body, "  │ ")
        for file in entry.files:
            yield f"  {file_line(file)}"
            if file.text:
                yield quoted(file.text, "    │ ")


def _colour(entry: Entry) -> str:
    if entry.by:
        return "green"
    return "cyan" if entry.kind == "message" else "yellow"


def table(records: Sequence[Struct | dict[str, Any]]) -> Iterable[str]:
    """Columns that are empty in every row are left out."""
    rows = [asdict(record) if isinstance(record, Struct) else record for record in records]
    if not rows:
        return
    columns = []
    for name in rows[0]:
        heading, texts = name.replace("_", " ").upper(), [cell(row[name]) for row in rows]
        if any(texts):
            width = max(map(len, [heading, *texts]))
            columns.append([text.ljust(width) for text in (heading, *texts)])
    for number, cells in enumerate(zip(*columns, strict=True)):
        yield styled("  ".join(cells).rstrip(), dim=number == 0)


def cell(value: object) -> str:
    if isinstance(value, Struct):
        value = asdict(value)
    if isinstance(value, dict):
        return ", ".join(f"{key} {text}" for key, item in value.items() if (text := cell(item)))
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    if isinstance(value, datetime):
        return f"{value.astimezone():%F %T}"
    if value is None or value is False:
        return ""
    return "yes" if value is True else one_line(str(value))
