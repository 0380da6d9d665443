"""The tools for tasks and claims."""

from typing import Annotated, Literal

from msgspec import Meta

from natsbus.client.bus import Bus
from natsbus.mcp.native import tool
from natsbus.protocol.fields import build, build_from_call
from natsbus.protocol.ops import Result
from natsbus.protocol.ops.claims import Claim, Globs, Reason, Shared, Ttl
from natsbus.protocol.ops.steering import Dismiss, Reassign
from natsbus.protocol.ops.teams import After, Delegate


@tool()
async def next_task(
    bus: Bus,
    room: str,
    role: str,
    timeout: float = 50,
    prompt: Annotated[bool, Meta(description="Get your role's instructions instead.")] = False,
) -> Result:
    """Join a team in a role and wait for a task, or for your parts' results."""
    return await (bus.system_prompt(room, role) if prompt else bus.next_task(room, role, timeout))


@tool("removes")
async def delegate(
    bus: Bus,
    room: str,
    role: str,
    message: str | None = None,
    next_role: str = "",
    after: After | None = None,
    action: Literal["add", "reassign", "drop"] | None = None,
    task_id: str | None = None,
    agent: str | None = None,
    key: str = "",
    allow_secret: bool = False,
    files: list[str] | None = None,
) -> Result:
    """Give next_role or agent a part of your task, to run beside others. Or reassign or drop task_id."""
    task = {"room": room, "role": role, "task_id": task_id}
    if action == "reassign" or (not action and task_id and not message):
        return await bus.call(build(Reassign, task | {"agent": agent}))
    if action == "drop":
        return await bus.call(build(Dismiss, task))
    # A `task_id` is the caller's own, as for handoff.
    options = {"agent": agent, "key": key, "allow_secret": allow_secret, "files": files}
    return await bus.call(build_from_call(Delegate, (room, role, message, next_role, after), options))


@tool("removes")
async def claim(
    bus: Bus,
    room: str,
    globs: Globs | None = None,
    ttl: Ttl | None = None,
    shared: Shared = False,
    reason: Reason = "",
    action: Literal["claim", "release", "list", "check"] | None = None,
) -> Result:
    """Claim paths before you edit them (all or none), release them, list claims, or check files."""
    if action == "claim" or (not action and globs is not None):
        return await bus.call(build_from_call(Claim, (room, globs, ttl, shared, reason), {}))
    if action == "release":
        return await bus.release(room, globs)
    return await bus.claims(room, globs if action == "check" else None)
