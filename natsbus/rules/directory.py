"""Choosing the listed agent that a caller means."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

# A folder's name and a digest, and then the window's number if the folder has several.
_DEFAULT_NAME = re.compile(r"(.+):[0-9a-f]{6}(?:-\d+)?")
_PRECEDENCE = ("", "foreground", "offer")


def folded(text: str) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def words(text: str) -> frozenset[str]:
    """A text's runs of letters and digits. Combining marks are part of a word, unlike in a regex."""
    return frozenset("".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded(text)).split())


class Terms(NamedTuple):
    """What an agent can be named by, in folded case."""

    name: str
    repository: str
    host: frozenset[str]
    words: frozenset[str]
    runner: str = ""

    @classmethod
    def of(cls, name: str, repository: str, host: str, *other_texts: str) -> "Terms":
        everything = " ".join((name, repository, host, *other_texts))
        return cls(folded(name), folded(repository), words(host), words(everything))


class Candidate(Protocol):
    @property
    def terms(self) -> Terms: ...
    @property
    def running(self) -> bool: ...


C = TypeVar("C", bound=Candidate)


def matches(agents: Sequence[C], written: str) -> list[C]:
    """The agents that have a text as their name, or else as their repository, or else have all its words."""
    text, wanted = folded(written), words(written)
    named = [agent for agent in agents if agent.terms.name == text]
    if named or not text or _DEFAULT_NAME.fullmatch(text):
        return named
    in_repository = [agent for agent in agents if agent.terms.repository == text]
    return in_repository or [agent for agent in agents if wanted and wanted <= agent.terms.words]


def preferred(found: list[C], written: str, askers_repository: str) -> list[C]:
    """The running ones. Where only a host was named, those of them that are in the asker's repository.

    Of what is left, an agent with a window goes before a runner, and a runner before an offer.
    """
    found = [agent for agent in found if agent.running] or found
    wanted = words(written)
    near = [
        agent for agent in found if wanted <= agent.terms.host and agent.terms.repository == askers_repository
    ]
    found = near if near and askers_repository else found
    first = min((agent.terms.runner for agent in found), key=_PRECEDENCE.index, default="")
    return [agent for agent in found if agent.terms.runner == first]


def repository_in(name: str) -> str:
    """The repository that a default name starts with, or "" for any other name."""
    found = _DEFAULT_NAME.fullmatch(folded(name))
    return found[1] if found else ""
