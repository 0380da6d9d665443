"""What each of a host's hooks changes in a running agent, and what the hook then tells the model."""

import asyncio
from contextlib import suppress
from time import monotonic

from natsbus.hosts.host import NO_PROMPTS, Payload
from natsbus.hosts.runtime.notices import joined_lines, request_to_listen
from natsbus.hosts.runtime.running import RunningAgent
from natsbus.protocol.errors import BusError


async def on_hook(agent: RunningAgent, event: str, payload: Payload) -> str:
    """What to tell the agent at this event, if anything."""
    if payload.permission_mode and not payload.agent_id:  # a subagent may have a mode of its own
        agent.listing.skips_prompts = payload.permission_mode == NO_PROMPTS
        agent.listing.changed.set()
    if event in ("dialog", "approval"):
        return "" if agent.scripted else await agent.dialogs.on_hook(event, payload)
    if event != "wake":
        agent.dialogs.note_progress()
    if agent.scripted and (event == "wake" or not agent.identity.named):
        agent.attended.set()
        return ""
    conversation = payload.conversation_id
    if event in ("tool", "compact") and agent.identity.name_aside(conversation):
        return ""  # it runs out of view, and hears of its mail when it is shown again
    overlaps = agent.turn.begun and agent.prompted and agent.prompted == agent.identity.origin.conversation
    await agent.identity.enter(conversation, apart=agent.host.overlaps_turns and bool(overlaps))
    if event in ("start", "prompt"):
        agent.prompted = conversation
    agent.attended.set()
    agent.note_change()  # the conversation may have brought another name
    await agent.pusher.on_hook(event, payload, agent.news.patience)
    text = ""
    match event:
        case "start":  # which gives back what a restart or a compaction took; its mail still wakes
            await agent.news.look_briefly(scripted=agent.scripted)
            text = await agent.news.briefing()
        case "compact":
            agent.identity.record.compacted = True
        case "prompt":
            text = await _on_prompt(agent, payload)
            await agent.restart_counts()
        case "tool":
            text = await _on_tool(agent, payload)
        case "stop":
            text = await _on_stop(agent, payload)
        case "idle":
            agent.end_turn()
        case "wake":
            text = await _on_wake(agent, payload)
    agent.mark_due()
    return text


async def _on_prompt(agent: RunningAgent, payload: Payload) -> str:
    if not agent.host.prompt_takes_context:
        agent.turn.hear(payload.prompt, monotonic())
        return ""
    woken = agent.turn.prompt(monotonic(), payload.prompt)
    agent.note_turn()
    agent.identity.record.compacted |= agent.host.briefs_each_prompt
    if woken and not agent.identity.record.compacted:  # the notice is this prompt, and must not wait
        return ""
    return joined_lines(await _latest_news(agent), _ask_to_listen(agent, times=1, for_asks=agent.listed))


async def _on_tool(agent: RunningAgent, payload: Payload) -> str:
    for result in agent.turn.prove(payload.tool_response):
        with suppress(BusError, TimeoutError):  # the entries then come again
            await asyncio.wait_for(result.confirm(), agent.news.patience)
    if payload.agent_id:  # the mail is not for a subagent
        return ""
    return joined_lines(await _latest_news(agent), _ask_to_listen(agent, times=1))


async def _on_stop(agent: RunningAgent, payload: Payload) -> str:
    """Hold the agent for its mail, unless a wake can bring it, which the person sees as mail."""
    agent.turn.stop()
    text = ""
    if not (payload.stop_hook_active or agent.turn.wake_held):
        text = joined_lines("" if agent.wakers else await _latest_news(agent), _ask_to_listen(agent, times=2))
    if not text:
        agent.end_turn()
    return text


async def _on_wake(agent: RunningAgent, payload: Payload) -> str:
    agent.turn.asked_to_listen = 0
    if payload.hook_event_name == "UserPromptSubmit":
        agent.turn.hear(payload.prompt, monotonic())
        agent.begin_turn()
    # Earlier wake commands are left running, since the end of one would itself start a turn.
    text = await agent.wakers.next_notice(alone=not agent.host.wake_command())
    if text:
        agent.prompted = payload.conversation_id
    return text


async def _latest_news(agent: RunningAgent) -> str:
    await agent.news.look_briefly(scripted=agent.scripted)
    text = agent.news.tell(agent.due())
    if agent.identity.record.compacted:
        agent.identity.record.compacted = False
        return joined_lines(await agent.news.briefing(), text)
    return text


def _ask_to_listen(agent: RunningAgent, times: int, *, for_asks: bool = False) -> str:
    asks = agent.should_listen(for_asks=for_asks) and agent.turn.ask_to_listen(times)
    return request_to_listen(agent.host.wake_command()) if asks else ""
