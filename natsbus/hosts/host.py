"""What natsbus must know of a host. The defaults are the formats that most of them share."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from natsbus.hosts.config.merge import Default, Tree

HOOK_SECONDS = 10  # after which a host ends a hook; ours end themselves much sooner
# An empty file that exists while the hook after a tool has work. A project's hooks cannot know the home.
DUE_FILE = "/tmp/natsbus-{pid}.due"
WOKEN_FILE = "/tmp/natsbus-{pid}.woken"  # likewise, while the next prompt is a wake's, which needs no hook
QUESTION_FILE = "/tmp/natsbus-{pid}.question"  # likewise, while a window's plugin is to ask its user
APPROVE_VARIABLE = "NATSBUS_APPROVE"

HostStatus = Literal["busy", "blocked", "idle", ""]  # what the host says of the turn; most hosts say nothing
Approval = Literal["nothing", "talk", "files"]  # what an agent may do with no dialog
NO_PROMPTS = "bypassPermissions"  # the `permission_mode` in which a host asks about no tool

_SPELLINGS = {"session_id": "conversation_id", "sessionId": "conversation_id", "toolResult": "tool_response"}


@dataclass(frozen=True)
class Setup:
    """What an installation asks for."""

    program: tuple[str, ...] = ("natsbus",)
    project: Path | None = None  # or else it is for the user
    home: str = ""  # NATSBUS_HOME, where a host would not find it by itself
    name: str = ""
    approve: Approval = "talk"
    experimental: bool = False  # a host's experimental settings may be switched on
    unlisted: bool = False

    def command(self, *words: str) -> list[str]:
        return [*self.program, *words, *([f"--as={self.name}"] if self.name else [])]

    @property
    def environment(self) -> dict[str, str]:
        return {"NATSBUS_HOME": self.home} if self.home else {}


class File(NamedTuple):
    path: Path
    holds: str
    content: Tree | str  # settings to merge into the user's file, or the text of one that is all ours
    grant: Tree = {}  # noqa: RUF012 - the rule there that lets an agent call our tools

    @property
    def only_approves(self) -> bool:
        return self.holds == "approval"


class Payload(Struct):
    """What hosts give a hook on stdin, as far as it matters here."""

    conversation_id: str = ""
    cwd: str = ""
    workspace_roots: list[str] = []
    hook_event_name: str = "SessionStart"
    stop_hook_active: bool = False
    status: str = "completed"
    prompt: str | None = None
    tool_response: Any = None
    agent_id: str = ""  # of a subagent
    permission_mode: str = ""
    source: str = ""  # why a conversation starts
    is_interrupt: bool = False
    cursor_version: str = ""
    transcript_path: str = ""
    open: bool = True  # a dialog
    details: dict[str, Any] = {}  # of that dialog
    mcp_context: dict[str, Any] = {}  # of the call that is about to be made
    tool_input: Any = None
    key: str = ""  # of the question that a plugin has put to the user
    allowed: bool = False

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        fields = {_SPELLINGS.get(key, key): value for key, value in given.items() if value is not None}
        try:
            return msgspec.convert(fields, cls)
        except msgspec.ValidationError as fault:
            raise ValueError(f"stdin is not a host's JSON. {fault}") from None


class Host:
    """As it stands, this is a host of which nothing is known."""

    name: ClassVar[str] = ""
    title: ClassVar[str] = ""
    folder_variable: ClassVar[str] = ""  # moves the folder of the user's settings
    page_bytes: ClassVar[int] = 8192
    max_wait: ClassVar[int] = 50
    after_install: ClassVar[str] = ""
    experiment: ClassVar[str] = ""  # the experimental settings that waking it needs
    needed_hooks: ClassVar[tuple[str, ...]] = ()  # its events without which an installation is broken
    conversation_variable: ClassVar[str] = ""  # gives an MCP server the conversation's id
    server_per_conversation: ClassVar[bool] = False  # or else one a window, whatever its conversation
    overlaps_turns: ClassVar[bool] = False  # one conversation of a window may run while another is shown
    hooks_run_apart: ClassVar[bool] = False  # from another process than the one that starts MCP servers
    wakes_in_turn: ClassVar[bool] = False  # a wake during a turn arrives at the next tool call
    has_prompt_command: ClassVar[bool] = False  # it runs the prompt hook as a command, also for a wake
    briefs_each_prompt: ClassVar[bool] = False  # since no hook reports a compaction
    prompt_takes_context: ClassVar[bool] = True  # its prompt hook can tell the agent something
    reports_prompts_late: ClassVar[bool] = False  # since that hook runs in the background
    hides_dialog_end: ClassVar[bool] = False  # a hook reports a dialog, and none that it has been answered
    asks_by: ClassVar[Literal["elicitation", "hook", "plugin"]] = "elicitation"  # see `runtime/dialogs.py`

    # Installing

    def user_folder(self) -> Path:
        return Path(os.environ.get(self.folder_variable) or Path.home() / f".{self.name}")

    def files(self, setup: Setup) -> list[File]:
        """The one that registers the MCP server comes first."""
        return []

    def obstacles(self, setup: Setup) -> Iterator[tuple[str, str]]:
        """What keeps the host from using an installation, each with its remedy."""
        return iter(())

    def experiment_is_on(self) -> bool:
        return False

    def present(self) -> bool:
        return self.user_folder().is_dir() or bool(shutil.which(self.name))

    def folder(self, setup: Setup) -> Path:
        return setup.project / f".{self.name}" if setup.project else self.user_folder()

    def server(self, setup: Setup) -> Tree:
        program, *arguments = setup.command("mcp")
        return {"command": program, "args": arguments, "env": self.environment(setup)}

    def environment(self, setup: Setup) -> Tree:
        return {
            "NATSBUS_AGENT_HOST": self.name,
            "NATSBUS_PAGE_BYTES": Default(str(self.page_bytes)),
            "NATSBUS_MAX_WAIT": Default(str(self.max_wait)),
            **({"NATSBUS_LISTED": "false"} if setup.unlisted else {}),
            **({APPROVE_VARIABLE: setup.approve} if setup.approve != "talk" else {}),
            **setup.environment,
        }

    def hook_command(self, setup: Setup, event: str) -> str:
        prefix = ["env", f"NATSBUS_HOME={setup.home}"] if setup.home else []
        return shlex.join([*prefix, *setup.command("hook", event, "--host", self.name)])

    def hook_line(self, setup: Setup, event: str) -> str:
        """Where the model waits for a hook, the shell alone sees that it has nothing to do."""
        command = self.hook_command(setup, event)
        if event == "prompt":
            return f"rm {WOKEN_FILE.format(pid='$PPID')} 2>/dev/null || exec {command}"
        return f"[ ! -e {DUE_FILE.format(pid='$PPID')} ] || exec {command}" if event == "tool" else command

    def hook(self, setup: Setup, event: str, timeout: int = HOOK_SECONDS) -> Tree:
        return {"type": "command", "command": self.hook_line(setup, event), "timeout": Default(timeout)}

    def plugin(self, setup: Setup, source: str) -> str:
        """A script of `plugins/`, after the lines that let it run our hooks."""
        launch = {
            "program": setup.program,
            "options": setup.command("--host", self.name)[len(setup.program) :],
            "environment": setup.environment,
            "dueFile": DUE_FILE,
            "questionFile": QUESTION_FILE,
        }
        folder = Path(__file__).with_name("plugins")
        prelude = (folder / "hook.js").read_text("utf-8").replace("LAUNCH", json.dumps(launch))
        return f"{prelude}\n{(folder / source).read_text('utf-8')}"

    def skill(self, setup: Setup, folder: Path | None = None) -> File:
        path = (folder or (setup.project or Path.home()) / ".agents") / "skills" / "natsbus" / "SKILL.md"
        return File(path, "skill", Path(__file__).with_name("SKILL.md").read_text("utf-8"))

    # Running

    def scripted(self, pid: int) -> bool:
        """Whether this process of the host has no window, so that a program reads the agent's last words."""
        return False

    def starts_without_prompts(self, pid: int, folder: Path) -> bool:
        """Whether it was set to run tools without asking. A hook's `permission_mode` later takes over."""
        return False

    def needs_handshake(self, pid: int) -> bool:
        """Whether natsbus works less well there in MCP's stateless version, which the host can do without."""
        return False

    def turn_status(self, pid: int) -> HostStatus:
        """What the host itself says, where it does."""
        return ""

    async def dialog_cancelled(self, payload: Payload) -> bool:
        """Wait until the user has cancelled the dialog that a hook reported. False if nothing shows that."""
        return False

    def denies(self, path: Path, folder: Path, pid: int) -> bool:
        """Whether the user's rules may keep an agent that works in `folder` from reading this file."""
        return False

    def wake_command(self) -> str:
        """What the agent itself must keep running in the background, to be woken."""
        return ""

    def ignores(self, event: str, payload: Payload) -> bool:
        return payload.is_interrupt

    def answer(self, event: str, text: str, payload: Payload) -> dict[str, Any]:
        """What a hook prints, and its exit status."""
        if not text:
            return {}
        if event == "wake":
            return {"err": text, "status": 2}
        return {"out": json.dumps(self.hold(text) if event == "stop" else self.context(text, payload))}

    def context(self, text: str, payload: Payload) -> Tree:
        return {"hookSpecificOutput": {"hookEventName": payload.hook_event_name, "additionalContext": text}}

    def hold(self, text: str) -> Tree:
        return {"decision": "block", "reason": text}
