"""The text of `natsbus --help`. It describes the commands that people need first, and names the rest."""

from textwrap import fill
from typing import Any

from typer.core import TyperGroup

from natsbus.cli.declare import COMMANDS, PANELS

SUMMARIES = {
    "demo": "Watch two scripted agents talk.",
    "install": "Connect this machine's agent hosts to the bus.",
    "doctor": "Check the set-up, with a fix for each fault.",
    "web": "Serve the console, where you read along and step in.",
    "list": "List the rooms.",
    "open": "Open a room.",
    "status": "Show a room's state and its members.",
    "agents": "List the agents that can be asked.",
    "ask": "Ask an agent by name, and wait for its answer.",
    "search": "Find what was said in any room.",
    "task": "Give a team work.",
    "board": "Show a team's tasks, and what is stuck.",
    "needs": "List what waits for you.",
    "say": "Post a message as the person.",
    "watch": "Follow one room or all.",
    "offer": "Offer an agent for this folder, which starts when it is asked.",
    "invite": "Make the line that enrols another machine.",
    "enroll": "Join this machine to a site, with that line.",
    "up": "Start this machine's hub, or restart it after an upgrade.",
    "down": "Stop the hub.",
}
FOOTER = """\
Start with `natsbus demo`. `natsbus help COMMAND` shows its options and an
example. Each command takes --json. Seconds may also be given as 90s, 1h or 30d.
Options: --version, --install-completion, --show-completion, --help, -h"""


class RootGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        header = ["Usage: natsbus [OPTIONS] COMMAND [ARGS]...", fill(self.help or "", 79)]
        formatter.write("\n\n".join([*header, *map(_section, PANELS), FOOTER]))


def _section(panel: str) -> str:
    names = dict.fromkeys(each.words[0] for each in COMMANDS if each.panel == panel and not each.hidden)
    lines = [f"  {name:9}{summary}" for name, summary in SUMMARIES.items() if name in names]
    if rest := ", ".join(name for name in names if name not in SUMMARIES):
        lines.append(
            fill(rest, 79, initial_indent="  Also: ", subsequent_indent=" " * 8, break_on_hyphens=False)
        )
    return "\n".join([panel, *lines])
