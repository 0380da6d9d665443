"""How each real host is set to run offline against the scripted model, and how a person drives it."""

import json
import platform
from pathlib import Path

MODULES = Path(__file__).with_name("node_modules")
ARCHITECTURE = "arm64" if platform.machine() == "aarch64" else "x64"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class Claude:
    name = "claude"
    # The packages' install scripts are not run, so the native programs are taken from where npm puts them.
    program = MODULES / f"@anthropic-ai/claude-code-linux-{ARCHITECTURE}/claude"
    ready = "❯"
    headless = ("claude", "-p")
    resume = ("claude", "--continue")
    new, compact, quit = "/clear", "/compact", "/exit"
    interrupt = ("Escape",)
    interrupted, compacted = "Interrupted", "Compacted"

    def __init__(self, mode="default"):
        self.mode = mode  # "default" is its manual mode

    def prepare(self, home, project, url):
        """Write the host's settings, and give its environment."""
        trusted = {str(project): {"hasTrustDialogAccepted": True}}
        no_dialogs = {"hasCompletedOnboarding": True, "theme": "dark", "hasSeenAutoDefaultNudge": True}
        put(home / ".claude.json", no_dialogs | {"projects": trusted})
        put(home / ".claude/settings.json", {"permissions": {"defaultMode": self.mode}})
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_AUTH_TOKEN": "dummy",
            "ENABLE_TOOL_SEARCH": "true",  # as with Anthropic's own address
            # Or else a run waits only 5 s for its tools, which a loaded machine may need to start Python.
            "MCP_CONNECT_TIMEOUT_MS": "30000",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }


class Codex:
    name = "codex"
    program = MODULES / "@openai/codex/bin/codex.js"
    ready = "Ask Codex"
    headless = ("codex", "exec", "--skip-git-repo-check", "-")
    resume = ("codex", "resume", "--last")
    new, compact, quit = "/clear", "/compact", "/quit"
    interrupt = ("Escape",)
    interrupted, compacted = "interrupted", "compacted"

    def prepare(self, home, project, url):
        settings = f"""\
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
sandbox_mode = "danger-full-access"  # its own sandbox cannot be made inside ours

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[analytics]
enabled = false

[feedback]
enabled = false

[otel]
exporter = "none"
metrics_exporter = "none"

[features]
plugins = false
apps = false
daemon_updates = false
api_key_model_discovery = false
remote_plugin = false

[projects."{project}"]
trust_level = "trusted"
"""
        put(home / ".codex/config.toml", settings)
        (home / "tmp").mkdir(exist_ok=True)  # it refuses a home that lies within its temporary folder
        return {"SCRIPTED_KEY": "dummy", "TMPDIR": str(home / "tmp")}


class OpenCode:
    name = "opencode"
    program = MODULES / f"opencode-linux-{ARCHITECTURE}/bin/opencode"
    ready = "ctrl+p"
    headless = ("opencode", "run")
    resume = ("opencode", "--continue")
    new, compact, quit = "/new", "/compact", "/exit"
    interrupt = ("Escape", "Escape")
    interrupted, compacted = "interrupted", "Compaction"

    def prepare(self, home, project, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {"model": {"limit": {"context": 200_000, "output": 8000}}},
        }
        settings = {
            "$schema": "https://opencode.ai/config.json",
            "autoupdate": False,
            "share": "disabled",
            "model": "scripted/model",
            "small_model": "scripted/model",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
        }
        put(home / ".config/opencode/opencode.json", settings)
        switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
        return {"npm_config_offline": "true"} | {f"OPENCODE_DISABLE_{name}": "1" for name in switches}


class Gemini:
    name = "gemini"
    program = MODULES / "@google/gemini-cli/bundle/gemini.js"
    ready = "Type your message"
    headless = ("gemini",)
    resume = ("gemini", "--resume", "latest")
    new, compact, quit = "/clear", "/compress", "/quit"
    interrupt = ("Escape",)
    interrupted, compacted = "cancelled", "ompress"

    def prepare(self, home, project, url):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"name": "gemini-2.5-pro"},
        }
        put(home / ".gemini/settings.json", settings)
        rule = 'toolName = "run_shell_command"\ncommandPrefix = "true"\ndecision = "allow"\npriority = 100\n'
        put(home / ".gemini/policies/scenes.toml", f"[[rule]]\n{rule}")
        put(home / ".gemini/trustedFolders.json", {str(project): "TRUST_FOLDER"})
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_TELEMETRY_ENABLED": "false",
            "NO_UPDATE_NOTIFIER": "1",
        }


class Copilot:
    name = "copilot"
    program = MODULES / "@github/copilot/npm-loader.js"
    ready = "commands"
    headless = ("copilot", "--silent")
    resume = ("copilot", "--continue")
    new, compact, quit = "/clear", "/compact", "/exit"
    interrupt = ("Escape", "Escape")
    interrupted, compacted = "cancelled", "Compaction completed"

    def prepare(self, home, project, url):
        put(home / ".copilot/config.json", {"trustedFolders": [str(project)], "banner": "never"})
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "openai",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "model",
        }


PROGRAMS = {program.name: program for program in (Claude(), Codex(), OpenCode(), Gemini(), Copilot())}
VARIANTS = PROGRAMS | {"claude-auto": Claude("auto")}
