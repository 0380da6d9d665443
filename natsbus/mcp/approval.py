"""What a model may not do on its own word: use a local file, send a credential, or speak for its user.

`install` lets an agent call every tool with no dialog, and this server runs outside its host's sandbox and
file rules. So the server itself holds such a call until the user has allowed it (`elicitation.py`).
"""

import asyncio
import json
import os
from pathlib import Path
from time import monotonic
from typing import Any

from natsbus.client.files.confinement import confined
from natsbus.client.repository import git
from natsbus.files import file_error
from natsbus.hosts.runtime.dialogs import ApprovalRequest
from natsbus.mcp.session import HostSession
from natsbus.mcp.tool import Tool
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import Field, convert
from natsbus.protocol.limits import FILES
from natsbus.protocol.names import digest
from natsbus.protocol.text import one_line

PROMPT_SECONDS = 3  # for a host whose hook reports a prompt only after the turn has begun
EXCERPT_CHARS = 200

_GUARDED = {
    "human": Field("human", bool),
    "allow_secret": Field("allow_secret", bool),
    "files": Field("files", list[str]),
    "file": Field("file"),
    "repo_root": Field("repo_root"),
}
_TEXTS = ("body", "message", "content")


def applies(tool: Tool, arguments: dict[str, Any]) -> bool:
    return tool.name == "packet" or any(map(arguments.get, _GUARDED))


def _guarded(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that matter here, as the tool will read them: a model may write "true" for true."""
    given = {name: arguments.get(name) for name in _GUARDED if name in tool.schema["properties"]}
    return convert(_GUARDED, given, from_model=True)


async def check_human(session: HostSession, tool: Tool, arguments: dict[str, Any], *, in_view: bool) -> None:
    """Refuse `human` in a turn in which the user has not typed. A host that reports nothing is believed.

    What the user types goes to the conversation that is `in_view`, and to no other of that window.
    """
    if not _guarded(tool, arguments).get("human"):
        return
    agent = session.agent
    # With its hooks switched off, a window counts as `scripted` too, and then only its host can tell.
    hooks_are_on = bool(session.bus.settings.hook_wait)
    if (agent.scripted and hooks_are_on) or agent.host.scripted(agent.identity.origin.pid):
        problem = "`human` relays your user's words, and this run has no window at which they could type."
        raise BusError("forbidden", problem, "Send it without `human`.")
    late = agent.host.reports_prompts_late and agent.attended.is_set()
    deadline = monotonic() + PROMPT_SECONDS
    while late and not agent.turn.typed and monotonic() < deadline:
        await asyncio.sleep(0.05)
    if agent.turn.typed is False or not in_view:
        problem = "`human` relays your user's words, and they have typed nothing in this turn."
        step = "Send it without `human`, or ask your user, end your turn, and relay what they type."
        if not agent.turn.hears_of_prompts:
            step += " If they have typed, the host's hooks do not run: `natsbus doctor` says why."
        raise BusError("forbidden", problem, step)


async def question_for(session: HostSession, tool: Tool, arguments: dict[str, Any]) -> ApprovalRequest | None:
    """What the user must be asked before this call, if anything. It refuses what no answer could allow."""
    given, bus = _guarded(tool, arguments), session.bus
    approved = bus.settings.approve == "files"
    paths = [*given.get("files", ()), *filter(None, [given.get("file")])]
    if len(paths) > FILES:
        raise BusError("too_large", f"An entry holds at most {FILES} files.", "Attach an archive of them.")
    deeds = []
    for written in paths:
        path = _existing(session, written)
        caution = await _caution(session, bus.folder / os.path.expanduser(written), path)  # noqa: PTH111
        if caution or not approved:
            deeds.append(f"send the file {_shown(path, bus.folder)}{f' ({caution})' if caution else ''}")
    if tool.name == "packet" and arguments.get("action") != "pending":
        root = confined(given["repo_root"], bus.folder, bus.settings.home) if "repo_root" in given else None
        caution = await _caution(session, root, root) if root else ""
        if caution or not approved:
            where = one_line(str(root or bus.folder))
            deeds.append(f"read and write the packet files of {where}{f' ({caution})' if caution else ''}")
    if given.get("allow_secret"):
        said = one_line(next((str(arguments[name]) for name in _TEXTS if arguments.get(name)), ""))
        files = "".join(f", with {_shown(_existing(session, path), bus.folder)}" for path in paths)
        deeds.append(f"skip the check for credentials (allow_secret) on {_excerpt(said)}{files}")
    if not deeds:
        return None
    target = " in ".join(
        _excerpt(one_line(str(arguments[key]))) for key in ("to", "room") if arguments.get(key)
    )
    text = f"Let the agent {', and '.join(deeds)}?{f' It goes to {target}.' if target else ''}"
    own = {name: value for name, value in arguments.items() if name in tool.schema["properties"]}
    return ApprovalRequest(tool.name, text, digest(tool.name, text, json.dumps(own, sort_keys=True)))


def refusal(session: HostSession, question: ApprovalRequest, *, was_asked: bool) -> BusError:
    """`was_asked`: the host took the question. With no window, it declines that by itself."""
    host = session.agent.host
    if was_asked:
        problem = f"Your user, or your host for them, has not allowed this: {question.text}"
        step = "Go on without it, and do not send its content another way."
    else:
        problem = f"This needs your user's approval, and your host showed no dialog for it: {question.text}"
        step = "Go on without it, or tell your user."
        if host.asks_by != "elicitation" and not session.agent.scripted:
            step += f" To get the dialog, your user runs `natsbus install {host.name}` and restarts the host."
    if session.bus.settings.approve != "files":
        way = f"`natsbus install {host.name} --approve`" if host.name else "NATSBUS_APPROVE=files"
        step += f" With {way}, your user lets ordinary files go with no dialog."
    step += " Your user can also send it with the natsbus command, which has --attach and --allow-secret."
    return BusError("forbidden", problem, step)


def _existing(session: HostSession, written: str) -> Path:
    path = confined(written, session.bus.folder, session.bus.settings.home)
    try:
        path.stat()
    except OSError as fault:
        raise file_error(fault) from None
    return path


async def _caution(session: HostSession, written: Path, path: Path) -> str:
    """Why even `--approve` does not cover a file, or "". `path` is where the written one leads."""
    if ".git" in (part.casefold() for part in path.parts):
        return "it is under .git"
    agent = session.agent
    try:
        for spelling in {Path(os.path.normpath(written)), path}:
            if agent.host.denies(spelling, session.bus.folder, agent.identity.origin.pid):
                return f"your rules in {agent.host.title} cover it"
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return f"your rules in {agent.host.title} cannot be read"
    for root in path.parents:  # each, since a repository may lie in a folder that another ignores
        if (root / ".git").exists():
            # git prints the path if it is ignored, and otherwise ends with 1.
            found = await git(root, "check-ignore", "--no-index", "--", str(path), passing=(0, 1))
            if found != "":
                return "git ignores it" if found else "git cannot say whether it is ignored"
    return ""


def _shown(path: Path, folder: Path) -> str:
    return json.dumps(
        one_line(str(path.relative_to(folder) if path.is_relative_to(folder) else path)), ensure_ascii=False
    )


def _excerpt(text: str) -> str:
    cut = text if len(text) <= EXCERPT_CHARS else f"{text[:EXCERPT_CHARS]}…"
    return json.dumps(cut, ensure_ascii=False)
