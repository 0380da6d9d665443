"""The manual's commands are real, its programs and files work, and its reference is current."""

import re
import runpy
import shlex
import sys

import pytest
import typer

from natsbus import settings
from natsbus.cli.app import application
from natsbus.client.bus import Bus
from natsbus.protocol.ops import Op
from natsbus.rules.kinds import parse_kinds
from tests.docs.pages import PAGES, ROOT, anchors, blocks, mentions
from tests.support.agents import until_state
from tests.support.rooms import bodies

COMMAND = typer.main.get_command(application())


def named_by(words):
    """The command, and its arguments."""
    command = COMMAND
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_parses_and_each_link_leads_somewhere(page):
    for block in blocks(page, "sh"):
        for line in re.findall(r"(?:^|[( ])natsbus (.*)", block.replace("\\\n", ""), re.MULTILINE):
            command, words = named_by(shlex.split(re.split(r" [|>&]+ ", line)[0], comments=True))
            assert command.make_context("natsbus", words), line
    for path, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not heading or heading in anchors(target), f"{path}#{heading}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_option_that_the_text_names_exists(page):
    for line in mentions(page):
        program, *words = line.split()
        if program == "natsbus":
            command, words = named_by(words)
            options = {"--help", *(flag for option in command.params for flag in option.opts)}
            assert {word for word in words if word.startswith("--")} <= options, line


async def test_the_python_examples_run(hub):
    example, served = blocks("docs/python.md", "python")
    await hub.spawn("-c", served, program=[sys.executable])
    await until_state(asker := hub.bus("asker"), "counter", "idle")
    assert bodies(await asker.ask("counter", "How long is this?")) == ["4 words"]
    assert (await hub.run("-c", example, program=[sys.executable])).out.startswith("codex Does")


def test_the_example_team_and_settings_are_valid(tmp_path):
    (team,) = blocks("docs/teams.md", "toml")
    assert parse_kinds(team.encode(), "teams.md")["docs"].entry == "writer"
    defaults = vars(settings.load(tmp_path))
    (tmp_path / "config.toml").write_bytes((ROOT / "config" / "config.toml").read_bytes())
    assert vars(settings.load(tmp_path)) == defaults


def test_the_reference_is_current():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["pages"]().items():
        assert path.read_text() == text, "run `make docs`"


def test_each_operation_for_users_is_a_method():
    offered = {method.declaration for method in vars(Bus).values() if hasattr(method, "declaration")}
    transfers = {"start_upload", "put_chunk", "end_upload", "get_chunk"}
    assert {op.verb for op in set(Op.__subclasses__()) - offered} <= {
        "cancel",
        "redeem",
        "nodes",
        "renew",
        "resolve",
        "restart_counts",
        "check_notify",
        *transfers,
    }
