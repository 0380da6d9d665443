"""Changing JSON that may hold comments and trailing commas, and leaving the rest of its text as it is."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from natsbus.hosts.config.merge import Tree

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# Group 1 is a run of text to keep; any other match is blanked.
# The groups are atomic and not possessive, which Python matches wrongly before 3.11.5.
_COMMENTS = re.compile(rf"((?>(?:{_STRING}|[^\"/]++)+))|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMAS = re.compile(rf"((?>(?:{_STRING}|[^\",]++|,(?!\s*[\]}}]))+))|,")
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def parse(text: str) -> Tree:
    data = json.loads(_plain(text)) if _blanked(_COMMENTS, text).strip() else {}
    if not isinstance(data, dict):
        raise ValueError("it does not hold an object")
    return data


def setting(file: Path, *keys: str) -> Any:
    """The value at these keys of a host's file, or None if there is none to be read."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        value: Any = parse(file.read_text("utf-8-sig"))
        for key in keys:
            value = value[key]
        return value
    return None


def rewrite(text: str, wanted: Tree) -> str:
    if not _blanked(_COMMENTS, text).strip():
        return f"{text.rstrip()}\n{json.dumps(wanted, indent=2, ensure_ascii=False)}\n".lstrip()
    plain = _plain(text)
    start, end = _skip(plain, 0), len(plain.rstrip())
    indent = re.search(r'^[ \t]+(?=")', plain, re.MULTILINE)
    editor = _Editor("\r\n" if "\r\n" in text else "\n", indent[0] if indent else "  ")
    return text[:start] + editor.patch(text[start:end], parse(text), wanted, "") + text[end:]


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] or re.sub("[^\n]", " ", found[0]), text)


def _plain(text: str) -> str:
    """Strict JSON with every value at the same offset."""
    return _blanked(_LAST_COMMAS, _blanked(_COMMENTS, text))


def _skip(plain: str, at: int) -> int:
    gap = _GAP.match(plain, at)
    return gap.end() if gap else at


def _members(text: str) -> list[_Member]:
    plain, members = _plain(text), list[_Member]()
    start = _skip(plain, 1)
    while start < len(plain) - 1:
        key, value_start = len(members), start
        if plain[0] == "{":
            key, colon = _DECODER.raw_decode(plain, start)
            value_start = _skip(plain, colon)
        end = _DECODER.raw_decode(plain, value_start)[1]
        members.append(_Member(key, start, value_start, end))
        start = _skip(plain, end)
    return members


def _comma_after(text: str, at: int) -> int | None:
    rest = _blanked(_COMMENTS, text[at:]).lstrip()
    return len(text) - len(rest) if rest.startswith(",") else None


def _margin(text: str, at: int) -> str | None:
    """The indentation of something that starts its line."""
    _, newline, before = text[:at].rpartition("\n")
    return before if newline and not before.strip() else None


class _Editor(NamedTuple):
    """Each method takes the text of one value, and `margin` is the indentation of the line it starts on."""

    newline: str
    indent: str

    def patch(self, text: str, old: Any, new: Any, margin: str) -> str:
        if old == new:
            return text
        if type(old) is not type(new) or not isinstance(new, dict | list):
            return self._spell(new, margin)
        kept, added = self._pair(old, new)
        for index, member in reversed(list(enumerate(_members(text)))):
            if member.key in kept:
                value = text[member.value_start : member.end]
                inner = _margin(text, member.start) or margin
                value = self.patch(value, old[member.key], kept[member.key], inner)
                text = text[: member.value_start] + value + text[member.end :]
            else:
                text = self._remove(text, index)
        for label, item in added:
            text = self._append(text, label, item, margin)
        return text

    def _pair(self, old: Any, new: Any) -> tuple[dict[Any, Any], list[tuple[str, Any]]]:
        """The new values of the members that stay, and the labels and values to append."""
        if isinstance(new, dict):
            return new, [(f"{json.dumps(key)}: ", value) for key, value in new.items() if key not in old]
        kept: dict[int, Any] = {}
        for index, item in enumerate(old):
            if len(kept) < len(new):
                candidate = new[len(kept)]
                if item == candidate or (item not in new and candidate not in old):
                    kept[index] = candidate
        return kept, [("", item) for item in new[len(kept) :]]

    def _spell(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.indent, ensure_ascii=False).replace("\n", self.newline + margin)

    def _append(self, text: str, label: str, value: Any, margin: str) -> str:
        members, head = _members(text), text[:-1].rstrip()
        tail, last_comma = text[len(head) :], ""
        if members and _comma_after(text, members[-1].end):
            last_comma = ","
        elif members:
            head = f"{head[: members[-1].end]},{head[members[-1].end :]}"
        if members and "\n" not in tail:
            return f"{head} {label}{json.dumps(value, ensure_ascii=False)}{last_comma}{tail}"
        inner = _margin(text, members[-1].start) if members else None
        inner = margin + self.indent if inner is None else inner
        tail = tail if "\n" in tail else self.newline + margin + text[-1]
        return f"{head}{self.newline}{inner}{label}{self._spell(value, inner)}{last_comma}{tail}"

    def _remove(self, text: str, index: int) -> str:
        members = _members(text)
        head, tail = text[: members[index].start], text[members[index].end :]
        if (comma := _comma_after(tail, 0)) is not None:
            tail = tail[:comma] + tail[comma + 1 :]
        elif index and (comma := _comma_after(head, members[index - 1].end)):
            head = head[:comma] + head[comma + 1 :]
        if tail.lstrip(" \t")[0] in "\r\n":  # it ended its line
            head = head.rstrip()
        elif tail[0] in " ]}":
            head = head.rstrip(" \t")
        text = head + tail
        return text if text[1:-1].strip() else text[0] + text[-1]
