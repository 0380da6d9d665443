"""The tools for tasks, the backlog and claims."""

from typing import Any

from natsbus.client.bus import Bus
from natsbus.mcp.native import pick, tool
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import Field, build
from natsbus.protocol.ops import Result, teams
from natsbus.protocol.ops import claims as claim_ops
from natsbus.protocol.ops.board import Backlog
from natsbus.protocol.ops.steering import Dismiss, Reassign
from natsbus.protocol.views import AsTool


@tool(
    AsTool("next_task"),
    *pick(teams.NextTask, "room role timeout"),
    Field("prompt", bool, "Get your role's instructions instead."),
)
async def _next_task(bus: Bus, given: dict[str, Any]) -> Result:
    """Join a team in a role and wait for a task, or for your parts' results."""
    if given.pop("prompt", False):
        return await bus.call(build(teams.SystemPrompt, _only(given, "room role")))
    return await bus.call(build(teams.NextTask, given))


@tool(
    AsTool("delegate", effect="removes"),
    *(field._replace(help="") for field in pick(teams.Delegate, "room role message? next_role")),
    *pick(teams.Delegate, "after"),
    Field("action", choices=("add", "reassign", "drop")),
    *map(Field, ("task_id", "agent", "key")),
    *pick(teams.Delegate, "allow_secret"),
)
async def _delegate(bus: Bus, given: dict[str, Any]) -> Result:
    """Give next_role a part of your task, to run beside others. Or reassign or drop task_id."""
    action = given.pop("action", "reassign" if "task_id" in given and "message" not in given else "add")
    if action == "reassign":
        return await bus.call(build(Reassign, _only(given, "room role task_id agent")))
    if action == "drop":
        return await bus.call(build(Dismiss, _only(given, "room role task_id")))
    if "agent" in given:
        raise BusError(
            "invalid", "A new part goes to a role.", "Give `next_role`, and then reassign the part."
        )
    given.pop("task_id", None)  # the caller's own, as handoff takes it
    return await bus.call(build(teams.Delegate, given))


def _only(given: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: given.get(name) for name in names.split()}


@tool(
    AsTool("backlog"),
    *pick(Backlog, "room action role content task_id priority skip allow_secret"),
    Field("key"),
)
async def _backlog(bus: Bus, given: dict[str, Any]) -> Result:
    """Keep a team's work for later. `promote` makes an item a task."""
    return await bus.call(build(Backlog, given))


@tool(
    AsTool("claim", effect="removes"),
    *pick(claim_ops.Claim, "room globs? ttl shared reason"),
    Field("action", choices=("claim", "release", "list", "check")),
)
async def _claim(bus: Bus, given: dict[str, Any]) -> Result:
    """Lease paths before you edit them (all or none), release them, list claims, or check files."""
    room, globs = given["room"], given.get("globs")
    action = given.pop("action", "claim" if "globs" in given else "list")
    if action == "claim":
        return await bus.call(build(claim_ops.Claim, given))
    if action == "release":
        return await bus.call(build(claim_ops.Release, {"room": room, "globs": globs}))
    return await bus.call(
        build(claim_ops.Claims, {"room": room, "paths": globs if action == "check" else None})
    )
