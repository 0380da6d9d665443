"""Whether a glob with no braces matches a file, and whether some path could match two such globs.

`*`, `?` and `[…]` stay within a name and `**` spans folders. Case is ignored, since it is on some of
the machines that share a repository. No comparison takes more steps than the product of the two lengths.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from posixpath import splitext
from typing import TypeVar

from natsbus.rules.glob_syntax import PIECE

T = TypeVar("T")

Letters = tuple[tuple[int, int], ...]  # ranges of code points
Reading = tuple[Letters | None, ...]  # None is `*`
Name = tuple[Reading, ...]  # the ways to read one name
Pattern = tuple[Name | None, ...]  # None is `**`

_LAST = 0x10FFFF
_ROUTE = re.compile(r"[\w.-]*+(\[++[\w.=-]++\]++[\w.-]*+)+")  # web frameworks really name files `[id].tsx`


def covers(glob: str, path: str) -> bool:
    """Whether a glob matches a file, whose own name is taken literally."""
    path = path.lower()
    if _is_under(path, glob):
        return True
    return path.startswith(_fixed_start(glob)) and bool(_regex(glob).fullmatch(f"{path}/"))


def overlap(one: str, other: str) -> bool:
    start, other_start = _fixed_start(one), _fixed_start(other)
    if not (start.startswith(other_start) or other_start.startswith(start)):  # as most pairs do
        return False
    if _is_under(one, other) or _is_under(other, one):
        return True
    if _is_one_file(other):
        return covers(one, other)
    if _is_one_file(one):
        return covers(other, one)
    return _meet(_pattern(one), _pattern(other), _names_meet)


def _is_under(text: str, glob: str) -> bool:
    """What looks like one file, such as `v1.2`, is a folder where something is spelled as lying under it."""
    return _is_one_file(glob) and text.lower().startswith(f"{glob.lower()}/")


@lru_cache(4096)
def _fixed_start(glob: str) -> str:
    return re.split(r"/?[*?\[]", glob.lower(), maxsplit=1)[0]


@lru_cache(4096)
def _is_one_file(glob: str) -> bool:
    return _fixed_start(glob) == glob.lower() and bool(splitext(glob)[1])


# Parsing


@lru_cache(4096)
def _pattern(glob: str) -> Pattern:
    """A last name with no wildcard and no extension may be a folder, so it covers what is under it."""
    names = glob.lower().split("/")
    if not re.search(r"[*?]", names[-1]) and (names[-1].endswith("]") or not splitext(names[-1])[1]):
        names.append("**")
    return tuple(None if name == "**" else _readings(name) for name in names)


def _readings(name: str) -> Name:
    as_glob = tuple(map(_piece, PIECE.findall(name)))
    return (as_glob, tuple(map(_piece, name))) if _ROUTE.fullmatch(name) else (as_glob,)


@lru_cache(4096)
def _piece(text: str) -> Letters | None:
    if text[0] == "*":
        return None
    if len(text) == 1:
        return ((0, _LAST),) if text == "?" else ((ord(text), ord(text)),)
    negated = text[1] in "!^"
    inside = text[2:-1] if negated else text[1:-1]
    found = re.findall("(.)(?:-(.))?", inside, re.DOTALL)
    ranges = sorted((ord(low), ord(high or low)) for low, high in found if low <= (high or low))
    if not negated:
        return tuple(ranges)
    gaps, start = [], 0
    for low, high in [*ranges, (_LAST + 1, _LAST + 1)]:
        if start < low:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return tuple(gaps)


# Matching a file


@lru_cache(4096)
def _regex(glob: str) -> re.Pattern[str]:
    """It matches a path that has a slash after each name."""
    return re.compile(_with_runs(_pattern(glob), _name_regex, any_item="(?:[^/]*+/)"))


def _name_regex(name: Name) -> str:
    readings = (_with_runs(reading, _letters_regex, any_item="[^/]") for reading in name)
    return f"(?>(?:{'|'.join(readings)})/)"


def _letters_regex(letters: Letters) -> str:
    if letters == ((0, _LAST),):
        return "[^/]"
    if len(letters) == 1 and letters[0][0] == letters[0][1]:
        return re.escape(chr(letters[0][0]))
    ranges = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in letters)
    return f"(?!/)[{ranges}]" if ranges else "(?!)"


def _with_runs(items: Sequence[T | None], spell: Callable[[T], str], any_item: str) -> str:
    """A regex in which None stands for any run of items.

    What lies between two runs is matched at its first fit, atomically, or backtracking would be exponential.
    """
    stretches = [""]
    for item in items:
        if item is None:
            stretches.append("")
        else:
            stretches[-1] += spell(item)
    if len(stretches) == 1:
        return stretches[0]
    first, *middle, last = stretches
    return first + "".join(f"(?>{any_item}*?{stretch})" for stretch in middle) + f"{any_item}*{last}"


# Comparing two globs


def _names_meet(one: Name, other: Name) -> bool:
    return any(_meet(a, b, _letters_meet) for a in one for b in other)


def _letters_meet(one: Letters, other: Letters) -> bool:
    return any(low <= top and bottom <= high for low, high in one for bottom, top in other)


def _meet(one: Sequence[T | None], other: Sequence[T | None], same: Callable[[T, T], bool]) -> bool:
    """Whether some sequence fits both, where None stands for any run of items."""
    if None in one and None in other:  # the two runs absorb both middles, so only the ends can clash
        return _ends_meet(one, other, same) and _ends_meet(one[::-1], other[::-1], same)
    pattern, fixed = (one, other) if None in one else (other, one)
    reached = {0}  # how many of the fixed items the pattern so far can account for
    for item in pattern:
        if item is None:
            reached = set(range(min(reached), len(fixed) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(fixed) and same(item, fixed[n])}  # type: ignore[arg-type]
        if not reached:
            return False
    return len(fixed) in reached


def _ends_meet(one: Sequence[T | None], other: Sequence[T | None], same: Callable[[T, T], bool]) -> bool:
    for a, b in zip(one, other, strict=False):
        if a is None or b is None:
            break
        if not same(a, b):
            return False
    return True
