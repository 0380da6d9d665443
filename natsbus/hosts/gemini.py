"""Gemini CLI. Only the end of a background command wakes it, and only the agent can start one."""

import asyncio
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from natsbus import system
from natsbus.hosts.config.jsonc import setting
from natsbus.hosts.config.merge import Chosen, Default, Tree
from natsbus.hosts.forwarding import forwarded
from natsbus.hosts.host import HOOK_SECONDS, File, Host, Payload, Setup
from natsbus.hosts.processes import arguments_of, has_window
from natsbus.hosts.read_rules import covers, ignore_patterns, option_values, settings_of
from natsbus.protocol.names import digest

WAKE_VARIABLE = "NATSBUS_WAKE_COMMAND"
ADMINISTRATORS_POLICIES = (  # on Linux and on macOS
    Path("/etc/gemini-cli/policies"),
    Path("/Library/Application Support/GeminiCli/policies"),
)
WAKE_POLICY = """\
# Written by `natsbus install`. The agent may start the command that waits for its mail.
[[rule]]
toolName = "run_shell_command"
commandPrefix = {command}
decision = "allow"
priority = 100
"""
# Its priority is low, so that the user's own rules go first.
APPROVAL_POLICY = """\
# Written by `natsbus install`. The agent may call the natsbus tools.
[[rule]]
mcpName = "natsbus"
toolName = "*"
decision = "allow"
priority = 1
"""
EVENTS = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "approval",
    "Notification": "dialog",
    "AfterTool": "tool",
    "AfterAgent": "stop",
}


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    page_bytes = 32_000  # it cuts a result at 40,000 characters
    max_wait = 540  # where nothing can wake it, it waits for as long as it may
    experiment = "model steering, and passing a background command's end to the model"
    needed_hooks = ("SessionStart", "AfterAgent")
    wakes_in_turn = True
    has_prompt_command = True
    briefs_each_prompt = True
    hides_dialog_end = True
    asks_by = "hook"

    def user_folder(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / ".gemini"

    def files(self, setup: Setup) -> list[File]:
        # It shows no dialog for a server that it trusts, not even one that a hook asks for.
        server = self.server(setup) | {"timeout": Default((self.max_wait + 60) * 1000), "trust": False}
        settings: Tree = {
            "mcpServers": {"natsbus": server},
            "hooks": {
                theirs: [
                    {"hooks": [{"name": f"natsbus-{ours}", **self.hook(setup, ours, HOOK_SECONDS * 1000)}]}
                ]
                for theirs, ours in EVENTS.items()
            },
        }
        settings["hooks"]["BeforeTool"][0]["matcher"] = "^mcp_natsbus_"
        # It reads no policies in a project's folder, so a project's go among the user's.
        stem = f"natsbus-{digest(setup.project, length=8)}" if setup.project else "natsbus"
        policies = self.user_folder() / "policies"
        files = [
            File(self.folder(setup) / "settings.json", "MCP server, hooks", settings),
            self.skill(setup),
            File(policies / f"{stem}-approval.toml", "approval", APPROVAL_POLICY),
        ]
        if setup.experimental:
            settings["experimental"] = {"modelSteering": Chosen(True)}
            settings["tools"] = {"shell": {"backgroundCompletionBehavior": Chosen("inject")}}
            policy = WAKE_POLICY.format(
                command=json.dumps(self.hook_command(setup, "wake"), ensure_ascii=False)
            )
            files.append(File(policies / f"{stem}.toml", "waking", policy))
        return files

    def hook_line(self, setup: Setup, event: str) -> str:
        """Before a call that only talks, the shell starts no program."""
        line = super().hook_line(setup, event)
        if event != "approval":
            return line
        guarded = """*'"files"'*|*'"allow_secret"'*|*natsbus_packet*"""
        return (
            f'natsbus_call=$(cat); case $natsbus_call in {guarded}) printf %s "$natsbus_call" | {line};; esac'
        )

    def environment(self, setup: Setup) -> Tree:
        """It keeps from a server what looks like a secret, and on GitHub Actions nearly everything."""
        return super().environment(setup) | {WAKE_VARIABLE: self.hook_command(setup, "wake")} | forwarded()

    def experiment_is_on(self) -> bool:
        injects = self._setting("tools.shell.backgroundCompletionBehavior") == "inject"
        return injects and self._setting("experimental.modelSteering") is True

    def obstacles(self, setup: Setup) -> Iterator[tuple[str, str]]:
        if not self._trusts(Path.cwd()):
            problem = f"Gemini CLI does not trust {Path.cwd()}, so it starts no MCP server here."
            yield problem, "Start it in this folder, and trust the folder when it asks or with /permissions."
        if system.MACOS and self.experiment_is_on() and self._is_sandboxed():
            problem = "Gemini CLI's sandbox keeps natsbus from writing to its home, so mail cannot wake it."
            yield (
                problem,
                "To have it woken, switch off `tools.sandbox` and GEMINI_SANDBOX.",
            )

    def starts_without_prompts(self, pid: int, folder: Path) -> bool:
        arguments = arguments_of(pid)
        return bool({"--yolo", "-y"} & set(arguments)) or "yolo" in option_values(
            arguments, "--approval-mode"
        )

    def scripted(self, pid: int) -> bool:
        arguments = set(arguments_of(pid))
        in_editor = bool(arguments & {"--acp", "--experimental-acp"})
        return not in_editor and (bool(arguments & {"-p", "--prompt"}) or not has_window(pid))

    @cache  # noqa: B019 - the host, too, reads its settings once
    def wake_command(self) -> str:
        return os.environ.get(WAKE_VARIABLE, "") if self.experiment_is_on() else ""

    def answer(self, event: str, text: str, payload: Payload) -> dict[str, Any]:
        if event == "approval" and text:
            return {"out": json.dumps({"decision": "ask", "systemMessage": f"natsbus: {text}"})}
        return {"out": text} if event == "wake" else super().answer(event, text, payload)

    async def dialog_cancelled(self, payload: Payload) -> bool:
        """No hook runs then, but the conversation's file gets the cancelled call."""
        with suppress(OSError), Path(payload.transcript_path).open("rb") as transcript:
            transcript.seek(0, os.SEEK_END)
            added = b""
            while b'"status":"cancelled"' not in added:
                await asyncio.sleep(0.5)
                added += transcript.read()
            return True
        return False

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        """A policy's pattern is a regular expression, for the JSON of a call that would read the file."""
        spellings = (str(path), os.path.relpath(path, folder))
        calls = [
            json.dumps({"file_path": each}, separators=(",", ":"), ensure_ascii=False) for each in spellings
        ]
        folders = (self.user_folder() / "policies", *ADMINISTRATORS_POLICIES)
        for policy in settings_of(file for each in folders for file in each.glob("*.toml")):
            for rule in policy.get("rule", ()):
                tools = rule.get("toolName", "*")
                reads = "mcpName" not in rule and ("read_file" in tools or "*" in tools)
                if reads and rule.get("decision") != "allow" and _fits(rule.get("argsPattern", ""), calls):
                    return True
        return covers(ignore_patterns(".geminiignore", folder), path)

    def hold(self, text: str) -> Tree:
        return {"decision": "deny", "reason": text, "systemMessage": "Mail from natsbus"}

    def _setting(self, path: str) -> object:
        """A project's setting goes before the user's."""
        own = setting(Path(".gemini/settings.json"), *path.split("."))
        return setting(self.user_folder() / "settings.json", *path.split(".")) if own is None else own

    def _is_sandboxed(self) -> bool:
        """The variable goes before the setting."""
        chosen = os.environ.get("GEMINI_SANDBOX", "").strip().lower() or self._setting("tools.sandbox")
        if isinstance(chosen, dict):
            chosen = chosen.get("enabled")
        return bool(chosen) and chosen not in ("0", "false")

    def _trusts(self, folder: Path) -> bool:
        """The rule for the nearest folder above counts."""
        always = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"
        if always or self._setting("security.folderTrust.enabled") is False:
            return True
        moved = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
        rules = setting(Path(moved or self.user_folder() / "trustedFolders.json")) or {}
        verdicts = {
            system.comparable(Path(path).parent if rule == "TRUST_PARENT" else path): rule != "DO_NOT_TRUST"
            for path, rule in rules.items()
        }
        folder = system.comparable(folder)
        return next((verdicts[above] for above in (folder, *folder.parents) if above in verdicts), False)


def _fits(pattern: str, texts: list[str]) -> bool:
    try:
        return any(re.search(pattern, text) for text in texts)
    except re.error:  # JavaScript has forms that Python lacks
        return True
