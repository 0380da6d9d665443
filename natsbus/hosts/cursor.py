"""Cursor, the editor and its command line."""

from pathlib import Path

from natsbus.hosts.config.merge import Default, Tree
from natsbus.hosts.host import HOOK_SECONDS, File, Host, Payload, Setup
from natsbus.hosts.read_rules import covers, ignore_patterns, read_patterns, settings_of, upwards


class CursorHost(Host):
    name = "cursor"
    after_install = "Cursor's editor keeps its own list of allowed tools: allow those of natsbus there."
    title = "Cursor"
    needed_hooks = ("sessionStart", "stop")
    hooks_run_apart = True
    prompt_takes_context = False

    def files(self, setup: Setup) -> list[File]:
        folder = self.folder(setup)
        events = {
            "sessionStart": "start",
            "beforeSubmitPrompt": "prompt",
            "preCompact": "compact",
            "stop": "stop",
        }
        hooks = {
            theirs: [{"command": self.hook_command(setup, ours), "timeout": Default(HOOK_SECONDS)}]
            for theirs, ours in events.items()
        }
        # By default it allows a conversation five follow-ups, and would drop the notices after those.
        hooks["stop"][0]["loop_limit"] = Default(None)
        servers = {"mcpServers": {"natsbus": {"type": "stdio", **self.server(setup)}}}
        # The editor's own list is left alone, since a file would replace all of it.
        allowed = {"permissions": {"allow": ["Mcp(natsbus:*)"], "deny": []}}
        return [
            File(folder / "mcp.json", "MCP server", servers),
            File(folder / "hooks.json", "hooks", {"version": Default(1), "hooks": hooks}),
            self.skill(setup),
            File(folder / ("cli.json" if setup.project else "cli-config.json"), "approval", {}, allowed),
        ]

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        files = [self.user_folder() / "cli-config.json", *upwards(folder, ".cursor/cli.json")]
        rules = [rule for each in settings_of(files) for rule in each.get("permissions", {}).get("deny", ())]
        return covers([*read_patterns(rules), *ignore_patterns(".cursorignore", folder)], path)

    def ignores(self, event: str, payload: Payload) -> bool:
        return event == "stop" and payload.status != "completed"

    def context(self, text: str, payload: Payload) -> Tree:
        return {"additional_context": text}

    def hold(self, text: str) -> Tree:
        return {"followup_message": text}
