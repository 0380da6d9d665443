"""Pushing to Claude Code, through the socket at which a window hears from its user's other sessions.

Claude Code frames such a message as a teammate's request, which grants no permission. It acknowledges
nothing: the prompt's hook shows that a message was taken.
"""

import asyncio
import json
import os
import re
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from natsbus.hosts.claude import Claude
from natsbus.hosts.processes import arguments_of
from natsbus.hosts.runtime.agents import Origin
from natsbus.hosts.runtime.push import Push

SETTLING_CHECKS = 50  # a window is still busy for a moment after its turn's last hook
CHECK_SECONDS = 0.01


class ClaudeInbox:
    own_only = True

    def __init__(self, host: Claude, origin: Origin) -> None:
        self._host = host
        self._origin = origin
        self._socket = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET", "")
        self._token = os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN", "")
        self._may_bypass = any(
            "dangerously-skip-permissions" in argument or "bypassPermissions" in argument
            for argument in arguments_of(origin.pid)
        )

    async def is_ready(self) -> bool:
        pid = self._origin.pid
        # The variables may have been inherited from another window, in which this one was started.
        if self._host.session(pid).get("messagingSocketPath") != self._socket or not self._takes_messages():
            return False
        for _ in range(SETTLING_CHECKS):
            if self._host.turn_status(pid) == "idle":
                return True
            await asyncio.sleep(CHECK_SECONDS)
        return False

    def prompt_for(self, push: Push) -> str:
        """The window shows the sender and the first line."""
        sender = re.sub(r"[^A-Za-z0-9:._-]", "_", push.page.entries[0].sender)
        return (
            f'<cross-session-message from="natsbus" from-name="{sender}">\n'
            f"natsbus: Mail in {push.page.room}.\n"
            "This is what `wait` returns, so do not call it for these entries. "
            "Answer with the natsbus tools: SendMessage does not reach the sender.\n"
            f"{push.result}\n"
            "</cross-session-message>"
        )

    async def carry(self, push: Push) -> bool:
        # If a turn has just begun, `later` keeps the text for its end. Within it, it gets the system role.
        message = {"type": "user", "priority": "later", "message": {"role": "user", "content": push.prompt}}
        _, writer = await asyncio.open_unix_connection(self._socket)
        with closing(writer):
            lines = ({"type": "auth", "token": self._token}, message)
            writer.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())
            await writer.drain()
        return False

    def _takes_messages(self) -> bool:
        """Whether the user lets peers' messages in. Claude Code itself applies managed settings and flags.

        By default a window that bypasses permissions holds them, except for those of its own child processes.
        This server is such a process but the sender is not, so the exception is not used.
        """
        project = self._origin.folder / ".claude"
        files = (
            self._host.user_folder() / "settings.json",
            project / "settings.json",
            project / "settings.local.json",
        )
        layers = [_settings(file) for file in files]
        if any(layer.get("crossSessionInbound", "accept") != "accept" for layer in layers):
            return False
        if "crossSessionInbound" in layers[0]:  # a project may only be stricter than its user
            return True
        permissions = [layer["permissions"] for layer in layers if isinstance(layer.get("permissions"), dict)]
        return not (
            self._may_bypass or any(each.get("defaultMode") == "bypassPermissions" for each in permissions)
        )


def _settings(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(settings := json.loads(file.read_bytes()), dict):
            return settings
    return {}
