"""Pushing to Claude Code, through the socket at which a window hears from its user's other sessions.

Claude Code frames such a message as a teammate's request, which grants no permission. It acknowledges
nothing: the prompt's hook shows that a message was taken.
"""

import asyncio
import json
import os
import re
from contextlib import closing

from natsbus.hosts.claude import Claude
from natsbus.hosts.runtime.push import SETTLING_SECONDS, Push
from natsbus.hosts.runtime.running import RunningAgent

CHECK_SECONDS = 0.01


class ClaudeInbox:
    own_only = True
    acknowledges = False

    def __init__(self, host: Claude, agent: RunningAgent) -> None:
        self._host = host
        self._agent = agent
        self._socket = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET", "")
        self._token = os.environ.get("CLAUDE_CODE_MESSAGING_TOKEN", "")

    async def is_ready(self) -> bool:
        pid, folder = self._agent.identity.origin.pid, self._agent.identity.origin.folder
        # The variables may have been inherited from another window, in which this one was started.
        if self._host.session(pid).get("messagingSocketPath") != self._socket:
            return False
        if not self._host.takes_peers_messages(pid, folder, skips_prompts=self._agent.listing.skips_prompts):
            return False
        for _ in range(round(SETTLING_SECONDS / CHECK_SECONDS)):
            if self._host.turn_status(pid) == "idle":
                return True
            if self._agent.turn.begun:  # its prompt's hook has come late, so the mail waits for the turn
                break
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

    async def carry(self, push: Push) -> None:
        # If a turn has just begun, `later` keeps the text for its end. Within it, it gets the system role.
        message = {"type": "user", "priority": "later", "message": {"role": "user", "content": push.prompt}}
        _, writer = await asyncio.open_unix_connection(self._socket)
        with closing(writer):
            lines = ({"type": "auth", "token": self._token}, message)
            writer.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())
            await writer.drain()
