import re

import typer

from natsbus.cli.app import application
from natsbus.cli.declare import ACTIONS, COMMANDS
from natsbus.cli.overview import SUMMARIES


async def test_help_fits_a_screen_and_names_every_command_and_option(machine):
    shown = (await machine.run("--help", env={"COLUMNS": "80"})).out
    lines = shown.splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) <= 80

    root = typer.main.get_command(application())
    described = re.findall(r"(?m)^  ([a-z-]+) +[A-Z]", shown)
    named = re.findall(r"[a-z-]+", " ".join(re.findall(r"Also: (.*(?:\n {8}.*)*)", shown)))
    assert sorted(described) == sorted(SUMMARIES)
    assert sorted(described + named) == sorted(
        name for name, each in root.commands.items() if not each.hidden
    )
    assert all(flag in shown for option in root.params for flag in option.opts)
    assert (await machine.run()).out == (await machine.run("help")).out == shown


def test_each_action_names_a_command():
    """One under a misspelt name would never run, and its command would not ask before it destroys."""
    assert set(ACTIONS) <= {" ".join(command.words) for command in COMMANDS}
