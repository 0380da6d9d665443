"""Stepping into a team's work: dropping or reassigning a task, giving an agent a role, and ending it all."""

from typing import Annotated

from msgspec import Meta

from natsbus.protocol.ops import Line, Op, Result, RoomRef
from natsbus.protocol.ops.rooms import Changed
from natsbus.protocol.ops.teams import (
    Delegate,
    Handoff,
    NextTask,
    SystemPrompt,
    TaskId,
    TaskResult,
    Unnamed,
)
from natsbus.protocol.views import AsCommand

GiversRole = Annotated[Line, Meta(description="Your role, to act as the agent that gave the task.")]


class Dismiss(Op[TaskResult], frozen=True):
    """Accept what a team handed to you with no reply, or drop a task that is not finished."""

    verb = "dismiss"
    access = "member"
    must_own = "task"
    writes = True
    command = AsCommand(
        "dismiss", "Teams", "dismiss ROOM t12", arguments="room task_id", options="role", team=True
    )

    room: RoomRef
    task_id: TaskId
    role: GiversRole = ""
    unnamed: Unnamed = False

    @property
    def as_person(self) -> bool:
        return not self.role


class Reassign(Op[TaskResult], frozen=True):
    """Give a task to another agent, with its holder's claims."""

    verb = "reassign"
    access = "member"
    must_own = "task"
    writes = True
    command = AsCommand(
        "reassign",
        "Teams",
        "reassign ROOM t12 --agent builder-2",
        arguments="room task_id",
        options="agent role",
        team=True,
    )

    room: RoomRef
    task_id: TaskId
    agent: Annotated[Line, Meta(description="A member or a listed agent. Default: anyone in its role.")] = ""
    role: GiversRole = ""
    unnamed: Unnamed = False

    @property
    def as_person(self) -> bool:
        return not self.role


class Assigned(Result):
    room: str
    agent: str
    role: str
    status: str = ""  # "held", if it awaits the consent of the agent's person


class Assign(Op[Assigned], frozen=True):
    """Give a listed agent a role and wake it, with no prompt to paste."""

    verb = "assign"
    access = "person"
    writes = True
    command = AsCommand("assign", "Teams", "assign ROOM builder backend", arguments="room role agent")

    room: RoomRef
    role: Annotated[Line, Meta(description="A role of the team.")]
    agent: Annotated[Line, Meta(description="A name that `natsbus agents` lists, or its repository.")]


class Complete(Op[Changed], frozen=True):
    """End a team's room."""

    verb = "complete"
    access = "person"
    must_own = "room"
    writes = destroys = True
    command = AsCommand("complete", "Teams", "complete ROOM", team=True, asks=True)

    room: RoomRef


RoleOp = NextTask | Delegate | Handoff | Dismiss | Reassign | SystemPrompt  # those that take `unnamed`
