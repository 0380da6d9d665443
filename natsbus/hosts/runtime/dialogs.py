"""A window's dialogs: whether one is open, and asking the user in a host that lacks MCP's elicitation.

natsbus never answers a dialog. What a host does not report as allowed by its user counts as refused.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from secrets import token_hex
from typing import Any, NamedTuple

from natsbus.hosts.host import QUESTION_FILE, Host, Payload
from natsbus.hosts.runtime.waking import FlagFile

PLUGIN_SECONDS = 8  # within which a window's plugin takes a question, if it runs


class ApprovalRequest(NamedTuple):
    """What the user must allow before one call of a tool."""

    tool: str
    text: str
    call: str  # a digest of the text and the arguments, so that an answer counts for no other call


@dataclass
class _Announced:
    """A call that the host is about to make, and for which it has been told to show its dialog."""

    question: ApprovalRequest
    shown: bool = False


class Dialogs:
    def __init__(self, host: Host, pid: int, on_change: Callable[[], None]) -> None:
        self.is_open = False  # as far as the host has reported
        # Gives the question for a tool and its arguments, if there is one. The MCP server sets it.
        self.question_for: Callable[[str, dict[str, Any]], Awaitable[ApprovalRequest | None]] | None = None
        self._host = host
        self._on_change = on_change
        self._watch: asyncio.Task[None] | None = None  # for an end of the open dialog that no hook reports
        self._announced: list[_Announced] = []
        self._file = FlagFile(QUESTION_FILE.format(pid=pid))
        self._one_at_a_time = asyncio.Lock()
        self._untaken: asyncio.Queue[str] = asyncio.Queue()  # the question that the plugin is to take
        self._answers: dict[str, asyncio.Future[bool]] = {}  # by a key that only the plugin is given

    def set_open(self, is_open: bool) -> None:
        if self._watch:
            self._watch.cancel()
        if is_open != self.is_open:
            self.is_open = is_open
            self._on_change()

    def note_opening(self) -> None:
        """The host is about to show a question of ours, and will call again once it has the answer."""
        if self._host.hides_dialog_end:  # any other reports all of its dialogs by itself
            self.set_open(True)

    def note_progress(self) -> None:
        """The agent has gone on. In a host that does not report a dialog's end, only that shows it."""
        if self._host.hides_dialog_end:
            self.set_open(False)

    def forget_calls(self) -> None:
        """A turn has ended, so an announced call that has not come was refused."""
        self._announced.clear()

    async def on_hook(self, event: str, payload: Payload) -> str:
        if event == "dialog":
            self._note_dialog(payload)
            return ""
        return await self._announce(payload) if self._host.asks_by == "hook" else self._serve_plugin(payload)

    async def ask(self, question: ApprovalRequest) -> bool | None:
        """Whether the user allows it. None means that they could not be asked."""
        if self._host.asks_by == "plugin":
            async with self._one_at_a_time:
                return await self._ask_by_plugin(question)
        # The host makes no call that its user has refused, so a call that follows its dialog is allowed.
        for announced in self._announced:
            if announced.question == question and announced.shown:
                self._announced.remove(announced)
                return True
        return None

    # By a hook before the call, which makes the host show its own dialog (Gemini CLI)

    async def _announce(self, payload: Payload) -> str:
        tool = payload.mcp_context.get("tool_name", "")
        if not (self.question_for and (question := await self.question_for(tool, payload.tool_input or {}))):
            return ""
        # An equal call that was announced earlier, and has not come, was refused.
        self._announced = [earlier for earlier in self._announced if earlier.question != question]
        self._announced.append(_Announced(question))
        return question.text

    def _note_dialog(self, payload: Payload) -> None:
        self.set_open(payload.open)
        if payload.open:
            self._watch = asyncio.create_task(self._close_if_cancelled(payload))
        if payload.details.get("serverName") == "natsbus":
            for announced in reversed(self._announced):
                if announced.question.tool == payload.details.get("toolName") and not announced.shown:
                    announced.shown = True
                    break

    async def _close_if_cancelled(self, payload: Payload) -> None:
        if await self._host.dialog_cancelled(payload):
            self.set_open(False)

    # By a plugin in the window, which watches for a file and then takes the question (OpenCode)

    async def _ask_by_plugin(self, question: ApprovalRequest) -> bool | None:
        key = token_hex()
        self._answers[key] = asyncio.get_running_loop().create_future()
        self._untaken.put_nowait(json.dumps({"key": key, "text": question.text}))
        self._file.set(True)
        try:
            await asyncio.wait_for(self._untaken.join(), PLUGIN_SECONDS)
            self.set_open(True)
            return await self._answers[key]
        except TimeoutError:
            return None
        finally:
            self._take()
            del self._answers[key]
            self._file.set(False)
            self.set_open(False)

    def _serve_plugin(self, payload: Payload) -> str:
        if not payload.key:
            return self._take()
        if (answer := self._answers.get(payload.key)) and not answer.done():
            answer.set_result(payload.allowed)
        return ""

    def _take(self) -> str:
        if self._untaken.empty():
            return ""
        self._untaken.task_done()
        return self._untaken.get_nowait()
