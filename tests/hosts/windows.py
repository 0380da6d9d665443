"""Imitations of hosts, for Cursor, which has no package, and for what the real ones cannot be made to do.

Each reads what `install` wrote, and speaks its host's hook and MCP formats.
"""

import asyncio
import json
import os
import re
import signal
import sys
import tomllib
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import ClassVar

from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.host import Setup
from natsbus.hosts.installing.install import Installer
from tests.support.host import Host
from tests.support.machine import NATSBUS
from tests.support.waiting import free_port, until

HERE = Path(__file__).parent
_conversations = count(1)


def suggested(text):
    """The call that a notice asks for."""
    tool, arguments = re.search(r"call (\w+)\((.*?timeout=0)\)", text).groups()
    return tool, json.loads("{" + re.sub(r"(\w+)=", r'"\1":', arguments) + "}")


class Window:
    wakes = True  # an idle agent can be woken
    environment = ()
    flags = ()
    meta: ClassVar = {}

    def __init__(self, machine):
        self.machine, self.project = machine, machine.cwd
        self.conversation = f"conversation-{next(_conversations)}"
        self.queue = machine.home.parent / f"{self.conversation}.queue"  # what starts its next turns
        self.queue.touch()
        self.tasks, self.taken, self.mcp = [], 0, None
        machine.configure(hook_wait=8)  # a loaded machine must not pass for a bus that is down
        setup = Setup(tuple(NATSBUS), self.project, str(machine.home))
        Installer(machine.home, setup).install([HOSTS[self.name]])
        machine.stack.push_async_callback(self.close)

    def read(self, name):
        text = (self.project / name).read_text()
        return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)

    def parent(self, server):
        return [sys.executable, "-S", HERE / "parent.py", self.port, server, *self.flags]

    async def open(self):
        """Gives the context that the start hook added. That hook runs before the server is up."""
        server, self.port = self.server(), free_port()
        program, *arguments = self.parent(json.dumps([server["command"], *server["args"]]))
        options = {"env": dict(self.environment) | server["env"], "stderr": None, "start_new_session": True}
        self.mcp = Host(await self.machine.spawn(*arguments, program=[program], **options))
        if self.name == "codex":  # whose hooks are calls of the server
            await self.mcp.initialize(self.client)
            return await self.start("startup")
        context, _ = await asyncio.gather(self.start("startup"), self.mcp.initialize(self.client))
        return context

    async def close(self):
        for task in self.tasks:
            task.cancel()
        if mcp := self.mcp:
            self.mcp = None
            with suppress(ProcessLookupError):
                os.killpg(mcp.process.pid, signal.SIGKILL)
            await mcp.kill()

    async def ask(self, *request):
        async def connect():
            with suppress(ConnectionError):
                return await asyncio.open_connection("127.0.0.1", self.port)

        reader, writer = await until(connect)
        try:
            writer.write(json.dumps(request).encode() + b"\n")
            return json.loads(await reader.read())
        finally:
            writer.close()

    def payload(self, event):
        return {"session_id": self.conversation, "cwd": str(self.project), "hook_event_name": event}

    def hooks(self, event):
        return [hook for group in self.read(self.hook_file)["hooks"][event] for hook in group["hooks"]]

    async def fire(self, event, **fields):
        answer = {}
        for hook in self.hooks(event):
            request = hook.get("command"), self.payload(event) | fields
            if hook.get("type") == "mcp_tool":
                given = {key: fields.get(key, value) for key, value in hook["input"].items()}
                answer |= json.loads(await self.text_of(hook["tool"], given) or "{}")
            elif hook.get("asyncRewake"):
                self.tasks.append(asyncio.create_task(self._rewake(request)))
            else:
                status, out, err = await self.ask(*request)
                assert (status, err) == (0, "")
                answer |= json.loads(out or "{}")
        return answer

    async def _rewake(self, request):
        status, _, err = await self.ask(*request)
        if status == 2:
            self.enqueue(err.strip())
        return status

    def enqueue(self, text):
        with self.queue.open("a") as queue:
            queue.write(text.replace("\n", " ") + "\n")

    async def inject(self, event, **fields):
        added = (await self.fire(event, **fields)).get("hookSpecificOutput")
        assert not added or added["hookEventName"] == event
        return added["additionalContext"] if added else ""

    async def start(self, source):
        return await self.inject("SessionStart", source=source)

    async def compact(self):
        return await self.start("compact")

    async def after_tool(self, response=""):
        return await self.inject("PostToolUse", tool_response=[{"type": "text", "text": response}])

    async def stop(self, *, held=False):
        """Why the agent may not stop yet, or ""."""
        answer = await self.fire("Stop", stop_hook_active=held)
        assert not answer or answer["decision"] == "block"
        return answer.get("reason", "")

    def prompts(self):
        return self.queue.read_text().splitlines()

    async def woken(self):
        await until(lambda: len(self.prompts()) > self.taken)
        self.taken = len(self.prompts())
        return self.prompts()[-1]

    async def call(self, tool, /, **arguments):
        return json.loads(await self.text_of(tool, arguments))

    async def text_of(self, tool, arguments):
        reply = await self.mcp.request("tools/call", name=tool, arguments=arguments, **self.meta)
        return reply["result"]["content"][0]["text"]


class Claude(Window):
    """With the flag for channels, where those are off: it drops every notification."""

    name, client, hook_file = "claude", "claude-code", ".claude/settings.json"
    flags = ("--dangerously-load-development-channels", "server:natsbus")

    @property
    def environment(self):
        return {"CLAUDE_CODE_ENTRYPOINT": "cli", "CLAUDE_CODE_SESSION_ID": self.conversation}

    def server(self):
        return self.read(".mcp.json")["mcpServers"]["natsbus"]


class ReleasedClaude(Claude):
    """With the hooks that version 0.1 installed."""

    def hooks(self, event):
        return super().hooks(event) if event in ("SessionStart", "Stop") else []


class Codex(Window):
    """With no daemon, as in an editor."""

    name, client, hook_file = "codex", "codex-mcp-client", ".codex/hooks.json"

    @property
    def environment(self):
        folder = self.queue.parent
        (folder / "codex").write_text(
            '#!/bin/sh\n[ "$1 $2 $4" = "queue --thread --message" ] || exit 1\n'
            f'printf "%s\\n" "$5" >> {folder}/"$3".queue'
        )
        (folder / "codex").chmod(0o755)
        return {"PATH": f"{folder}:{os.environ['PATH']}"}

    def server(self):
        return self.read(".codex/config.toml")["mcp_servers"]["natsbus"]

    @property
    def meta(self):
        return {"_meta": {"threadId": self.conversation}}


class Cursor(Window):
    name, client, wakes = "cursor", "cursor-vscode", False
    follow_ups = 0  # in this conversation

    def server(self):
        return self.read(".cursor/mcp.json")["mcpServers"]["natsbus"]

    def hooks(self, event):
        return self.read(".cursor/hooks.json")["hooks"][event]

    def payload(self, event):
        where = {"workspace_roots": [str(self.project)], "cursor_version": "3.7.21"}
        return {"conversation_id": self.conversation, "hook_event_name": event, **where}

    async def start(self, source):
        return (await self.fire("sessionStart")).get("additional_context", "")

    async def compact(self):
        assert not await self.fire("preCompact", trigger="auto")
        return await self.stop()

    async def stop(self, *, held=False, status="completed"):
        answer = await self.fire("stop", status=status, loop_count=self.follow_ups)
        if self.follow_ups == self.hooks("stop")[0].get("loop_limit", 5):
            return ""
        self.follow_ups += "followup_message" in answer
        return answer.get("followup_message", "")
