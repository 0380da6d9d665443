"""Waking Codex. Its windows share a daemon, which runs their threads and speaks JSON-RPC on a socket."""

import asyncio
import json
import secrets
import subprocess
from contextlib import suppress
from itertools import count
from typing import Any

from websockets.asyncio.client import ClientConnection, unix_connect
from websockets.exceptions import WebSocketException

from natsbus import __version__
from natsbus.hosts.codex import HOOK_TOOL
from natsbus.hosts.host import HOOK_SECONDS
from natsbus.hosts.processes import arguments_of
from natsbus.hosts.runtime.mailbox import RETRY_SECONDS
from natsbus.hosts.runtime.push import SETTLING_SECONDS, Push
from natsbus.hosts.runtime.running import RunningAgent
from natsbus.hosts.runtime.starting import StartingFile
from natsbus.racing import first_of

GREETING = "identify"  # the event with which a server learns its thread's id, from the call's `_meta`
DIALOG_FLAGS = {"waitingOnApproval", "waitingOnUserInput"}


class DaemonRefusal(Exception):
    """The daemon has answered a request with an error."""


async def wake_codex(agent: RunningAgent, starting: StartingFile) -> None:
    if agent.scripted or "unix://" not in arguments_of(agent.identity.origin.pid):
        starting.remove()
        return None if agent.scripted else await _wake_by_queue(agent)
    socket_file = agent.host.user_folder() / "app-server-control" / "app-server-control.sock"
    while True:
        with suppress(OSError, WebSocketException, DaemonRefusal):
            async with unix_connect(
                str(socket_file.resolve()), compression=None, max_size=None, ping_interval=None
            ) as connection:
                daemon = _Daemon(connection, agent, starting)
                await first_of(daemon.read(), daemon.attend())
        await asyncio.sleep(RETRY_SECONDS)


async def _wake_by_queue(agent: RunningAgent) -> None:
    """With no daemon, as in an editor, the thread is known from its first prompt and looks at a queue."""
    await agent.identity.has_name.wait()
    agent.attended.set()
    while True:
        text = await agent.wakers.next_notice()
        command = ["codex", "queue", "--thread", agent.identity.origin.conversation, "--message", text]
        try:
            await asyncio.to_thread(
                subprocess.run, command, input=b"", capture_output=True, timeout=HOOK_SECONDS, check=True
            )
        except (OSError, ValueError, subprocess.SubprocessError):
            agent.retract()
            await asyncio.Future()  # it cannot be woken, and its hooks remain


class _Daemon:
    """It is also the agent's carrier: the model gets a push as a call of `wait` and its result."""

    own_only = False
    acknowledges = True

    def __init__(self, connection: ClientConnection, agent: RunningAgent, starting: StartingFile) -> None:
        self._starting = starting
        self._connection = connection
        self._agent = agent
        self._idle = asyncio.Event()
        self._ids = count(1)
        self._replies: dict[int, asyncio.Future[dict[str, Any]]] = {}

    @property
    def _thread(self) -> str:
        return self._agent.identity.origin.conversation

    async def read(self) -> None:
        async for line in self._connection:
            message = json.loads(line)
            if "method" not in message:
                if not (reply := self._replies.pop(message["id"])).done():
                    reply.set_result(message)
            elif (
                message["method"] == "thread/status/changed" and message["params"]["threadId"] == self._thread
            ):
                self._note(message["params"]["status"])

    async def attend(self) -> None:
        await self._ask("initialize", clientInfo={"name": "natsbus", "version": __version__})
        await first_of(self._agent.identity.has_name.wait(), self._greet_threads())
        self._starting.remove()
        thread = (await self._ask("thread/read", threadId=self._thread))["thread"]
        if thread.get("parentThreadId") or thread.get("ephemeral"):  # no window shows it
            self._agent.scripted = True
            await asyncio.Future()
        self._note(thread["status"])
        self._agent.pusher.carrier = self
        self._agent.attended.set()
        while True:
            text = await self._agent.wakers.next_notice()
            if self._starting.exists():
                while self._starting.exists():
                    await asyncio.sleep(0.05)
                self._agent.retract()  # this thread lives on, and its mail is looked at anew
                continue
            try:
                await self._start_turn(text)
            except (DaemonRefusal, asyncio.CancelledError):
                self._agent.retract()
                raise

    async def is_ready(self) -> bool:
        """A turn that is still ending would take the result, and spend a request on it without the prompt."""
        if not self._idle.is_set():
            await first_of(self._idle.wait(), asyncio.sleep(SETTLING_SECONDS))
        return self._idle.is_set() and not self._starting.exists()

    def prompt_for(self, push: Push) -> str:
        """The window shows only this line. It has the user's authority, so it holds no peer's text."""
        return f"natsbus: Mail in {push.page.room}. `wait` has returned it, with seen={push.page.seen}."

    async def carry(self, push: Push) -> None:
        arguments = {
            "room": push.page.room,
            "as": push.row.name,
            "seen": push.row.awaiting.seen,
            "timeout": 0,
        }
        call_id = f"call_{secrets.token_hex(12)}"
        tool = {"namespace": "mcp__natsbus", "name": "wait", "arguments": json.dumps(arguments)}
        items = [
            {"type": "function_call", "call_id": call_id, **tool},
            {"type": "function_call_output", "call_id": call_id, "output": push.result},
        ]
        try:  # the daemon takes a thread's requests in order, so the second need not wait for an answer
            injecting = self._ask("thread/inject_items", threadId=self._thread, items=items)
            await asyncio.gather(injecting, self._start_turn(push.prompt))
        except (DaemonRefusal, WebSocketException) as fault:
            raise ConnectionError(fault) from fault

    async def _start_turn(self, prompt: str) -> None:
        await self._ask("turn/start", threadId=self._thread, input=[{"type": "text", "text": prompt}])

    async def _greet_threads(self) -> None:
        """Nothing tells a server its thread before the first prompt, so each thread calls its server."""
        pause = 0.05
        async with asyncio.TaskGroup() as greetings:
            greeted: set[str] = set()
            while True:
                for thread in set((await self._ask("thread/loaded/list"))["data"]) - greeted:
                    greeted.add(thread)
                    greetings.create_task(self._greet(thread))
                await asyncio.sleep(pause := min(pause * 1.3, 10))

    async def _greet(self, thread: str) -> None:
        call = {"server": "natsbus", "tool": HOOK_TOOL, "arguments": {"event": GREETING}}
        with suppress(DaemonRefusal, WebSocketException):  # it may have closed, or have no such server
            await self._ask("mcpServer/tool/call", threadId=thread, **call)

    def _note(self, status: dict[str, Any]) -> None:
        self._agent.dialogs.set_open(bool(DIALOG_FLAGS.intersection(status.get("activeFlags") or ())))
        if status["type"] == "active":
            self._idle.clear()
            self._agent.begin_turn()
        else:
            self._idle.set()
            self._agent.end_turn()

    async def _ask(self, method: str, **params: Any) -> Any:
        number = next(self._ids)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        await self._connection.send(json.dumps({"id": number, "method": method, "params": params}))
        if "error" in (answer := await reply):
            raise DaemonRefusal(answer["error"])
        return answer["result"]
