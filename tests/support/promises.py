"""Two promises that are checked behind every test whose coordinator runs in the test's own process."""

import ast
import inspect
import re
import shlex
from contextvars import ContextVar
from functools import cache

import typer

from natsbus.cli.app import application
from natsbus.client.bus import Bus
from natsbus.coordinator.gate.call import Call
from natsbus.coordinator.service.dispatch import Dispatcher
from natsbus.coordinator.storage.room_log import RoomLog
from natsbus.mcp.server import toolset
from natsbus.packets import Packets
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import fields_of
from natsbus.protocol.hints import Hints

stored_events = ContextVar("stored_events", default=None)  # by the request that this task serves


def watch_refusals(patch, broken):
    """Note each request that was refused after it had stored events."""
    dispatch, commit = Dispatcher._dispatch, RoomLog.commit

    async def watched_dispatch(self, message, *arguments):
        stored_events.set(stored := [])
        try:
            return await dispatch(self, message, *arguments)
        except BusError as refusal:
            # A wait may have joined, as it was asked to, long before its room or its seat went.
            lost_access = refusal.code in ("room_not_found", "not_a_member", "name_taken") and slept.get()
            if stored and refusal.code != "unconfirmed" and not lost_access:
                broken.append(f"{message.subject} was refused with {refusal.code} after storing {stored}")
            raise

    async def watched_commit(self, command_id, decide, *arguments):
        events = []

        def deciding(*inputs):
            events.clear()
            decided = decide(*inputs)
            events.extend(decided[0])
            return decided

        done = await commit(self, command_id, deciding, *arguments)
        if stored_events.get() is not None and not done.replayed:
            stored_events.get().extend(events)
        return done

    slept, sleep = ContextVar("slept", default=False), Call.sleep
    patch(Call, "sleep", lambda call: slept.set(True) and sleep(call))
    patch(Dispatcher, "_dispatch", watched_dispatch)
    patch(RoomLog, "commit", watched_commit)


def watch_next_steps(patch, spelled):
    """Note each next step that is spelled, with its view."""
    spell = Hints.__call__

    def watched(self, *arguments, **options):
        text = spell(self, *arguments, **options)
        spelled.add((self.view, text))
        return text

    patch(Hints, "__call__", watched)


def fault_of_step(view, text):
    """What is wrong with a suggested call, or "" if it exists and has its required arguments."""
    if text.startswith("`"):
        return _fault_of_command(shlex.split(text[1:-1])[1:])
    call = ast.parse(re.sub(r"(?<=[( ])as=", "as_=", text), mode="eval").body
    given = {keyword.arg.removesuffix("_") for keyword in call.keywords}
    known, required = _signatures(view).get(call.func.id, (None, None))
    if known is None:
        return "there is no such call"
    return f"it takes {known} and needs {required}" if given - known or required - given else ""


@cache
def _signatures(view):
    if view == "mcp":
        schemas = {tool.name: tool.schema for tool in toolset().tools}
        return {name: (set(s["properties"]), set(s.get("required", ()))) for name, s in schemas.items()}
    if view == "packets":
        methods = inspect.getmembers(Packets, inspect.iscoroutinefunction)
        parameters = {name: list(inspect.signature(f).parameters.values())[1:] for name, f in methods}
        return {
            name: ({p.name for p in listed}, {p.name for p in listed if p.default is p.empty})
            for name, listed in parameters.items()
        }
    declared = {name: fields_of(f.declaration) for name, f in vars(Bus).items() if hasattr(f, "declaration")}
    return {
        name: (set(fields), {field.name for field in fields.values() if field.required})
        for name, fields in declared.items()
    }


@cache
def _root_command():
    return typer.main.get_command(application())


def _fault_of_command(words):
    command = _root_command()
    try:
        while hasattr(command, "commands"):
            command, words = command.commands[words[0]], words[1:]
        command.make_context("natsbus", words)
    except Exception as error:
        return repr(error)
    return ""
