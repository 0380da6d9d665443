"""What takes a dialog in each real host, and what others see of a window that is at one."""

import asyncio

import pytest

from natsbus.hosts.catalog import HOSTS
from tests.hosts.real.desk import PATIENCE
from tests.hosts.real.model import Shell, Use, read_mail
from tests.hosts.real.programs import VARIANTS, put
from tests.hosts.real.scene import Peer
from tests.support.agents import state_of, until_state
from tests.support.rooms import bodies
from tests.support.waiting import until

KEY = "AKIA" + "Q7ZR2M5XJ4KD6TWB"

# For each host: the keys that allow a question of natsbus, each with what the screen shows before it.
ALLOW = {
    "claude": [("not set", "Right"), ("Refuse", "Space"), ("Allow", "Enter"), ("Accept", "Enter")],
    "codex": [("1. Allow", "Enter")],
    "opencode": [("Confirm", "Enter")],
    "gemini": [("Allow once", "Enter")],
    "copilot": [("❯ Allow", "Enter")],
}
# A command that the host asks about, and what its dialog shows.
OWN_DIALOG = {
    "claude": ("touch made", "Do you want to proceed?"),
    "codex": ("rm -rf made", "Would you like to run"),
    "opencode": ("cat /etc/passwd", "Permission required"),
    "gemini": ("touch made", "Allow execution of"),
    "copilot": ("touch made", "Do you want to"),
}


def deny_private(desk):
    """Keep the agent from the folder `private` in the host's own way. Gives what to start the host with."""
    project = desk.machine.cwd
    match desk.program.name:
        case "claude":
            put(project / ".claude/settings.local.json", {"permissions": {"deny": ["Read(./private/**)"]}})
        case "codex":
            # The profile is not put to use, since Codex cannot make its sandbox inside ours.
            profile = f'[permissions.own.filesystem]\n"{project}/private" = "deny"\n'
            put(project / ".codex/config.toml", f'default_permissions = ":danger-full-access"\n{profile}')
        case "opencode":
            put(project / "opencode.json", {"permission": {"read": {"private/*": "deny"}}})
        case "gemini":
            put(project / ".geminiignore", "private/\n")
        case "copilot":
            return ["--deny-tool", "read(private/**)"]
    return []


class Scene:
    def __init__(self, desk, window, peer):
        self.desk, self.window, self.peer = desk, window, peer

    @classmethod
    async def of(cls, desk, *options):
        for name in ("notes.txt", "build.log", "private/plan.txt"):
            put(desk.machine.cwd / name, f"This is {name}.")
        put(desk.machine.cwd / ".gitignore", "*.log\n")
        window = await desk.open(desk.program.name, *options)
        return cls(desk, window, await Peer.of(desk, window))

    def send(self, **arguments):
        return Use("send", {"room": self.peer.room, "body": "Here.", "seen": 0} | arguments)

    async def arrived(self):
        page = await self.peer.bus.wait(self.peer.room, timeout=0)
        await self.peer.bus.ack(self.peer.room, page.seen)
        return page.entries

    async def asked_about(self, reason, **arguments):
        """Start a turn whose call takes a dialog."""

        def script(_):
            yield self.send(**arguments)

        await self.window.start(script)

        async def shown():
            return reason in " ".join((await self.window.screen()).split())

        await until(shown, PATIENCE)
        assert not await self.arrived()

    async def allow(self):
        for shown, key in ALLOW[self.desk.program.name]:
            await self.window.shows(shown)
            await asyncio.sleep(0.3)  # a host drops a key that comes as its dialog is drawn
            await self.window.press(key)
        (entry,) = await until(self.arrived, PATIENCE)
        await self.settled()
        return entry

    async def refuse(self):
        shown = ALLOW[self.desk.program.name][0][0]

        async def closed():
            return shown not in await self.window.screen()

        await self.window.repeat(["Escape"], closed)
        self.desk.model.forget()
        await self.settled()
        assert not await self.arrived()

    async def settled(self):
        async def goes_on():
            state = await state_of(self.peer.bus, self.peer.agent)
            return state == "idle" or (state == "busy" and self.desk.program.name == "gemini")

        await asyncio.sleep(0.5)  # a turn is listed only once it has lasted a moment
        await until(goes_on, PATIENCE)


async def test_after_a_plain_install_a_file_takes_a_dialog_and_a_window_at_a_dialog_is_blocked(desk):
    scene = await Scene.of(desk)
    window, peer = scene.window, scene.peer
    await window.turn(scene.send(human=True))
    assert [entry.human for entry in await scene.arrived()] == [True]

    await scene.asked_about('notes.txt"?', files=["notes.txt"])
    assert [file.name for file in (await scene.allow()).files] == ["notes.txt"]

    command, dialog = OWN_DIALOG[desk.program.name]
    claims = []

    def answer(request):
        page = yield from read_mail(request)
        reply = {"room": page["room"], "body": "The blue one.", "seen": page["seen"]}
        claims.append((yield Use("send", reply | {"human": True})).text)
        yield Shell(command)
        yield Use("send", reply)

    desk.model.on_notice = answer
    asking = asyncio.create_task(peer.bus.ask(peer.agent, "Which key?", timeout=PATIENCE))
    await window.shows(dialog)
    asked = await asking
    assert asked.status == "blocked" and await state_of(peer.bus, peer.agent) == "blocked"
    assert "typed nothing" in claims[0]
    assert [need.kind for need in (await desk.machine.bus().needs()).needs] == ["blocked"]
    await window.press("Enter")
    answered = await peer.bus.wait(asked.room, seen=asked.seen, timeout=PATIENCE)
    assert bodies(answered) == ["The blue one."] and not answered.entries[0].human
    await scene.settled()

    if HOSTS[desk.program.name].hides_dialog_end:  # no hook reports an Esc, or in Copilot CLI this dialog
        await scene.asked_about('notes.txt"?', files=["notes.txt"])
        await until_state(peer.bus, peer.agent, "blocked")
        await scene.refuse()


@pytest.mark.parametrize("name", VARIANTS)
async def test_with_approve_only_a_denied_or_ignored_file_and_allow_secret_take_a_dialog(hub, desks, name):
    desk = await desks(hub, VARIANTS[name], "--approve")
    scene = await Scene.of(desk, *deny_private(desk))
    await scene.window.turn(scene.send(files=["notes.txt"]))
    assert len(await scene.arrived()) == 1
    for reason, path in (("ignores", "build.log"), ("cover", "private/plan.txt")):
        await scene.asked_about(reason, files=[path])
        await scene.refuse()
    await scene.asked_about("credentials", body=KEY, allow_secret=True)
    assert (await scene.allow()).body == KEY
