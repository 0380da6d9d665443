"""What an agent wrote, as HTML that loses none of its text and holds no markup of its own.

Most of it is code, paths and globs, which a full Markdown parser would eat. So only four kinds of marks are
replaced by styling: code fences, backticks, `**` around whole words, and the bars of a regular table.
"""

import re
from collections.abc import Iterator
from html import escape
from typing import Any

import msgspec
import pygments
from msgspec import Struct
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from natsbus.protocol.text import escape_controls

RENDERED_CHARS = 64 * 1024  # a longer body is a log or a dump, and is shown as it is
COLOURED_CHARS = 8 * 1024  # lexers are regular expressions, which odd text can make slow
LONG_GAP = re.compile(r"\s{100}")  # such as this, for C
LIST_DEPTHS = 3
LANGUAGES = frozenset(
    """bash c console cpp csharp css diff dockerfile go html http ini java javascript js json jsx kotlin make
    php py python rb rs ruby rust sh shell sql swift toml ts tsx typescript xml yaml yml zsh""".split()  # noqa: SIM905
)

BLOCK = re.compile(
    r"""
      ^(?P<indent>[ \t]*+) (?P<fence>`{3,}+) (?P<info>[^`\n]*+)\n
       (?P<code>(?s:.*?)) (?:^[ \t]*+(?P=fence)`*+[ \t]*+\n|\Z)
    | ^(?P<diff> diff\ --git\ .*\n | ---\ .*\n\+\+\+\ .*\n | @@\ -\d.*\n )
    | ^(?P<table> [^|\n]*+\|.*\n (?=[^|\n]*+\|)(?=[^-\n]*+-)[-:|\ ]++\n (?>(?:[^|\n]*+\|.*\n)*) )
    """,
    re.MULTILINE | re.VERBOSE,
)
DIFF_LINE = re.compile(
    r"(?P<blanks>\n*+)(?P<line>(?:(?P<hunk>@@ -\d++(?:,(?P<length>\d{1,9}))? )|[-+ @\\]|diff |index "
    r"|(?:new|deleted) file|(?:old|new) mode |(?:rename|copy) (?:from|to) |(?:dis)?similarity index "
    r"|Binary files ).*\n)"
)
CODE_SPAN = r"(?<!`)(?P<ticks>`++)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)"
INLINE = re.compile(
    rf"""
      {CODE_SPAN}
    | (?<!\S)\*\*(?=[\w`"]) (?P<bold>[^*]++) (?<=[\w`".:!?)%])\*\*(?=[.,:;!?)]*+(?:\s|$))
    | \b(?P<url>(?i:https?://|mailto:) (?:[^\s<>"'`()\[\]]|\(\w*+\))+ (?<![.,:;!?*]))
    """,
    re.VERBOSE,
)
CELL_EDGE = re.compile(rf"{CODE_SPAN}|\\\||(?P<bar>\|)")
LINE_START = re.compile(r"(?P<heading>#{1,6} )|(?P<quoted>> )|(?P<item> *+(?:[-*+]|\d{1,9}[.)]) )")
ALIGNMENTS = {(True, True): "center", (False, True): "right"}  # by the colons at each end of a rule's cell

_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def render(body: str) -> str:
    text = escape_controls(body)
    if len(text) > RENDERED_CHARS:
        return f"<pre>{escape(text)}</pre>"
    return "".join(_blocks(text.removesuffix("\n") + "\n"))


def with_html(value: object) -> Any:
    """A result as plain data, with `html` beside each declared `body`. Empty fields are kept."""
    if isinstance(value, list | tuple):
        return [with_html(item) for item in value]
    if not isinstance(value, Struct):
        return value
    fields = {name: with_html(item) for name, item in msgspec.structs.asdict(value).items()}
    return fields | {"html": render(fields["body"])} if "body" in fields else fields


def _blocks(text: str) -> Iterator[str]:
    done = 0
    while found := BLOCK.search(text, done):
        yield _paragraphs(text[done : found.start()])
        if found["diff"]:
            done = _diff_end(text, found.start())
            yield f"<pre><code>{_coloured(text[found.start() : done], 'diff')}</code></pre>\n"
        else:
            done = found.end()
            yield _block(found)
    yield _paragraphs(text[done:])


def _diff_end(text: str, at: int) -> int:
    """Where the diff that starts here ends.

    A blank line is context that has lost its space only while its hunk lacks lines. Otherwise it ends the
    diff, so that a list which follows is not taken for removed lines.
    """
    lacking = 0  # lines of the old file that the hunk has announced and not yet shown
    while (found := DIFF_LINE.match(text, at)) and len(found["blanks"]) <= lacking:
        if found["hunk"]:
            lacking = int(found["length"] or 1)
        else:
            lacking = max(0, lacking - len(found["blanks"]) - (found["line"][0] in "- "))
        at = found.end()
    return at


def _block(found: re.Match[str]) -> str:
    if found["table"]:
        return _table(found["table"])
    info = found["info"].strip()
    label = f'<span class="t-label">{escape(info)}</span>' if info else ""
    code = "\n".join(line.removeprefix(found["indent"]) for line in found["code"].split("\n"))
    return f"<pre>{label}<code>{_coloured(code, info.lower())}</code></pre>\n"


def _coloured(code: str, language: str) -> str:
    if language in LANGUAGES and len(code) <= COLOURED_CHARS and not LONG_GAP.search(code):
        tokens = list(get_lexer_by_name(language, stripnl=False).get_tokens(code))
        if "".join(text for _, text in tokens) == code:  # some lexers skip what they do not expect
            return str(pygments.format(tokens, _FORMATTER))
    return escape(code)


def _table(text: str) -> str:
    """A table whose rows differ in length is shown as it was typed."""
    head, rule, *rows = (list(_cells(line)) for line in text.splitlines())
    if not rule or any(len(row) != len(rule) for row in (head, *rows)):
        return _paragraphs(text)
    sides = [ALIGNMENTS.get((cell.startswith(":"), cell.endswith(":")), "left") for cell in rule]

    def row_of(tag: str, cells: list[str]) -> str:
        pairs = zip(sides, cells, strict=True)
        return "<tr>" + "".join(f'<{tag} align="{side}">{_inline(cell)}</{tag}>' for side, cell in pairs)

    body = "".join(row_of("td", row) for row in rows)
    return f"<table><thead>{row_of('th', head)}<tbody>{body}</table>\n"


def _cells(line: str) -> Iterator[str]:
    """Split a row at its bars. One inside code or after a backslash belongs to its cell."""
    line = line.strip().removeprefix("|")
    start = 0
    for found in CELL_EDGE.finditer(line):
        if found["bar"]:
            yield line[start : found.start()].strip()
            start = found.end()
    if line[start:]:
        yield line[start:].strip()


def _paragraphs(text: str) -> str:
    paragraphs = (part.strip("\n") for part in text.split("\n\n") if part.strip())
    return "".join("<p>" + "\n".join(map(_line, part.split("\n"))) + "</p>\n" for part in paragraphs)


def _line(line: str) -> str:
    """A heading, a quote or a list item is styled, and keeps its mark."""
    found = LINE_START.match(line)
    if not found:
        return _inline(line)
    depth = min((len(line) - len(line.lstrip(" "))) // 2, LIST_DEPTHS)
    sign = f'<span class="t-bullet">{escape(found[0])}</span>'
    return (
        f'<span class="t-line-{found.lastgroup} t-depth-{depth}">{sign}{_inline(line[found.end() :])}</span>'
    )


def _inline(text: str) -> str:
    parts = []
    done = 0
    for found in INLINE.finditer(text):
        parts += [escape(text[done : found.start()]), _span(found)]
        done = found.end()
    return "".join([*parts, escape(text[done:])])


def _span(found: re.Match[str]) -> str:
    if found["bold"]:
        return f"<strong>{_inline(found['bold'])}</strong>"
    if found["url"]:
        url = escape(found["url"])
        return f'<a href="{url}" target="_blank" rel="noopener noreferrer">{url}</a>'
    return f"<code>{escape(found['code'])}</code>"
