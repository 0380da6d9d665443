"""Whether a line that is stored outside any entry, such as a claim's reason, repeats erased text."""

import re
from collections.abc import Collection, Iterable

LEAST_CHARS = 8  # a shorter piece turns up in other text by chance
_LONG_WORD = re.compile(rf"[^\W_]{{{LEAST_CHARS},}}")


class ErasedText:
    """Some texts, which are compared without regard to case or spacing."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._texts = set(filter(None, map(_plain, texts)))

    def __bool__(self) -> bool:
        return bool(self._texts)

    def is_repeated_in(self, line: str) -> bool:
        """The line holds one of the texts whole, or one of them holds a telling piece of the line."""
        line = _plain(line)
        pieces = _telling_pieces(line)
        return bool(line) and any(
            text == line
            or (len(text) >= LEAST_CHARS and text in line)
            or any(each in text for each in pieces)
            for text in self._texts
        )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _telling_pieces(line: str) -> Collection[str]:
    """The line, unless it is one ordinary word, and its words that mix letters and digits, as keys do."""
    pieces = {word for word in _LONG_WORD.findall(line) if not (word.isalpha() or word.isdigit())}
    if len(line) >= LEAST_CHARS and not line.isalpha():
        pieces.add(line)
    return pieces
