"""The directory as one caller sees it, and the agent that it means by a name."""

import unicodedata

from natsbus.coordinator.directory import ListedAgent
from natsbus.coordinator.gate.call import Call
from natsbus.protocol.entries import PERSON
from natsbus.protocol.errors import BusError
from natsbus.protocol.hints import Hints
from natsbus.protocol.names import FullName
from natsbus.protocol.ops.agents import Agent
from natsbus.protocol.text import one_line, some_of
from natsbus.rules.decision import Actor
from natsbus.rules.directory import folded, matches, preferred, repository_in

NAMED_IN_A_REFUSAL = 10
DISTINGUISHING = ("repository", "folder", "branch", "host", "machine", "about")


def visible_agents(call: Call) -> list[ListedAgent]:
    """The running ones first, then by name."""
    found = filter(call.may_see_agent, call.directory)
    return sorted(found, key=lambda agent: (not agent.running, agent.name))


def agent_row(call: Call, agent: ListedAgent) -> Agent:
    listed = agent.listing
    return Agent(
        name=call.shown(listed.name),
        machine=call.shown(listed.machine),
        host=listed.host,
        repository=listed.repository,
        folder=listed.folder,
        branch=listed.branch,
        about=listed.about,
        state=call.rooms.judge.state(agent),
    )


def find_agent(call: Call, written: str, *, exact: bool = False) -> Actor:
    """The one listed agent, other than the caller, that a text names. A refusal lists the candidates."""
    own = _own_listing(call)
    repository = own.terms.repository if own else repository_in("" if call.as_person else call.actor.name)
    found = preferred(candidates_for(call, written, exact=exact), _typed_name(call, written), repository)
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
    raise _refusal(call, f"No listed agent is called {quoted}.", own)


def _typed_name(call: Call, written: str) -> str:
    name = FullName.parse(unicodedata.normalize("NFC", written.strip()).removeprefix("@"))
    return str(name.seen_from(call.site))


def _own_listing(call: Call) -> ListedAgent | None:
    return None if call.as_person else call.directory.on_machine(call.machine, call.actor.name)


def actor_of(agent: ListedAgent) -> Actor:
    return Actor(agent.name, agent.listing.machine)


def candidates_for(call: Call, written: str, *, exact: bool = False) -> list[ListedAgent]:
    """The agents that a text fits best. The caller is meant only by its name, or where no other fits."""
    text = _typed_name(call, written)
    directory, own = call.directory, _own_listing(call)
    named = directory.get(text)
    if named and call.may_see_agent(named):
        return [named]
    # As words, the name of another site's agent could fit one of this site.
    if exact or FullName.parse(text).site:
        return []
    if own and own.terms.name == folded(text):
        return [own]
    others = [agent for agent in directory if agent is not own and call.may_see_agent(agent)]
    return matches(others, text) or matches([own] if own else [], text)


def _refusal(
    call: Call, problem: str, own: ListedAgent | None, candidates: list[ListedAgent] | None = None
) -> BusError:
    candidates = candidates or [agent for agent in visible_agents(call) if agent is not own]
    if not candidates:
        fix = "An agent is listed once its host has started with natsbus installed."
        return BusError("invalid", f"{problem} No other agent is listed.", fix, agents=[])
    rows = [agent_row(call, agent) for agent in candidates[:NAMED_IN_A_REFUSAL]]
    differing = [field for field in DISTINGUISHING if len({getattr(row, field) for row in rows}) > 1]
    names = [_described(row, differing) for row in rows] + [agent.name for agent in candidates[len(rows) :]]
    problem += f" Agents: {some_of(names, NAMED_IN_A_REFUSAL)}."
    return BusError("invalid", problem, "Ask one by its name, or by words that fit it alone.", agents=rows)


def _described(row: Agent, fields: list[str]) -> str:
    """An agent's name with these of its fields, such as `mono:1a2b3c (folder apps/web; host codex)`."""
    facts = [f"{field} {text[:60]}" for field in fields if (text := getattr(row, field))]
    return one_line(row.name) + (f" ({'; '.join(facts)})" if facts else "")
