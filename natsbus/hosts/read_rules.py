"""Reading the rules by which a user keeps files from a host's agent.

A match only makes natsbus ask the user. So a rule is read widely: one that might cover a file does.
"""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from natsbus.hosts.config import jsonc
from natsbus.hosts.config.merge import Tree


def covers(patterns: Iterable[str], path: Path) -> bool:
    """Whether a glob names the file or a folder above it, wherever the glob is meant to start."""
    for pattern in patterns:
        glob = re.sub(r"^(~/|\$HOME/|\.{0,2}/|\*\*/)+", "", pattern.strip()).rstrip("/")
        glob = re.sub(r"\*\*/|\{.*\}|\\.", "*", glob).replace("[^", "[!")
        glob = "*" if glob in ("", ".", "..", "~") else glob.casefold()
        whole = f"{path}/".casefold()
        if fnmatchcase(whole, f"*/{glob}/*") or f"/{glob}/" in whole:  # a name may hold brackets
            return True
    return False


def read_patterns(rules: Iterable[object]) -> Iterator[str]:
    """The globs in rules such as `Read(./private/**)`. A bare `Read` covers every file."""
    for rule in map(str, rules):
        if "read" in re.split(r"[\s,]+", rule.lower()):
            yield "*"
        yield from re.findall(r"\b[Rr]ead\((.*?)\)(?=$|[\s,\"])", rule)


def option_values(arguments: list[str], *options: str) -> list[str]:
    """All that follows one of these options on a command line, up to the next option."""
    values, wanted = [], False
    for argument in arguments:
        if argument.startswith("-"):
            option, _, argument = argument.partition("=")
            wanted = option in options
        if wanted and argument:
            values.append(argument)
    return values


def settings_of(files: Iterable[Path]) -> Iterator[Tree]:
    """Each of these files that exists. One that cannot be read raises an OSError or a ValueError."""
    for file in files:
        if os.path.isfile(file):  # noqa: PTH113 - pathlib raises for a name that is too long
            text = file.read_text("utf-8-sig")
            yield tomllib.loads(text) if file.suffix == ".toml" else jsonc.parse(text)


def ignore_patterns(name: str, folder: Path) -> Iterator[str]:
    """The globs of each file such as `.geminiignore`, in this folder and above it."""
    for file in upwards(folder, name):
        if file.is_file():
            lines = map(str.strip, file.read_text("utf-8-sig").splitlines())
            yield from (line for line in lines if line and line[0] not in "#!")


def upwards(folder: Path, *names: str) -> list[Path]:
    return [above / name for above in (folder, *folder.parents) for name in names]


def keys_with(table: Any, *values: str) -> Iterator[str]:
    """The keys that have one of these values, at any depth of a table."""
    for key, value in table.items() if isinstance(table, dict) else ():
        if value in values:
            yield key
        yield from keys_with(value, *values)
