"""An agent host in miniature: plain JSON-RPC to a real `natsbus mcp` process."""

import asyncio
import json
import re
from contextlib import suppress
from itertools import count


class Host:
    def __init__(self, process):
        self.process = process
        self.notifications = []
        self.greeting = None
        self.tools = []
        self.questions = []  # that the server has put to the user
        self.answer = "Allow"
        self._ids = count(1)
        self._replies = {}
        self._reader = asyncio.create_task(self._read())

    async def _read(self):
        async for line in self.process.stdout:
            message = json.loads(line)
            if message.get("method") == "elicitation/create":
                self.questions.append(message["params"]["message"])
                answered = {"action": "accept", "content": {"answer": self.answer}}
                self.write({"id": message["id"], "result": answered})
                continue
            reply = self._replies.pop(message.get("id"), None)
            if not reply:
                self.notifications.append(message)
            elif not reply.done():
                reply.set_result(message)
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(ConnectionError("the MCP server exited"))

    def notify(self, method, **params):
        self.write({"method": method, "params": params})

    def write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def request(self, method, **params):
        """A future of the whole reply. `last_id` is its id."""
        self.last_id = next(self._ids)
        reply = self._replies[self.last_id] = asyncio.get_running_loop().create_future()
        if self._reader.done():
            reply.set_exception(ConnectionError("the MCP server exited"))
        else:
            self.write({"id": self.last_id, "method": method, "params": params})
        return reply

    async def initialize(self, client="scripted-host", *, dialogs=True):
        info = {"name": client, "version": "1"}
        able = {"elicitation": {}} if dialogs else {}
        reply = await self.request(
            "initialize", protocolVersion="2025-06-18", capabilities=able, clientInfo=info
        )
        self.greeting = reply["result"]
        self.notify("notifications/initialized")
        self.tools = (await self.request("tools/list"))["result"]["tools"]
        return self

    async def raw(self, tool, /, **arguments):
        return (await self.request("tools/call", name=tool, arguments=arguments))["result"]

    async def call(self, tool, /, **arguments):
        """The tool's JSON, which holds `error` for a refusal."""
        result = await self.raw(tool, **arguments)
        parsed = json.loads(result["content"][0]["text"])
        assert result.get("isError", False) == ("error" in parsed)
        self._check_advice(parsed["error"] if isinstance(parsed.get("error"), dict) else parsed)
        return parsed

    def _check_advice(self, result):
        """Each call that `next` suggests is one of the listed tools, with arguments that it takes."""
        step = re.sub(r'"(?:[^"\\]|\\.)*"', '""', result.get("next", ""))
        assert "natsbus MCP tools" not in step
        offered = {tool["name"]: tool["inputSchema"]["properties"] for tool in self.tools}
        for name, arguments in re.findall(r"([\w-]+)\(([^()]*)\)", step) if offered else ():
            assert name in offered, step
            assert set(re.findall(r"(\w+)=", arguments)) <= set(offered[name]), step

    async def kill(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        await self._reader
