"""Codex."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from natsbus.hosts.config.merge import Added, Default, Extended, Tree
from natsbus.hosts.forwarding import BUS_VARIABLES
from natsbus.hosts.host import HOOK_SECONDS, File, Host, Setup
from natsbus.hosts.processes import arguments_in, arguments_of
from natsbus.hosts.read_rules import covers, keys_with, option_values, settings_of, upwards
from natsbus.jobs import JOB_VARIABLES

# It gives a server only the variables that are named: here, to reach its daemon and the bus.
PASSED_ON = ["CODEX_HOME", *BUS_VARIABLES, "NATSBUS_JOB", *JOB_VARIABLES]
HOOK_TOOL = "hook"  # an unlisted tool of the MCP server, which Codex calls in place of a command
EVENTS = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PostToolUse": "tool",
    "Stop": "stop",
    "Interrupt": "idle",
}


class Codex(Host):
    name = "codex"
    title = "Codex"
    folder_variable = "CODEX_HOME"
    max_wait = 90
    after_install = (
        "Run `codex app-server daemon restart` if Codex is running, and trust the new hooks when it asks."
    )
    needed_hooks = ("SessionStart", "Stop")
    server_per_conversation = True

    def files(self, setup: Setup) -> list[File]:
        server = {
            "env_vars": Extended(PASSED_ON),
            "startup_timeout_sec": Default(30),
            "tool_timeout_sec": Default(self.max_wait + 30),
            "required": Default(True),  # or else the server starts only at the first call
            # The model then has the tools at once, and need not poll a script that waits.
            "omit_tools_from": Default(["code_mode", "deferred"]),
        }
        settings: Tree = {
            "mcp_servers": {"natsbus": self.server(setup) | server},
            # Or else the thread of a closed window runs on for a minute, and could be woken unseen.
            "thread_unload_delay_secs": Added(0),
        }
        hooks = {theirs: [{"hooks": [_hook(theirs, ours)]}] for theirs, ours in EVENTS.items()}
        grant = {"mcp_servers": {"natsbus": {"default_tools_approval_mode": "approve"}}}
        return [
            File(self.folder(setup) / "config.toml", "MCP server", settings, grant),
            File(self.folder(setup) / "hooks.json", "hooks", {"hooks": hooks}),
            self.skill(setup),
        ]

    def obstacles(self, setup: Setup) -> Iterator[tuple[str, str]]:
        with suppress(OSError, ValueError):
            config = self.user_folder() / "config.toml"
            settings = tomllib.loads(config.read_text("utf-8-sig")) if config.exists() else {}
            trusted = settings.get("hooks", {}).get("state", {})
            file = self.folder(setup) / "hooks.json"
            for event in self.needed_hooks:
                prefix = f"{file}:{'_'.join(re.findall('[A-Z][a-z]+', event)).lower()}:"
                states = [state for key, state in trusted.items() if key.startswith(prefix)]
                if not any(state.get("trusted_hash") and state.get("enabled", True) for state in states):
                    yield "Codex does not run the hooks until you trust them.", "Trust them under /hooks."
                    return

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        """Every permission profile counts, since a server is not told which one is in use."""
        system = [
            Path("/etc/codex") / f"{name}.toml" for name in ("config", "managed_config", "requirements")
        ]
        globs: list[str] = []
        for settings in settings_of(
            [self.user_folder() / "config.toml", *upwards(folder, ".codex/config.toml"), *system]
        ):
            permissions = settings.get("permissions", {})
            globs += keys_with(permissions, "none", "deny")
            globs += permissions.get("filesystem", {}).get("deny_read", ())
        return covers(globs, path)

    def starts_without_prompts(self, pid: int, folder: Path) -> bool:
        """It runs no hook before the first prompt. Under the daemon, any window in this folder counts."""
        arguments = arguments_of(pid)
        if "app-server" in arguments:
            arguments = arguments_in(folder, self.name)
        if {"--yolo", "--dangerously-bypass-approvals-and-sandbox"}.intersection(arguments):
            return True
        if given := option_values(arguments, "--ask-for-approval", "-a"):
            return given[0] == "never"
        files = [self.user_folder() / "config.toml", *upwards(folder, ".codex/config.toml")]
        return any(settings.get("approval_policy") == "never" for settings in settings_of(files))

    def needs_handshake(self, pid: int) -> bool:
        """Its threads would share one stateless server, and so one name."""
        return True

    def scripted(self, pid: int) -> bool:
        return bool({"exec", "e", "review"}.intersection(arguments_of(pid)))


def _hook(theirs: str, ours: str) -> Tree:
    """A call of a tool reaches the thread's own server, and starts no process."""
    given = {"event": ours, "hook_event_name": theirs}
    fields = {"start": "source", "prompt": "prompt", "tool": "tool_response", "stop": "stop_hook_active"}
    if field := fields.get(ours):
        given[field] = f"${{{field}}}"
    if ours in ("prompt", "stop"):
        given["permission_mode"] = "${permission_mode}"
    timeout = 3 if theirs == "Interrupt" else HOOK_SECONDS  # it allows that one no more
    return {
        "type": "mcp_tool",
        "server": "natsbus",
        "tool": HOOK_TOOL,
        "input": given,
        "timeout": Default(timeout),
    }
