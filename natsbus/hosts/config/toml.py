"""Changing our table in Codex's TOML, and leaving the rest of its text as it is."""

import re
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import tomlkit

from natsbus.hosts.config.merge import Tree

_OUR_TABLE = re.compile(  # its header, the blank line above, and the lines up to the next header
    r"(?:^\r?\n)?^[ \t]*\[mcp_servers\.natsbus[.\]].*\n?((?:\s*[^\s\[].*\n?)*)", re.MULTILINE
)

_OPENING_COMMENTS = re.compile(r"(?:#:.*\n)*")  # directives, such as `#:schema`, which must stay first


def rewrite(text: str, wanted: Tree) -> str:
    """tomlkit takes the comments above a table for the end of the one before, and moves or drops them
    with it. So a whole table is appended or cut as text, where that gives the right settings."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = _with_plain_keys(text, wanted, newline)
    if tomllib.loads(text) == wanted:
        return text
    if ours := wanted.get("mcp_servers", {}).get("natsbus"):
        gap = "\n" if text else ""
        table = gap + tomlkit.dumps({"mcp_servers": {"natsbus": ours}})
        edited = text + table.replace("\n", newline)
    else:
        edited = _OUR_TABLE.sub(lambda table: _comments(table[1]), text)
    with suppress(ValueError):
        if tomllib.loads(edited) == wanted:
            return edited
    document = tomlkit.parse(text)
    _patch(document, tomllib.loads(text), wanted)
    return re.sub(r"\r?\n", newline, document.as_string())


def _with_plain_keys(text: str, wanted: Tree, newline: str) -> str:
    """Add or cut the numbers that belong to no table. Those must come before the first one."""
    present = tomllib.loads(text)
    for key in wanted.keys() - present.keys():
        if isinstance(wanted[key], int):
            comments = _OPENING_COMMENTS.match(text)
            at = comments.end() if comments else 0
            text = f"{text[:at]}{key} = {wanted[key]}{newline}{text[at:]}"
    for key in present.keys() - wanted.keys():
        if isinstance(present[key], int):
            text = re.sub(rf"^{re.escape(key)} = \d+(\r?\n|\Z)", "", text, count=1, flags=re.MULTILINE)
    return text


def _comments(table: str) -> str:
    """The lines that hold no setting."""
    lines = [line for line in table.splitlines(keepends=True) if line.strip()[:1] in ("", "#")]
    return "".join(lines)


def _patch(table: MutableMapping[str, Any], old: Tree, new: Tree) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _patch(table[key], old[key], value)
        elif value != old.get(key):
            table[key] = _inline(value) if isinstance(value, dict) else value


def _inline(value: Tree) -> Any:
    table = tomlkit.inline_table()
    table.update({key: _inline(item) if isinstance(item, dict) else item for key, item in value.items()})
    return table
