"""Claude Code."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from natsbus.hosts.config.merge import Default, Tree
from natsbus.hosts.host import NO_PROMPTS, File, Host, HostStatus, Payload, Setup
from natsbus.hosts.processes import arguments_of
from natsbus.hosts.read_rules import covers, option_values, read_patterns, settings_of, upwards

WAKE_SECONDS = 2_000_000  # about the longest that a JavaScript timer holds
CHANNEL = "server:natsbus"  # on its command line, this makes it take notifications as prompts
WINDOWS = ("cli", "claude-vscode")  # the entrypoints that run a wake hook in the background
INBOUND = "crossSessionInbound"  # the setting that accepts, holds or refuses other sessions' messages
MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


class Claude(Host):
    name = "claude"
    title = "Claude Code"
    folder_variable = "CLAUDE_CONFIG_DIR"
    page_bytes = 24_000  # it warns at 10,000 tokens
    needed_hooks = ("SessionStart", "Stop")
    conversation_variable = "CLAUDE_CODE_SESSION_ID"
    wakes_in_turn = True
    reports_prompts_late = True

    def files(self, setup: Setup) -> list[File]:
        folder = self.folder(setup)
        own = Path(os.environ.get(self.folder_variable) or Path.home()) / ".claude.json"
        wake = self.hook(setup, "wake", WAKE_SECONDS) | {
            "asyncRewake": True,
            "rewakeSummary": "Mail from natsbus",
            "rewakeMessage": "Mail from",
        }
        # The pause keeps the start of Python from slowing the turn's first request.
        later = wake | {"command": f"sleep 0.3; exec {wake['command']}"}
        settings: Tree = {
            "hooks": {
                "SessionStart": [{"hooks": [self.hook(setup, "start"), wake]}],
                # A wake counts as a prompt, so the next one is ready even if that turn is interrupted.
                "UserPromptSubmit": [{"hooks": [later]}],
                "PostToolUse": [{"hooks": [self.hook(setup, "tool")]}],
                "PostToolUseFailure": [{"hooks": [self.hook(setup, "tool")]}],
                "Stop": [{"hooks": [self.hook(setup, "stop"), wake]}],
            }
        }
        # With `alwaysLoad`, its first request waits for the tools. The server says which of them to load.
        server = {"type": "stdio", **self.server(setup), "alwaysLoad": Default(True)}
        servers = {"mcpServers": {"natsbus": server}}
        return [
            File(setup.project / ".mcp.json" if setup.project else own, "MCP server", servers),
            File(folder / "settings.json", "hooks", settings, {"permissions": {"allow": ["mcp__natsbus"]}}),
            self.skill(setup, folder),
        ]

    def scripted(self, pid: int) -> bool:
        entrypoint = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "")
        unattended = os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"
        return unattended or entrypoint.startswith("sdk") or entrypoint.endswith("-action")

    def starts_without_prompts(self, pid: int, folder: Path) -> bool:
        """Its start hook is given no mode. Any one settings file counts, whichever overrides it."""
        arguments = arguments_of(pid)
        if "--dangerously-skip-permissions" in arguments:
            return True
        if given := option_values(arguments, "--permission-mode"):
            return given[0] == NO_PROMPTS
        modes = (each.get("permissions", {}).get("defaultMode") for each in self._settings(folder, arguments))
        return NO_PROMPTS in modes

    def needs_handshake(self, pid: int) -> bool:
        """It takes channel notifications only after one."""
        return any(CHANNEL in argument for argument in arguments_of(pid))

    def session(self, pid: int) -> dict[str, Any]:
        """What a window says of itself, in a file that it keeps up to date."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.user_folder() / "sessions" / f"{pid}.json").read_bytes()))
        return {}

    def turn_status(self, pid: int) -> HostStatus:
        """No hook runs at Esc, but the window's file shows it."""
        if status := self.session(pid).get("status"):
            return "blocked" if status == "waiting" else "busy" if status == "busy" else "idle"
        return ""

    def takes_peers_messages(self, pid: int, folder: Path, *, skips_prompts: bool) -> bool:
        """Whether a window is set to deliver other sessions' messages, and not to hold or refuse them.

        One that skips prompts holds them unless its user says otherwise, which a project cannot. It would
        make an exception for an MCP server, as its own child, but the text is not that server's own.
        """
        try:
            if any(
                each.get(INBOUND, "accept") != "accept" for each in self._settings(folder, arguments_of(pid))
            ):
                return False
            users = settings_of([self.user_folder() / "settings.json"])
            return not skips_prompts or any(INBOUND in each for each in users)
        except (OSError, ValueError, AttributeError):  # a file that cannot be read may say so too
            return False

    def _settings(self, folder: Path, arguments: list[str]) -> list[Tree]:
        """All the settings that may apply to a window."""
        files = [
            *(self.user_folder() / name for name in ("settings.json", "remote-settings.json")),
            *upwards(folder, ".claude/settings.json", ".claude/settings.local.json"),
            *(file for managed in MANAGED for file in managed.glob("managed-settings*/*.json")),
            *(managed / "managed-settings.json" for managed in MANAGED),
            *(folder / given for given in option_values(arguments, "--settings") if given[:1] != "{"),
        ]
        inline = [json.loads(given) for given in option_values(arguments, "--settings") if given[:1] == "{"]
        return [*settings_of(files), *inline]

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        arguments = arguments_of(pid)
        rules = option_values(arguments, "--disallowedTools", "--disallowed-tools")
        globs = []
        for settings in self._settings(folder, arguments):
            permissions = settings.get("permissions", {})
            rules += [*permissions.get("deny", ()), *permissions.get("ask", ())]
            globs += settings.get("sandbox", {}).get("filesystem", {}).get("denyRead", ())
        return covers([*globs, *read_patterns(rules)], path)

    def ignores(self, event: str, payload: Payload) -> bool:
        # Other hosts borrow these hooks. They, and `claude -p`, would wait for the wake hook to end.
        in_background = os.environ.get("CLAUDE_CODE_ENTRYPOINT") in WINDOWS and not self.scripted(0)
        borrowed = bool(payload.cursor_version)
        return borrowed or (event == "wake" and not in_background) or super().ignores(event, payload)
