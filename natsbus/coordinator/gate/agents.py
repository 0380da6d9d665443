"""The directory as one caller sees it, and the agent that it means by a name."""

import unicodedata
from collections.abc import Iterable

from natsbus.coordinator.directory import ListedAgent
from natsbus.coordinator.gate.call import Call
from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.agents import Agent, AgentState
from natsbus.protocol.ops.runs import HOW_TO_OFFER
from natsbus.protocol.text import one_line, some_of
from natsbus.rules.decision import Actor
from natsbus.rules.directory import matches, preferred, repository_in

NAMED_IN_A_REFUSAL = 10
DISTINGUISHING = ("repository", "folder", "branch", "host", "machine", "about")


def visible_agents(call: Call) -> list[ListedAgent]:
    """Its own person's first, and among those and the others the running ones, and then by name."""
    found, person = filter(call.may_see_agent, call.directory), call.person
    return sorted(found, key=lambda agent: (agent.person != person, not agent.running, agent.name))


def address_of(call: Call, agent: ListedAgent) -> str:
    """The text by which the caller reaches an agent, whatever other people call theirs."""
    is_plain = len(agents_called(call, agent.name)) == 1 if call.linked else agent.person == call.person
    return agent.name if is_plain else f"{agent.person}/{agent.name}"


def agent_row(call: Call, agent: ListedAgent) -> Agent:
    listed = agent.listing
    return Agent(
        name=call.shown(listed.name),
        person=call.shown(agent.person),
        machine=call.shown(listed.machine),
        host=listed.host,
        repository=listed.repository,
        folder=listed.folder,
        branch=listed.branch,
        about=listed.about,
        state=call.rooms.judge.state(agent),
        runner=listed.runner,
    )


def report_state(call: Call, agent: ListedAgent, state: AgentState) -> None:
    call.rooms.judge.note_report(agent, state)


def find_agent(call: Call, written: str, *, exact: bool = False) -> Actor:
    """The one listed agent, other than the caller, that a text names. A refusal lists the candidates."""
    own = _own_listing(call)
    repository = own.terms.repository if own else repository_in("" if call.as_person else call.actor.name)
    found = candidates_for(call, written, exact=exact)
    person, text = addressed(call, written)
    if len({agent.person for agent in found}) == 1:  # or one could take another's questions by running
        found = preferred(found, text, repository)
    quoted = repr(written[:60])
    if found == [own]:
        raise _refusal(call, f"{quoted} is you.", own)
    if len(found) > 1:
        raise _refusal(call, f"{quoted} fits several agents.", own, found)
    if found:
        return actor_of(found[0])
    if _typed_name(call, written).casefold() == PERSON:
        signal = Hints(call.request.view, "ROOM", call.name).ask_person()
        raise BusError("invalid", "The user is no agent.", f"Ask them yourself, or in a room with {signal}.")
    if FullName.parse(_typed_name(call, written)).site:
        raise _refusal(call, "An agent of another site cannot be brought into a room of this one.", own)
    if person == call.person and not exact and (theirs := matches(_visible(call, call.directory), text)):
        raise _refusal(call, f"{quoted} fits only other people's agents.", own, theirs)
    refusal = _refusal(call, f"No listed agent is called {quoted}.", own)
    raise BusError(refusal.code, refusal.message, _across_links(call) + refusal.next, **refusal.details)


def _across_links(call: Call) -> str:
    """Why a name may be missing where sites are linked, to go before a next step."""
    if call.linked:
        return "A linked site sees an agent once its person has run `natsbus link share --agent`. "
    if call.people.has_links:
        return "That covers only this site: write a linked site's agent as AGENT@SITE. "
    return ""


def _typed_name(call: Call, written: str) -> str:
    name = FullName.parse(unicodedata.normalize("NFC", written.strip()).removeprefix("@"))
    return str(name.seen_from(call.site))


def _own_listing(call: Call) -> ListedAgent | None:
    return None if call.as_person else call.directory.on_machine(call.machine, call.actor.name)


def actor_of(agent: ListedAgent) -> Actor:
    return Actor(agent.name, agent.listing.machine)


def _visible(call: Call, agents: Iterable[ListedAgent]) -> list[ListedAgent]:
    return list(filter(call.may_see_agent, agents))


def addressed(call: Call, written: str) -> tuple[str, str]:
    """Among whose agents a text seeks, and what it seeks. It is the caller's person, unless it is `WHO/…`."""
    text = _typed_name(call, written)
    who, slash, rest = text.partition("/")
    who = who.strip().lower()
    is_own_name = any(agent.person == call.person for agent in call.directory.named(text))
    return (
        (who, rest.strip()) if slash and who in call.people.names and not is_own_name else (call.person, text)
    )


def agents_called(call: Call, written: str) -> list[ListedAgent]:
    """The agents of which a text is the full name: those of the person that it addresses, or else others'.

    Another person's name that holds a slash needs its `WHO/`, since it could pass for someone else's agent.
    """
    person, name = addressed(call, written)
    named = _visible(call, call.directory.named(name))
    found = [agent for agent in named if agent.person == person]
    if not found and person == call.person and (call.linked or "/" not in _typed_name(call, written)):
        found = named
    if len({agent.person for agent in found}) > 1:
        return found
    return [agent for agent in found if agent.name == name] or found


def candidates_for(call: Call, written: str, *, exact: bool = False) -> list[ListedAgent]:
    """The agents that a text fits best. The caller is meant only by its name, or where no other fits.

    Any fit among the caller's own person's agents goes before another person's full name. A colleague could
    otherwise take the questions to a repository by calling an agent after it.
    """
    person, text = addressed(call, written)
    named = agents_called(call, written)
    if exact or FullName.parse(text).site:  # as words, another site's agent could fit one of this site
        return [agent for agent in named if agent.name == text]
    if named and (call.linked or named[0].person == person):
        return named
    own = _own_listing(call)
    pool = _visible(
        call, call.directory if call.linked and person == call.person else call.directory.of(person)
    )
    others = [agent for agent in pool if agent is not own]
    return matches(others, text) or named or matches([own] if own in pool and own else [], text)


def _refusal(
    call: Call, problem: str, own: ListedAgent | None, candidates: list[ListedAgent] | None = None
) -> BusError:
    several_fit = bool(candidates)
    candidates = candidates or [agent for agent in visible_agents(call) if agent is not own]
    if not candidates:
        fix = f"An agent is listed once its host has started with natsbus installed. {HOW_TO_OFFER}"
        return BusError("invalid", f"{problem} No other agent is listed.", fix, agents=[])
    rows = [agent_row(call, agent) for agent in candidates[:NAMED_IN_A_REFUSAL]]
    differing = [field for field in DISTINGUISHING if len({getattr(row, field) for row in rows}) > 1]
    names = [
        _described(call.shown(address_of(call, agent)), row, differing)
        for agent, row in zip(candidates, rows, strict=False)
    ]
    names += [agent.name for agent in candidates[len(rows) :]]  # which are only counted
    problem += f" Agents: {some_of(names, NAMED_IN_A_REFUSAL)}."
    fix = "Ask one by its name, or by words that fit it alone."
    return BusError("invalid", problem, fix if several_fit else f"{fix} {HOW_TO_OFFER}", agents=rows)


def _described(name: str, row: Agent, fields: list[str]) -> str:
    """An agent's name with these of its fields, such as `mono:1a2b3c (folder apps/web; host codex)`."""
    facts = [f"{field} {text[:60]}" for field in fields if (text := getattr(row, field))]
    return one_line(name) + (f" ({'; '.join(facts)})" if facts else "")
