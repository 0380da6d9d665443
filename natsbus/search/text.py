"""How text is cut into words and compared. No character of a query is ever syntax."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from natsbus.protocol.text import escape_controls

SNIPPET_CHARS = 160
LEAD_CHARS = 40  # shown before a match
OCCURRENCES = 8  # of one word in one body; more would hardly change its score
USUAL_CHARS = 600  # the length of a body that neither gains nor loses by it

Span = tuple[int, int]

_BEYOND_ASCII = re.compile(r"([^\x00-\x7f]+)")
_WORD = re.compile(r"[^\x00-/:-`{-\x7f]+")  # in folded text, what SQLite's `ascii` tokenizer takes for one
_TERM = re.compile(r'"([^"]*[^"\s][^"]*)"(?!\S)|(\S+)')
_TYPOGRAPHY = dict(zip("‘’ʼ“”‐‑", "'''\"\"--", strict=True))
_UNSPACED = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "HALFWIDTH")  # and all wide characters


class _Table(dict[int, str]):
    """For `str.translate`, filled as characters are met."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._convert(chr(code)))

    def apply(self, text: str) -> str:
        """Leaves ASCII alone, which is many times quicker for the usual text."""
        if text.isascii():
            return text
        parts = _BEYOND_ASCII.split(text)
        parts[1::2] = [part.translate(self) for part in parts[1::2]]
        return "".join(parts)


def _plain(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character)
    plain = parts[0] if all("\u0300" <= accent <= "\u036f" for accent in parts[1:]) else character
    folded = plain.casefold()
    return _TYPOGRAPHY.get(plain) or (folded if len(folded) == 1 else plain)


def _spaced(character: str) -> str:
    """A script without spaces is indexed by character, so a word of any length is found as a phrase."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if category == "So":
        return f" {character} "
    if category[0] not in "LNM" or name.startswith("VARIATION"):
        return " "
    alone = unicodedata.east_asian_width(character) == "W" or name.startswith(_UNSPACED)
    return f" {character} " if alone else character


_PLAIN, _SPACED = _Table(_plain), _Table(_spaced)


def fold(text: str) -> str:
    """Without case, accents or typography. Text in NFC keeps each character at its index."""
    return _PLAIN.apply(unicodedata.normalize("NFC", text)).lower()


def indexed(text: str) -> str:
    """What SQLite is given to cut into words."""
    return _SPACED.apply(fold(text))


@cache
def _joins(character: str) -> bool:
    """Whether a character is part of the same word as a letter beside it."""
    return character.isalnum() and _SPACED.apply(character) == character


def _starts(folded: str, needle: str, most: int) -> list[int]:
    """Where it occurs other than inside a longer word."""
    starts: list[int] = []
    open_start, open_end, size = _joins(needle[0]), _joins(needle[-1]), len(needle)
    start = folded.find(needle)
    while start >= 0 and len(starts) < most:
        end = start + size
        if (open_start and _joins(folded[start - 1 : start])) or (open_end and _joins(folded[end : end + 1])):
            end = start + 1
        else:
            starts.append(start)
        start = folded.find(needle, end)
    return starts


class Needles:
    """Pieces of folded text that must all occur."""

    def __init__(self, pieces: Iterable[str], whole: str) -> None:
        self.pieces = list(dict.fromkeys(pieces))
        self._whole = whole if len(self.pieces) > 1 else ""
        self._wraps = any(" " in piece for piece in self.pieces)  # a phrase may run over a line's end

    def score(self, folded: str) -> float:
        """BM25's weighing of repeats and length, plus a bonus for the query as it was typed. 0 for a miss."""
        folded = self._unwrapped(folded)
        length = len(folded) // 100 * 100  # bodies of much the same length tie, and then the newer wins
        total, damping = 0.0, 1.2 * (0.25 + 0.75 * length / USUAL_CHARS)
        for piece in self.pieces:
            if not (count := len(_starts(folded, piece, OCCURRENCES))):
                return 0
            total += count / (count + damping) / len(self.pieces)
        return total + 0.5 if self._whole and self._whole in folded else total

    def highlights(self, text: str) -> tuple[Span, ...]:
        merged: list[Span] = []
        for start, piece in self._matches(text, len(text)):
            end = start + len(piece)
            if merged and start <= merged[-1][1]:
                start, earlier_end = merged.pop()
                end = max(end, earlier_end)
            merged.append((start, end))
        return tuple(merged)

    def snippet(self, body: str, skip: int = 0) -> str:
        """One line around the match with the most pieces near it, past the first `skip` characters."""
        text = unicodedata.normalize("NFC", self._unwrapped(body[skip:]).strip())
        first, last = self._densest(text)
        start = max(0, min(first - LEAD_CHARS, len(text) - SNIPPET_CHARS))
        end = start + SNIPPET_CHARS
        if start and (space := text.find(" ", start - 1, first)) >= 0:
            start = space + 1
        if end < len(text) and (space := text.rfind(" ", max(last, end - 20), end + 1)) >= 0:
            end = space
        line = " ".join(text[start:end].split())
        if not line.isprintable():
            line = unicodedata.normalize("NFC", escape_controls(line))
        if start or skip:
            line = f"…{line}"
        return f"{line}…" if end < len(text) else line

    def _densest(self, text: str) -> Span:
        matches = self._matches(text, OCCURRENCES if len(self.pieces) > 1 else 1)

        def pieces_near(match: tuple[int, str]) -> int:
            reach = match[0] + SNIPPET_CHARS - LEAD_CHARS
            return len({piece for start, piece in matches if match[0] <= start <= reach - len(piece)})

        start, piece = max(matches[:64], key=pieces_near, default=(0, ""))
        return start, start + len(piece)

    def _matches(self, text: str, most: int) -> list[tuple[int, str]]:
        folded = fold(text)
        return sorted([(start, piece) for piece in self.pieces for start in _starts(folded, piece, most)])

    def _unwrapped(self, text: str) -> str:
        return " ".join(text.split()) if self._wraps else text


class Query(NamedTuple):
    phrases: list[str]  # for the index, which knows no punctuation
    exact: Needles
    loose: Needles | None  # the words without the punctuation, for when nothing has it


def parse(text: str) -> Query:
    whole = " ".join(fold(text).split())
    terms = [(phrase or term).strip() for phrase, term in _TERM.findall(whole)]
    words = [_WORD.findall(_SPACED.apply(term)) for term in terms]
    exact = Needles(terms, whole)
    loose = Needles(
        (word for term, its in zip(terms, words, strict=True) for word in _loosened(term, its)), whole
    )
    phrases = [f'"{" ".join(its)}"' for its in words if its]
    return Query(
        list(dict.fromkeys(phrases)), exact, loose if loose.pieces not in ([], exact.pieces) else None
    )


def _loosened(term: str, words: list[str]) -> list[str]:
    """The characters of a Chinese word stay together."""
    return [term] if "".join(words) == term and not any(map(_joins, term)) else words
