"""OpenCode. It has no command hooks, so one plugin runs ours and another, in its window, wakes it."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from natsbus.hosts.config.merge import Tree
from natsbus.hosts.host import File, Host, Setup
from natsbus.hosts.processes import arguments_of
from natsbus.hosts.read_rules import covers, keys_with, settings_of, upwards

WINDOW_PLUGIN = "./natsbus/window.js"


class OpenCode(Host):
    name = "opencode"
    title = "OpenCode"
    page_bytes = 32_000  # it cuts a result at 50 KiB
    overlaps_turns = True
    asks_by = "plugin"

    def user_folder(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"

    def files(self, setup: Setup) -> list[File]:
        server = {"type": "local", "command": setup.command("mcp"), "environment": self.environment(setup)}
        settings: Tree = {"mcp": {"natsbus": server}}
        grant = {"permission": {"natsbus_*": "allow"}}
        folder = self.folder(setup)
        return [
            File(_settings_file(setup.project or folder, "opencode"), "MCP server", settings, grant),
            File(folder / "plugins" / "natsbus.js", "hooks", self.plugin(setup, "opencode.js")),
            File(folder / WINDOW_PLUGIN, "waking", self.plugin(setup, "opencode-window.js")),
            File(_settings_file(folder, "tui"), "waking", {"plugin": [WINDOW_PLUGIN]}),
            self.skill(setup),
        ]

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        return any(covers(guarded, path) for guarded in self._guarded("read", folder))

    def starts_without_prompts(self, pid: int, folder: Path) -> bool:
        """Unless its user has set a rule, it runs any command unasked."""
        return "--auto" in arguments_of(pid) or not any("*" in each for each in self._guarded("bash", folder))

    def _guarded(self, tool: str, folder: Path) -> Iterator[list[str]]:
        """The patterns that each set of rules denies or asks about.

        The rules of every agent count, since a server is not told which one calls it.
        """
        names = ("opencode.json", "opencode.jsonc")
        files = [
            *(self.user_folder() / name for name in names),
            *upwards(folder, *names, *(f".opencode/{name}" for name in names)),
            Path(os.environ.get("OPENCODE_CONFIG", "")),
        ]
        permissions = [json.loads(os.environ.get("OPENCODE_PERMISSION") or "{}")]
        for settings in (*settings_of(files), json.loads(os.environ.get("OPENCODE_CONFIG_CONTENT") or "{}")):
            permissions += [
                each.get("permission") for each in (settings, *settings.get("agent", {}).values())
            ]
        for permission in permissions:
            rule = permission.get(tool, permission.get("*")) if isinstance(permission, dict) else permission
            yield list(keys_with(rule if isinstance(rule, dict) else {"*": rule}, "deny", "ask"))

    def scripted(self, pid: int) -> bool:
        return bool({"run", "github"}.intersection(arguments_of(pid)))


def _settings_file(folder: Path, stem: str) -> Path:
    """It reads both spellings. Ours stay in the one that has them, whichever the user adds later."""
    found = [file for suffix in ("jsonc", "json") if (file := folder / f"{stem}.{suffix}").is_file()]
    return max(found, key=lambda file: b"natsbus" in file.read_bytes(), default=folder / f"{stem}.json")
