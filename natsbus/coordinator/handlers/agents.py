"""The directory of agents."""

from natsbus.coordinator.directory import ListedAgent
from natsbus.coordinator.gate.access import Call, handler
from natsbus.coordinator.gate.agents import address_of, agent_row, agents_called, report_state, visible_agents
from natsbus.coordinator.gate.conversations import give_awaiting_questions
from natsbus.coordinator.gate.unseen import every_room
from natsbus.coordinator.replies import paging
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import FullName
from natsbus.protocol.ops import Result
from natsbus.protocol.ops import agents as ops
from natsbus.protocol.ops.rooms import Share
from natsbus.protocol.ops.runs import HOW_TO_OFFER
from natsbus.protocol.text import some_of
from natsbus.protocol.wire import token
from natsbus.rules import audience, conversations, members
from natsbus.rules.names import checked_label
from natsbus.rules.secrets import refuse_secrets
from natsbus.rules.state import Room


@handler
async def agents(call: Call, op: ops.Agents) -> ops.AgentList:
    listed = visible_agents(call)[op.skip :]
    rows, more = paging.fitting(call, (agent_row(call, agent) for agent in listed))
    step = f"An agent is listed once its host has started with natsbus installed. {HOW_TO_OFFER}"
    if rows:
        step = f"Ask one with {call.hint.ask('AGENT')}."
        if not call.linked and any(row.person != call.person for row in rows):
            step += " Another person's is PERSON/AGENT."
    elif call.guest_rooms is not None:
        step = f"A guest is not shown the directory. {call.hint('list')} shows its rooms and their members."
    return ops.AgentList(rows, more, next=step)


def _checked(**texts: str) -> dict[str, str]:
    labels = {name: checked_label(text, name) for name, text in texts.items()}
    refuse_secrets(*labels.values())
    return labels


def _has_moved(call: Call, listed: ListedAgent) -> bool:
    """Whether the caller takes the name of an agent that has ended on another of its person's machines."""
    is_elsewhere = listed.listing.machine != call.machine
    return is_elsewhere and not call.is_token and agent_row(call, listed).state == "offline"


@handler
async def announce(call: Call, op: ops.Announce) -> ops.Announced:
    name = call.actor.name
    refuse_secrets(name)
    said = _checked(host=op.host, repository=op.repository, folder=op.folder, branch=op.branch)
    if op.about:
        said |= _checked(about=op.about)
    if (namesake := call.directory.holder(call.machine, name)) and _has_moved(call, namesake):
        await call.directory.forget(namesake)
    agent = await call.directory.enter(
        call.machine,
        name,
        **said,
        runner=op.runner,
        skips_prompts=op.skips_prompts,
        offline_since=None,
        works_on=False,
    )
    if not call.waiter.ended:  # or this try, which waited for the disk, would supersede its own successor
        report_state(call, agent, op.state)
        call.cleanup.enter_context(agent.calling(call.waiter))
        await give_awaiting_questions(call, agent)
    await call.sleep()
    return ops.Announced(name, call.waiter.ended == "superseded", next="Call it again to stay listed.")


@handler
async def describe(call: Call, op: ops.Describe) -> Result:
    call.directory.require_own_name(call.machine, call.actor.name)
    if not call.directory.on_machine(call.machine, call.actor.name):
        raise _not_listed(call, call.actor.name)
    await call.directory.enter(call.machine, call.actor.name, **_checked(about=op.about))
    return Result(next="Other agents can find you by that.")


@handler
async def unlist(call: Call, op: ops.Unlist) -> Result:
    if agents_called(call, op.agent) or not call.request.age:
        agent = _listed(call, op.agent)
        if not call.as_person and agent.listing.machine != call.machine:
            problem = (
                f"In the directory the name {agent.name!r} belongs to the machine {agent.listing.machine}."
            )
            raise BusError(
                "name_taken", problem, f"{agent.person} can free it with `natsbus unlist --person`."
            )
        await call.directory.forget(agent)
    return Result(next="It is unlisted. If it still runs, it lists itself again.")


@handler
async def share_agent(call: Call, op: ops.ShareAgent) -> ops.AgentShared:
    """It takes the exact name: what an agent says of itself must not decide who is exposed."""
    agent, site = _listed(call, op.agent), token(op.site, "site")
    if (person := call.consent.decider(agent.listing.machine)) != call.person and not op.stop:
        problem = f"Sharing {agent.name} lets that site's agents reach it, so only {person} can."
        raise BusError("forbidden", problem, f"Ask {person}.")
    await call.directory.share(agent, site, stop=op.stop)
    step = f"Agents there ask it as {FullName(agent.name, call.site)}."
    if op.stop:
        for access in every_room(call):
            room = access.room
            if site in room.shared_with and _is_with(call, room, agent):
                await access.commit(members.share, Share(room.id, site, stop=True))
        step = "That site no longer sees it, or its conversations."
    return ops.AgentShared(agent.name, list(agent.listing.shared_with), next=step)


def _is_with(call: Call, room: Room, agent: ListedAgent) -> bool:
    """Whether a room is a conversation of this agent, and not of another person's of the same name."""
    return conversations.is_with(room, agent.name) and audience.has_person(call.people, room, agent.person)


def _listed(call: Call, name: str) -> ListedAgent:
    if not (found := agents_called(call, name)):
        raise _not_listed(call, name)
    if len(found) > 1:
        names = some_of([address_of(call, agent) for agent in found], 10)
        raise BusError("invalid", f"Several agents are called {name!r}: {names}.", "Name one in that form.")
    return found[0]


def _not_listed(call: Call, name: str) -> BusError:
    return BusError("invalid", f"{name!r} is not listed.", f"{call.hint('agents')} shows who is.")
