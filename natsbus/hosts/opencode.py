"""OpenCode. It has no command hooks, so one plugin runs ours and another, in its window, wakes it."""

import os
from pathlib import Path

from natsbus.hosts.config.merge import Tree
from natsbus.hosts.host import File, Host, Setup
from natsbus.hosts.processes import arguments_of

WINDOW_PLUGIN = "./natsbus/window.js"


class OpenCode(Host):
    name = "opencode"
    title = "OpenCode"
    page_bytes = 32_000  # it cuts a result at 50 KiB
    overlaps_turns = True

    def user_folder(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"

    def files(self, setup: Setup) -> list[File]:
        server = {"type": "local", "command": setup.command("mcp"), "environment": self.environment(setup)}
        settings: Tree = {"mcp": {"natsbus": server}}
        if setup.approve:
            settings["permission"] = {"natsbus_*": "allow"}
        folder = self.folder(setup)
        return [
            File(_settings_file(setup.project or folder, "opencode"), "MCP server", settings),
            File(folder / "plugins" / "natsbus.js", "hooks", self.plugin(setup, "opencode.js")),
            File(folder / WINDOW_PLUGIN, "waking", self.plugin(setup, "opencode-window.js")),
            File(_settings_file(folder, "tui"), "waking", {"plugin": [WINDOW_PLUGIN]}),
            self.skill(setup),
        ]

    def scripted(self, pid: int) -> bool:
        return bool({"run", "github"}.intersection(arguments_of(pid)))


def _settings_file(folder: Path, stem: str) -> Path:
    """It reads both spellings. Ours stay in the one that has them, whichever the user adds later."""
    found = [file for suffix in ("jsonc", "json") if (file := folder / f"{stem}.{suffix}").is_file()]
    return max(found, key=lambda file: b"natsbus" in file.read_bytes(), default=folder / f"{stem}.json")
