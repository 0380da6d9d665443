import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from natsbus import hosts
from natsbus.cli.app import application
from natsbus.hosts.catalog import HOSTS, named
from natsbus.hosts.config import jsonc
from natsbus.hosts.host import Setup
from natsbus.hosts.installing.install import Installer
from natsbus.hosts.installing.report import findings
from natsbus.mcp.server import toolset
from tests.support.machine import Machine

EVERY = list(HOSTS.values())
MOVED = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "COPILOT_HOME")
GRANTS = ("mcp__natsbus", '"approve"', "mcpName", "Mcp(natsbus:*)", '"natsbus_*"', "permissionDecision")

GEMINI = """\
// my settings
{
\t"theme": "a // b", /* not "natsbus", */
\t"mcpServers": {
\t\t"other": {"command": "x", "env": {"TOKEN": "hunter2"}}, // keep
\t},
\t"hooks": {"AfterAgent": [{"hooks": [{"type": "command", "command": "say done"}]}]}
\t// the end
}
"""
CODEX = """\
model = "o3"  # mine

[mcp_servers.other]
command = "x"

# about the interface
[tui]
animations = false
"""


@pytest.fixture
def machine(tmp_path):
    """Nothing here starts a hub, so there is none to stop."""
    return Machine(tmp_path)


@pytest.fixture(autouse=True)
def user(machine, monkeypatch):
    for name in MOVED:
        monkeypatch.delenv(name, raising=False)
        machine.env.pop(name, None)
    for name, value in {"HOME": machine.env["HOME"], "PATH": "/nowhere"}.items():
        monkeypatch.setenv(name, value)
        machine.env[name] = value
    monkeypatch.chdir(machine.cwd)
    return Path.home()


@pytest.fixture
def installer(machine):
    return lambda dry_run=False, **setup: Installer(machine.home, Setup(**setup), dry_run=dry_run)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_the_command_finds_hosts_shows_no_secret_and_undoes_itself(machine, user):
    assert (await machine.cli("install"))["error"]["code"] == "invalid"
    put(user / ".gemini/settings.json", GEMINI)
    put(user / ".codex/config.toml", CODEX)
    before = snapshot(user)
    ran = await machine.run("install", env={"NATSBUS_URL": "nats://me:swordfish@127.0.0.1:1"})
    assert ran.status == 0 and "+ mcp_servers.natsbus" in ran.out and "claude:" not in ran.out
    assert "hunter2" not in ran.out and "swordfish" not in ran.out + str(snapshot(user))
    server = tomllib.loads((user / ".codex/config.toml").read_text())["mcp_servers"]["natsbus"]
    assert server["env"]["NATSBUS_HOME"] == str(machine.home)
    assert int(server["env"]["NATSBUS_MAX_WAIT"]) + 20 < server["tool_timeout_sec"]
    await machine.cli("uninstall")
    assert snapshot(user) == before


@pytest.mark.parametrize("for_project", [False, True])
def test_every_host_installs_the_same_twice_and_leaves_nothing(machine, installer, for_project):
    root, project = (machine.cwd, machine.cwd) if for_project else (Path.home(), None)
    planned = installer(dry_run=True, project=project).install(EVERY)
    assert {change.action for change in planned} == {"created"}
    assert not any(root.iterdir())
    installer(project=project).install(EVERY)
    once = snapshot(root)
    assert {change.action for change in installer(project=project).install(EVERY)} == {"unchanged"}
    assert snapshot(root) == once

    def granted():
        written = str(snapshot(machine.cwd) | snapshot(Path.home()))
        return [grant in written for grant in GRANTS]

    assert all(granted()) and "NATSBUS_APPROVE" not in str(once)
    for choice in ("nothing", "files"):
        installer(project=project, approve=choice).install(EVERY, experimental=EVERY)
        assert {change.action for change in installer(project=project).install(EVERY)} == {"unchanged"}
        assert set(granted()) == {choice == "files"}
        assert {installer(project=project).approval(host) for host in EVERY} == {choice}
    installer(project=project).uninstall(EVERY)
    assert not any(root.iterdir()) and not any(Path.home().iterdir())


@pytest.mark.parametrize(
    ("name", "own"),
    [
        (
            ".claude/settings.json",
            {"permissions": {"allow": ["mcp__natsbus"], "ask": ["mcp__natsbus__send"]}},
        ),
        (".cursor/cli-config.json", {"permissions": {"allow": ["Mcp(natsbus:*)"], "deny": []}}),
        (".cursor/cli-config.json", {"permissions": {"allow": ["Shell(ls)"]}}),
        (".config/opencode/opencode.json", {"permission": {"natsbus_*": "allow"}}),
        (".config/opencode/opencode.json", {"permission": {"natsbus_*": "ask"}}),
        (".config/opencode/opencode.json", {"permission": {"natsbus_send": "deny"}}),
    ],
)
def test_a_users_own_rules_stay(user, installer, name, own):
    file = put(user / name, json.dumps(own))
    (key,) = own
    for _ in range(2):
        installer().install(EVERY)
        assert "Shell" in str(own) or json.loads(file.read_text())[key] == own[key]
        installer(approve="nothing").install(EVERY)
        assert json.loads(file.read_text())[key] == own[key]
        installer(approve="files").install(EVERY)
        put(file, file.read_text() + "\n")  # so that the backup is of no use
        installer().uninstall(EVERY)
        assert json.loads(file.read_text()) == own


async def test_install_says_what_it_approved_and_ends_the_trust_that_an_earlier_release_gave(machine, user):
    file = put(user / ".gemini/settings.json", '{"mcpServers": {"natsbus": {"command": "x", "trust": true}}}')
    assert "Gemini CLI may now read and answer mail with no dialog" in (await machine.cli("install"))["next"]
    assert json.loads(file.read_text())["mcpServers"]["natsbus"]["trust"] is False
    assert "attach files with no dialog" in (await machine.cli("install", "--approve"))["next"]
    assert "may wait for a click" in (await machine.cli("install", "--no-approve"))["next"]
    assert (await machine.cli("install", "--approve", "--no-approve"))["error"]["code"] == "invalid"


def test_a_projects_gemini_policy_goes_where_it_is_read(machine, installer, user):
    installer(project=machine.cwd).install([HOSTS["gemini"]], experimental=EVERY)
    approval, policy = sorted(snapshot(user))
    assert approval.parent == policy.parent
    assert policy.parent == user / ".gemini/policies" and "hook wake --host gemini" in policy.read_text()
    installer(project=machine.cwd).uninstall(EVERY)
    assert not any(user.iterdir())


def test_geminis_list_of_trusted_folders_may_be_moved(machine, user, monkeypatch):
    moved = put(user / "trusted.json", json.dumps({str(machine.cwd): "TRUST_FOLDER"}))
    assert list(HOSTS["gemini"].obstacles(Setup()))
    monkeypatch.setenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH", str(moved))
    assert not list(HOSTS["gemini"].obstacles(Setup()))


def test_a_folder_that_was_there_before_stays_though_it_is_empty(user, installer):
    for name in (".config", ".cursor", ".claude/skills"):
        (user / name).mkdir(parents=True)
    before = set(user.rglob("*"))
    installer().install(EVERY)
    installer().uninstall(EVERY)
    assert set(user.rglob("*")) == before


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        str.rstrip,
        "\n\n{}\n\n".format,
    ],
)
@pytest.mark.parametrize(("name", "text"), [(".gemini/settings.json", GEMINI), (".codex/config.toml", CODEX)])
def test_the_rest_of_a_file_is_kept_however_it_was_saved(user, installer, name, text, saved):
    file = put(user / name, text := saved(text))
    change = next(change for change in installer().install(EVERY) if change.file == str(file))
    assert change.action == "updated" and Path(change.backup).read_bytes() == text.encode()
    edited = file.read_bytes().decode()
    remaining = iter(edited)
    assert all(character in remaining for character in text)
    assert edited.count("\r\n") in (0, edited.count("\n"))

    put(file, edited.replace('"x"', '"y"'))  # so that the backup is of no use
    installer().uninstall(EVERY)
    assert file.read_bytes().decode().rstrip() == text.replace('"x"', '"y"').rstrip()


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = {a = {command = "x"}}  # c\n',
        'mcp_servers.a.command = "x"  # c\n',
        '[mcp_servers]\na = {command = "x"}  # c\nnatsbus = {command = "old"}\n',
        '[mcp_servers.natsbus]\ncommand = "old"\n\n# c\n[mcp_servers.a]\ncommand = "x"\n',
        '[mcp_servers."natsbus"]\ncommand = "old"\n[tui]\n# c\n[mcp_servers.a]\ncommand = "x"\n',
    ],
)
def test_any_way_of_writing_toml_is_edited(user, installer, text):
    file = put(user / ".codex/config.toml", text)
    installer().install([HOSTS["codex"]])
    assert tomllib.loads(file.read_text())["mcp_servers"]["natsbus"]["args"] == ["mcp"]
    installer().uninstall(EVERY)
    assert tomllib.loads(file.read_text())["mcp_servers"] == {"a": {"command": "x"}}
    assert "# c" in file.read_text()


def test_installing_again_moves_the_program_and_keeps_what_the_user_tuned(user, installer):
    installer(program=("/old place/natsbus",)).install([HOSTS["gemini"]])
    file = user / ".gemini/settings.json"
    settings = json.loads(file.read_text())
    settings["mcpServers"]["natsbus"]["env"]["NATSBUS_MAX_WAIT"] = "7"
    settings["hooks"]["AfterAgent"][0]["hooks"].append(own := {"command": "say done"})
    put(file, json.dumps(settings))
    installer(name="it's $(me)").install([HOSTS["gemini"]])
    settings = json.loads(file.read_text())
    assert "old place" not in file.read_text()
    assert settings["mcpServers"]["natsbus"]["env"]["NATSBUS_MAX_WAIT"] == "7"
    assert shlex.split(settings["hooks"]["AfterAgent"][1]["hooks"][0]["command"])[-1] == "--as=it's $(me)"
    installer().uninstall(EVERY)
    assert json.loads(file.read_text()) == {"hooks": {"AfterAgent": [{"hooks": [own]}]}}


@pytest.mark.parametrize("host", ["claude", "codex", "gemini", "cursor", "copilot"])
def test_installing_again_keeps_a_hooks_timeout(user, installer, host):
    edits = installer().install([HOSTS[host]])
    file = Path(next(edit.file for edit in edits if "hooks" in edit.holds))
    put(file, tuned := re.sub(r'("timeout(Sec)?": )10', r"\g<1>30", file.read_text()))
    assert ": 30" in tuned
    installer().install([HOSTS[host]])
    assert file.read_text() == tuned


@pytest.mark.parametrize("approve", ["nothing", "talk"])
@pytest.mark.parametrize("word", ["allow", "ask"])
def test_opencodes_permission_may_be_one_word(user, installer, word, approve):
    file = put(user / ".config/opencode/opencode.json", text := f'{{"permission": "{word}"}}')
    assert not any(edit.problem for edit in installer(approve=approve).install([HOSTS["opencode"]]))
    settings = json.loads(file.read_text())
    assert "natsbus" in settings["mcp"]
    assert settings["permission"] == (
        {"*": "ask", "natsbus_*": "allow"} if approve == "talk" and word == "ask" else word
    )
    assert not any(edit.problem for edit in installer().uninstall(EVERY))
    assert file.read_text() == text


def test_uninstall_finds_ours_wherever_the_user_has_moved_it(user, installer):
    installer().install([HOSTS["claude"], HOSTS["opencode"]])
    put(added := user / ".config/opencode/opencode.jsonc", "// mine\n{}")
    file = user / ".claude/settings.json"
    settings = json.loads(file.read_text())
    settings["hooks"]["SubagentStop"] = [*settings["hooks"].pop("Stop"), own := {"hooks": [{"command": "x"}]}]
    put(file, json.dumps(settings))
    installer().uninstall(EVERY)
    assert json.loads(file.read_text()) == {"hooks": {"SubagentStop": [own]}}
    assert snapshot(user).keys() == {file, added}


@pytest.mark.parametrize("steering", [True, False, None])
async def test_experimental_settings_need_consent_and_go_back_to_what_they_were(machine, user, steering):
    own = {"theme": "x"} | ({} if steering is None else {"experimental": {"modelSteering": steering}})
    file = put(user / ".gemini/settings.json", json.dumps(own))
    assert "--experimental" in (await machine.cli("install", "gemini"))["next"]
    assert not HOSTS["gemini"].experiment_is_on()
    await machine.cli("install", "gemini", "--experimental")
    assert HOSTS["gemini"].experiment_is_on()
    put(file, file.read_text().replace('"x"', '"y"'))
    await machine.cli("uninstall")
    assert snapshot(user) == {file: json.dumps(own | {"theme": "y"}).encode()}


def test_a_hosts_own_setting_stays_if_natsbus_did_not_make_it(user, installer):
    put(user / ".copilot/settings.json", '{"enabledFeatureFlags": {"EXTENSIONS": true}}')
    put(user / ".codex/config.toml", "thread_unload_delay_secs = 0\n")
    before = snapshot(user)
    assert not installer().uninstall(EVERY)
    installer().install(EVERY, experimental=EVERY)
    installer().uninstall(EVERY)
    assert snapshot(user) == before


def test_a_link_is_followed_and_the_mode_kept(user, installer):
    real = put(user / "dotfiles/claude.json", "{}")
    real.chmod(0o640)
    (user / ".claude.json").symlink_to(real)
    installer().install([HOSTS["claude"]])
    assert "natsbus" in real.read_text() and real.stat().st_mode & 0o777 == 0o640
    installer().uninstall(EVERY)
    assert (user / ".claude.json").is_symlink() and real.read_text() == "{}"


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        ('{"a": ', 0o600),
        ("[]", 0o600),
        ('{"mcpServers": []}', 0o600),
        ('{"a": 1} /* open', 0o600),
        ("[" * 100_000, 0o600),
        ("{}".encode("utf-16"), 0o600),
        ("{}", 0o400),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_file_that_cannot_be_edited_is_left_alone_with_a_snippet(user, installer, text, mode):
    file = put(user / ".cursor/mcp.json", text)
    file.chmod(mode)
    before = file.read_bytes()
    server, hooks, *_ = installer().install([HOSTS["cursor"]])
    assert (server.action, hooks.action, file.read_bytes()) == ("skipped", "created", before)
    assert server.problem and json.loads(server.snippet)["mcpServers"]["natsbus"]["args"] == ["mcp"]


def test_the_shared_skill_stays_until_its_last_host_goes(user, installer):
    installer().install([named("Codex"), named("Gemini CLI")])
    installer().uninstall([HOSTS["codex"]])
    assert (user / ".agents/skills/natsbus/SKILL.md").exists()
    assert {edit.host for edit in installer().uninstall(list(HOSTS.values()))} == {"gemini"}
    assert not (user / ".agents").exists()


def test_doctor_tells_of_each_host_that_is_here(machine, user, installer):
    def verdicts():
        return {check: (ok, detail) for check, ok, detail, fix in findings(machine.settings) if ok or fix}

    assert verdicts() == {}
    (user / ".cursor").mkdir()
    (program := put(user / "bin/natsbus", "")).chmod(0o755)
    installer(program=(str(program),)).install([HOSTS["claude"], HOSTS["opencode"]])
    installer(program=("/gone/natsbus",)).install([HOSTS["codex"]])
    put(user / ".gemini/settings.json", "{")
    found = verdicts()
    assert [ok for ok, _ in found.values()] == [True, False, False, True, True]
    assert "/gone/natsbus" in found["Codex"][1] and "Not connected" in found["Cursor"][1]

    settings = jsonc.parse((user / ".claude/settings.json").read_text())
    del settings["hooks"]["PostToolUse"]  # which version 0.1 did not install
    put(user / ".claude/settings.json", json.dumps(settings))
    ok, detail = verdicts()["Claude Code"]
    assert ok and "`natsbus install claude` makes" in detail and "earlier" not in verdicts()["OpenCode"][1]
    del settings["hooks"]["Stop"]
    put(user / ".claude/settings.json", json.dumps(settings))
    assert verdicts()["Claude Code"] == (False, f"{user}/.claude/settings.json lacks the Stop hook.")


def test_the_skill_is_short_and_all_that_it_names_is_real():
    text = HOSTS["claude"].skill(Setup()).content
    assert len(text.split()) < 950 and text.startswith("---\nname: natsbus\ndescription: ")
    prose, commands = text.split("```sh")
    real = {"next", "unseen_messages", "surface_to_user", "person", "by", "answers"}
    real |= {"question", "deadlock", "offline", "held", "blocked"}
    declared = "".join(file.read_text() for file in Path(hosts.__file__).parents[1].glob("protocol/**/*.py"))
    assert all(re.search(rf'\b{name}(:|"[,\]])', declared) for name in real)
    for tool in toolset().tools:
        fields = tool.schema["properties"]
        real |= {
            tool.name,
            *fields,
            *(choice for field in fields.values() for choice in field.get("enum", ())),
        }
    assert set(re.findall("`(.+?)`", prose)) <= real

    program = typer.main.get_command(application())
    for line in re.findall("^natsbus (.*)", commands, re.MULTILINE):
        name, *arguments = shlex.split(line)
        program.commands[name].make_context(name, arguments)
