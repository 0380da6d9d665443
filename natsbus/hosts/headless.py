"""Running a host with no window: the command for one run, and reading what it printed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from natsbus.hosts.read_rules import settings_of, upwards

Event = dict[str, Any]


@dataclass(frozen=True)
class RunOptions:
    folder: Path  # where it runs
    scratch: Path  # an empty folder for this run alone, outside of what the host may write
    home: Path  # the natsbus home, whose credentials no run may read
    environment: Mapping[str, str]
    model: str = ""
    write: bool = False
    session: str = ""  # to resume
    flags: Sequence[str] = ()  # the user's own
    attachments: Path | None = None  # a folder that the host may read besides its working directory


class Invocation(NamedTuple):
    command: list[str]
    environment: Mapping[str, str] = {}
    files: Mapping[Path, str] = {}  # to write before the start
    usage_file: Path | None = None  # whose text `read` needs


class Usage(NamedTuple):
    tokens: int | None = None
    cost: float | None = None  # in US dollars


@dataclass
class HostOutput:
    reply: str = ""
    session: str = ""
    error: str = ""  # the host's own reason for a failure
    usage: Usage = field(default_factory=Usage)  # as reported; see `Headless.usage_of_run`


class Headless:
    """The prompt goes on stdin. It must not start with a caller's words, which could be a slash command.

    Every run is kept from natsbus's own tools. Through those, whoever may ask one agent could reach all of
    its person's agents and conversations.
    """

    log_in: ClassVar[str]  # how a user logs in
    lost_session: ClassVar[str]  # what it says on stderr when the session to resume is gone
    totals: ClassVar[tuple[str, ...]] = ()  # the fields of `Usage` that it counts over the whole session
    has_shell: ClassVar[bool] = False  # which can read beyond its folder

    def invocation(self, options: RunOptions) -> Invocation:
        raise NotImplementedError

    def read(self, stdout: str, stderr: str, usage_file: str = "") -> HostOutput:
        raise NotImplementedError

    def usage_of_run(self, reported: Usage, before: Usage) -> Usage:
        """`before` is what was last reported in the same session."""
        tokens, cost = reported
        if "tokens" in self.totals and tokens is not None and tokens >= (before.tokens or 0):
            tokens -= before.tokens or 0
        if "cost" in self.totals and cost is not None and cost >= (before.cost or 0):
            cost = round(cost - (before.cost or 0), 6)
        return Usage(tokens, cost)


class HeadlessClaude(Headless):
    log_in = "Run `claude auth login`."
    lost_session = "No conversation found"
    totals = ("tokens", "cost")

    def invocation(self, options: RunOptions) -> Invocation:
        command = ["claude", "--print", "--output-format=json", "--strict-mcp-config"]
        if options.write:
            command += ["--permission-mode=acceptEdits"]
        else:
            command += ["--permission-mode=dontAsk", "--tools=Read,Grep,Glob"]
        command += _flags({"model": options.model, "resume": options.session, "add-dir": options.attachments})
        # Without this, "@~/.ssh/id_ed25519" in a prompt puts that file in the request, wherever it lies.
        return Invocation([*command, *options.flags], {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})

    def read(self, stdout: str, stderr: str, usage_file: str = "") -> HostOutput:
        output = HostOutput()
        for result in _events(stdout, "result"):
            counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
            models = result.get("modelUsage", {}).values()
            tokens = sum(model.get(count, 0) for model in models for count in counts)
            output.session = result.get("session_id", "")
            output.usage = Usage(tokens, result.get("total_cost_usd"))
            if result.get("is_error"):
                output.error = result.get("result") or " ".join(result.get("errors", ())) or result["subtype"]
            else:
                output.reply = result.get("result", "")
        return output


class HeadlessCodex(Headless):
    log_in = "Run `codex login`."
    lost_session = "no rollout found"
    has_shell = True
    totals = ("tokens",)

    def invocation(self, options: RunOptions) -> Invocation:
        mode, profile = ("workspace-write", ":workspace") if options.write else ("read-only", ":read-only")
        home = json.dumps(str(options.home), ensure_ascii=False)
        settings = (
            'approval_policy="never"',
            # Its sandbox reads the whole disk, less what a profile denies. A release that prefers the older
            # setting to a profile gets that too, so that it never takes a laxer one from the user's file.
            f'sandbox_mode="{mode}"',
            'default_permissions="natsbus"',
            f'permissions.natsbus={{extends="{profile}",filesystem={{{home}="deny"}}}}',
            # Its sandbox does not bind MCP servers, and it asks about few of their tools.
            f"mcp_servers={{{','.join(self._disabled_servers(options))}}}",
            # It refuses a server that has no command, as this one would where natsbus is not installed.
            'mcp_servers.natsbus.command="natsbus"',
            "mcp_servers.natsbus.enabled=false",
        )
        command = ["codex", "exec", "--json", "--skip-git-repo-check"]
        command += [f"--config={setting}" for setting in settings]
        command += [*_flags({"model": options.model}), *options.flags]
        return Invocation([*command, *(["resume", options.session] if options.session else []), "-"])

    def _disabled_servers(self, options: RunOptions) -> Iterator[str]:
        """TOML that turns off each MCP server of the user's and the project's, unless a flag turns it on."""
        environment = options.environment
        home = environment.get("CODEX_HOME") or Path(environment.get("HOME") or Path.home(), ".codex")
        users = self._servers([Path(home, "config.toml")])
        for name, server in (self._servers(upwards(options.folder, ".codex/config.toml")) | users).items():
            if name != "natsbus" and not any(f"mcp_servers.{name}.enabled" in flag for flag in options.flags):
                # Codex skips the file of a project that it does not trust, and then misses the address.
                unused = 'url="https://unused.invalid",' if "url" in server else 'command="false",'
                address = "" if name in users else unused
                yield f"{json.dumps(name, ensure_ascii=False)}={{{address}enabled=false}}"

    def _servers(self, files: list[Path]) -> dict[str, dict[str, Any]]:
        """The MCP servers in these files. Codex itself refuses one that cannot be parsed."""
        servers: dict[str, dict[str, Any]] = {}
        for file in files:
            with suppress(OSError, ValueError, TypeError, AttributeError):
                for settings in settings_of([file]):
                    for name, server in settings.get("mcp_servers", {}).items():
                        servers[name] = servers.get(name, {}) | server
        return servers

    def read(self, stdout: str, stderr: str, usage_file: str = "") -> HostOutput:
        output = HostOutput()
        for event in _events(stdout):
            match event:
                case {"type": "thread.started", "thread_id": session}:
                    output.session = session
                case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                    output.reply = text
                case {"type": "turn.completed", "usage": {"input_tokens": read, "output_tokens": written}}:
                    output.usage = Usage(read + written)
                case {"type": "turn.failed", "error": {"message": message}}:
                    output.error = _api_message(message)
        return output


class HeadlessOpenCode(Headless):
    log_in = "Run `opencode auth login`."
    lost_session = "Session not found"

    def invocation(self, options: RunOptions) -> Invocation:
        # These are merged over the user's rules, and the last match wins. Denying "*" would drop the user's
        # own limits on reading. "*_*" is every MCP tool.
        denied = ("edit", "bash", "task", "webfetch", "websearch", "*_*")
        rules: dict[str, Any] = dict.fromkeys(denied, "deny")
        rules["external_directory"] = {"*": "deny"}
        if options.attachments:
            rules["external_directory"][f"{options.attachments}/*"] = "allow"
        if options.write:  # but not its own settings, which could make the next run start a program
            rules["edit"] = {"*": "allow", "*.opencode/*": "deny", "*opencode.json*": "deny"}
            rules["bash"] = {"*": "deny"}
        command = ["opencode", "run", "--format=json"]
        command += _flags({"model": options.model, "session": options.session})
        return Invocation([*command, *options.flags], {"OPENCODE_PERMISSION": json.dumps(rules)})

    def read(self, stdout: str, stderr: str, usage_file: str = "") -> HostOutput:
        output = HostOutput()
        for event in _events(stdout):
            output.session = event.get("sessionID", output.session)
            match event:
                case {"type": "text", "part": {"text": text}}:
                    output.reply = text
                case {"type": "step_finish", "part": {"tokens": {"total": tokens}, "cost": cost}}:
                    # It reports a cost of 0 for a model whose price it does not know.
                    before = output.usage
                    output.usage = Usage((before.tokens or 0) + tokens, (before.cost or 0) + cost or None)
                case {"type": "error", "error": error}:
                    output.error = error.get("data", {}).get("message") or error.get("name", "")
        return output


class HeadlessGemini(Headless):
    log_in = "Start `gemini`, and choose how to sign in."
    lost_session = "Error resuming session"

    def invocation(self, options: RunOptions) -> Invocation:
        mode = "auto_edit" if options.write else "default"
        # A worktree is not among the folders that the user has trusted, although the offered one is.
        command = ["gemini", "--output-format=json", "--skip-trust", f"--approval-mode={mode}"]
        policy = options.scratch / "policy.toml"
        command += _flags(
            {
                "allowed-mcp-server-names": "none",
                "admin-policy": policy,
                "model": options.model,
                "resume": options.session,
                "include-directories": options.attachments,
            }
        )
        # The user's own rules may allow a shell or edits. A run that writes is kept only from the settings.
        rule = 'toolName = ["write_file", "replace", "run_shell_command", "save_memory"]'
        if options.write:
            rule = """toolName = ["write_file", "replace"]\nargsPattern = '"file_path":"[^"]*\\.gemini/'"""
        text = f'[[rule]]\n{rule}\ndecision = "deny"\npriority = 900\n'
        return Invocation([*command, *options.flags], files={policy: text})

    def read(self, stdout: str, stderr: str, usage_file: str = "") -> HostOutput:
        """Its report is one JSON object over several lines. After a failure, that ends its stderr."""
        report = _last_object(stdout) or _last_object(stderr)
        models = report.get("stats", {}).get("models", {}).values()
        tokens = sum(model["tokens"]["total"] for model in models) if models else None
        error = _api_message(report.get("error", {}).get("message", ""))
        return HostOutput(report.get("response") or "", report.get("session_id", ""), error, Usage(tokens))


class HeadlessCopilot(Headless):
    log_in = "Run `copilot login`."
    lost_session = "No session, task, or name matched"
    totals = ("tokens",)

    def invocation(self, options: RunOptions) -> Invocation:
        command = ["copilot", "--output-format=json", "--stream=off", "--no-ask-user", "--disallow-temp-dir"]
        if options.write:
            command += ["--allow-tool=write", "--disable-mcp-server=natsbus"]
            command += ["--excluded-tools=session_store_sql"]  # which reads the user's other sessions
        else:
            command += ["--available-tools=view,grep,glob"]
        usage = options.scratch / "usage.json"
        command += _flags(
            {
                "usage-output-file": usage,
                "model": options.model,
                "resume": options.session,
                "add-dir": options.attachments,
            }
        )
        return Invocation([*command, *options.flags], {"COPILOT_ALLOW_ALL": "false"}, usage_file=usage)

    def read(self, stdout: str, stderr: str, usage_file: str = "") -> HostOutput:
        output = HostOutput()
        for event in _events(stdout):
            match event:
                case {"type": "assistant.message", "data": {"content": text}} if text:
                    output.reply, output.error = text, ""
                case {"type": "session.error", "data": {"message": message}}:
                    output.error = message
                case {"type": "result", "sessionId": session}:
                    output.session = session
        if models := _last_object(usage_file).get("modelMetrics"):
            counts = [model["usage"] for model in models.values()]
            output.usage = Usage(sum(count["inputTokens"] + count["outputTokens"] for count in counts))
        return output


HEADLESS: dict[str, Headless] = {
    "claude": HeadlessClaude(),
    "codex": HeadlessCodex(),
    "opencode": HeadlessOpenCode(),
    "gemini": HeadlessGemini(),
    "copilot": HeadlessCopilot(),
}


def _flags(values: Mapping[str, str | Path | None]) -> list[str]:
    """Each that has a value, as one word, so that no value can be taken for a flag."""
    return [f"--{name}={value}" for name, value in values.items() if value]


def _events(lines: str, kind: str = "") -> Iterator[Event]:
    """The JSON objects among these lines. Not `splitlines`, which also splits within JSON's strings."""
    for line in lines.split("\n"):
        with suppress(ValueError):
            if isinstance(event := json.loads(line), dict) and kind in ("", event.get("type")):
                yield event


def _last_object(text: str) -> Event:
    """The indented JSON object that starts last at the start of a line."""
    with suppress(ValueError):
        found: Event = json.JSONDecoder().raw_decode("{" + f"\n{text}".rpartition("\n{")[2])[0]
        return found
    return {}


def _api_message(text: str) -> str:
    """Some hosts pass on the JSON of a provider's refusal. This is the sentence within it."""
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(text)["error"]["message"])
    return text
