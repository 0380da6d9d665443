"""Making what a program wrote fit for a room."""

import re
from collections.abc import Mapping

from natsbus.protocol.text import escape_controls
from natsbus.rules.secrets import find_secret
from natsbus.runners.environment import possible_secrets

REASON_CHARS = 1000
WITHHELD = "[credential]"

_TERMINAL_CODES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor movements
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # window titles, links and other strings
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)
_OTHER_SECRETS = re.compile(r"(?<=Bearer )\S{8,}|(?<=://)[^\s/@:]+:[^\s/@]+(?=@)")


def plain(text: str) -> str:
    """A text as a terminal would leave it, without its codes. A rewritten line keeps its last form."""
    lines = _TERMINAL_CODES.sub("", text.removeprefix("\ufeff")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()


def screened(text: str, environment: Mapping[str, str]) -> str:
    """A failure's text without credentials, whether they are known by their form or from the environment."""
    text = _OTHER_SECRETS.sub(WITHHELD, plain(text))
    for secret in possible_secrets(environment):
        text = text.replace(secret, WITHHELD)
    while found := find_secret(text):
        before, secret = text[: found[1]], text[found[1] :]
        rest = "" if secret.startswith("-----") else re.sub(r"^[\w-]+", "", secret)  # a key has many lines
        text = before + WITHHELD + rest
    return escape_controls(text).strip()


def with_its_words(sentence: str, said: str, environment: Mapping[str, str]) -> str:
    """A reason for a failure, followed by the end of what the program said."""
    words = screened(said, environment)
    if len(words) > REASON_CHARS:
        words = f"[…] {words[-REASON_CHARS:]}"
    return f"{sentence}: {words}" if words else f"{sentence}."
