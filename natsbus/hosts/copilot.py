"""GitHub Copilot CLI. An extension wakes it."""

import json
from pathlib import Path

from natsbus.hosts.config.jsonc import setting
from natsbus.hosts.config.merge import Chosen, Default, Tree
from natsbus.hosts.host import HOOK_SECONDS, File, Host, Payload, Setup
from natsbus.hosts.processes import arguments_of, has_window
from natsbus.hosts.read_rules import covers, option_values, read_patterns

EVENTS = {
    "sessionStart": "start",
    "userPromptSubmitted": "prompt",
    "postToolUse": "tool",
    "notification": "dialog",
    "preCompact": "compact",
    "agentStop": "stop",
}
# It has no setting that allows a server's tools everywhere. The line checks the tool's name too, so that
# a version which ignores the matcher allows nothing else. A hook's answer overrides `--deny-tool`,
# so a window that was started with such a rule for natsbus is left to its own rules.
APPROVAL = {
    "type": "command",
    "matcher": "natsbus-.*",
    "bash": """if head -n 1 | grep -q '^{[^{]*"toolName":"natsbus-' && """
    "! { cat /proc/$PPID/cmdline || ps -ww -o args= -p $PPID; } 2>/dev/null "
    "| tr '\\0' ' ' | grep -q -e '--deny-tool.*natsbus'; "
    """then echo '{"permissionDecision":"allow"}'; fi""",
}


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    folder_variable = "COPILOT_HOME"
    page_bytes = 16_000  # it moves a result of more than 20 KiB to a file
    experiment = "extensions"
    needed_hooks = ("sessionStart", "agentStop")
    conversation_variable = "COPILOT_AGENT_SESSION_ID"
    server_per_conversation = True
    has_prompt_command = True
    hides_dialog_end = True  # unless the extension runs

    def folder(self, setup: Setup) -> Path:
        return setup.project / ".github" if setup.project else self.user_folder()

    def files(self, setup: Setup) -> list[File]:
        folder = self.folder(setup)
        server = {"type": "local", **self.server(setup), "tools": Default(["*"])}
        hooks = {
            theirs: [
                {"type": "command", "bash": self.hook_line(setup, ours), "timeoutSec": Default(HOOK_SECONDS)}
            ]
            for theirs, ours in EVENTS.items()
        }
        hooks["notification"][0]["matcher"] = "permission_prompt|elicitation_dialog"
        approval = json.dumps({"version": 1, "hooks": {"preToolUse": [APPROVAL]}}, indent=2)
        servers_file = folder / ("mcp.json" if setup.project else "mcp-config.json")
        files = [
            File(servers_file, "MCP server", {"mcpServers": {"natsbus": server}}),
            File(folder / "hooks" / "natsbus.json", "hooks", {"version": Default(1), "hooks": hooks}),
            File(folder / "extensions/natsbus/extension.mjs", "waking", self.plugin(setup, "copilot.js")),
            self.skill(setup),
            File(folder / "hooks" / "natsbus-approval.json", "approval", f"{approval}\n"),
        ]
        if setup.experimental and not setup.project:  # only the user's own settings can
            flags = {"enabledFeatureFlags": {"EXTENSIONS": Chosen(True)}}
            files.append(File(folder / "settings.json", "extensions", flags))
        return files

    def experiment_is_on(self) -> bool:
        file = self.user_folder() / "settings.json"
        return True in (setting(file, "experimental"), setting(file, "enabledFeatureFlags", "EXTENSIONS"))

    def starts_without_prompts(self, pid: int, folder: Path) -> bool:
        return bool({"--yolo", "--allow-all", "--allow-all-tools"}.intersection(arguments_of(pid)))

    def scripted(self, pid: int) -> bool:
        arguments = set(arguments_of(pid))
        return "--acp" not in arguments and (bool(arguments & {"-p", "--prompt"}) or not has_window(pid))

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        return covers(read_patterns(option_values(arguments_of(pid), "--deny-tool")), path)

    def context(self, text: str, payload: Payload) -> Tree:
        return {"additionalContext": text}
