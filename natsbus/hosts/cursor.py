"""Cursor, the editor and its command line."""

from natsbus.hosts.config.merge import Default, Tree
from natsbus.hosts.host import HOOK_SECONDS, File, Host, Payload, Setup


class CursorHost(Host):
    name = "cursor"
    title = "Cursor"
    needed_hooks = ("sessionStart", "stop")
    hooks_run_apart = True

    def files(self, setup: Setup) -> list[File]:
        folder = self.folder(setup)
        events = {"sessionStart": "start", "preCompact": "compact", "stop": "stop"}
        hooks = {
            theirs: [{"command": self.hook_line(setup, ours), "timeout": Default(HOOK_SECONDS)}]
            for theirs, ours in events.items()
        }
        # By default it allows a conversation five follow-ups, and would drop the notices after those.
        hooks["stop"][0]["loop_limit"] = Default(None)
        servers = {"mcpServers": {"natsbus": {"type": "stdio", **self.server(setup)}}}
        files = [
            File(folder / "mcp.json", "MCP server", servers),
            File(folder / "hooks.json", "hooks", {"version": Default(1), "hooks": hooks}),
            self.skill(setup),
        ]
        if setup.approve:  # the editor's own list is left alone, since a file would replace all of it
            allowed = {"permissions": {"allow": ["Mcp(natsbus:*)"], "deny": Default([])}}
            files.append(
                File(folder / ("cli.json" if setup.project else "cli-config.json"), "approval", allowed)
            )
        return files

    def ignores(self, event: str, payload: Payload) -> bool:
        return event == "stop" and payload.status != "completed"

    def context(self, text: str, payload: Payload) -> Tree:
        return {"additional_context": text}

    def hold(self, text: str) -> Tree:
        return {"followup_message": text}
