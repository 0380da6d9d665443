"""A person's machine with a real host on it, and that host's windows, which run in tmux."""

import asyncio
import os
import shlex
import socket
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.runtime.agents import KnownAgents
from tests.hosts.real.model import Model
from tests.support.waiting import until

PATIENCE = 90  # seconds; a host starts slowly on a loaded machine
RETRY = 5  # seconds after which a key is pressed again

EXITED = "The host has exited."

_steps = count(1)


def sandboxed():
    return "HOSTS_SANDBOX" in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]


class Desk:
    def __init__(self, machine, program):
        assert sandboxed(), "a real host runs only inside tests/hosts/real/sandbox"
        self.machine, self.program = machine, program
        self.model = Model()
        self.user = Path(machine.env["HOME"])
        self.windows = []
        self._numbers = count(1)
        self._asks_for_trust = False
        programs = self.user / "bin"
        programs.mkdir(exist_ok=True)
        (programs / program.name).symlink_to(program.program)
        (programs / "natsbus").symlink_to(Path(sys.executable).with_name("natsbus"))
        machine.env = {
            "HOME": str(self.user),
            "NATSBUS_HOME": str(machine.home),
            "PATH": f"{programs}:{os.environ['PATH']}",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "DO_NOT_TRACK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "METADATA_SERVER_DETECTION": "none",
            **program.prepare(self.user, machine.cwd, self.model.url),
        }
        machine.stack.callback(self.model.close)

    async def run(self, *command, stdin="", **options):
        process = await self.machine.spawn(*command[1:], program=command[:1], **options)
        out, err = await asyncio.wait_for(process.communicate(stdin.encode() or None), PATIENCE)
        assert process.returncode == 0, f"{command}: {out.decode()}{err.decode()}"
        return out.decode()

    async def tmux(self, *words):
        return await self.run("tmux", "-S", self.user / "tmux", *words)

    async def install(self, *options):
        await self.run("git", "init", "--quiet", "--initial-branch", "main")
        # This is the README's command. The flag stands for the "yes" that it asks for in a terminal.
        agreed = ["--experimental"] if HOSTS[self.program.name].experiment else []
        await self.run("natsbus", "install", *agreed, *options)
        self._asks_for_trust = self.program.name == "codex"

    async def open(self, *command):
        """Start the host in a new window, and wait until it takes a prompt and natsbus has a name there."""
        before = self.servers()
        window = await self.start(*command)
        await until(lambda: self.servers() - before, PATIENCE)
        return window

    async def resume(self):
        """Open the latest conversation. Codex refuses while that is still closing, and says to try again."""
        before = self.servers()

        async def resumed():
            window = await self.start(*self.program.resume)

            async def settled():
                return self.servers() - before or EXITED in await window.screen()

            await until(settled, PATIENCE)
            return self.servers() - before and window

        return await until(resumed, PATIENCE)

    async def start(self, *command):
        window = Window(self, f"window-{next(self._numbers)}")
        line = f"{shlex.join(command or [self.program.name])}; echo {EXITED}; exec sleep infinity"
        await self.tmux("new-session", "-d", "-s", window.name, "-x", 170, "-y", 50, line)
        self.windows.append(window)
        if self._asks_for_trust:
            await window.shows("Trust all and continue")
            await window.press_until("2", "› 2.")
            await window.press("Enter")
            self._asks_for_trust = False
        await window.shows(self.program.ready, EXITED)
        return window

    def names(self):
        agents = KnownAgents(self.machine.home)
        return [name for name in agents.read() if agents.served(name)]

    def servers(self):
        """The sockets of the MCP servers that hold a name."""
        return {KnownAgents(self.machine.home).get(name).socket for name in self.names()}

    async def request(self, condition, since=0):
        """The first request to the model, from this position on, that meets the condition."""
        return await until(lambda: next(filter(condition, self.model.requests[since:]), None), PATIENCE)

    async def report(self):
        """What a failed test shows."""
        screens = [await window.screen() for window in self.windows]
        lines = [line.rstrip() for screen in screens for line in screen.splitlines() if line.strip()]
        return "\n".join([*map(str, self.model.requests[-12:]), *lines])


class Window:
    def __init__(self, desk, name):
        self.desk, self.name = desk, name

    async def screen(self):
        return await self.desk.tmux("capture-pane", "-p", "-t", self.name)

    async def shows(self, *texts):
        """Wait until one of these is on the screen."""

        async def shown():
            screen = await self.screen()
            return any(text in screen for text in texts)

        await until(shown, PATIENCE)

    async def press(self, *keys):
        await self.desk.tmux("send-keys", "-t", self.name, *keys)

    async def repeat(self, keys, condition):
        """Press keys until they take effect. A host drops those that come while it is drawing or starting."""
        for _ in range(PATIENCE // RETRY):
            await self.press(*keys)
            with suppress(AssertionError):
                return await until(condition, RETRY)
        raise AssertionError(f"{keys} had no effect")

    async def press_until(self, key, text):
        async def shown():
            return text in await self.screen()

        await self.repeat([key], shown)

    async def enter(self, text, condition):
        """Type a line, and submit it until the condition holds."""

        async def typed():
            return (await self.screen()).count(text) > before

        before = (await self.screen()).count(text)
        await self.repeat(["C-u", text], typed)
        await asyncio.sleep(0.3)  # an Enter that follows at once counts as part of a paste
        return await self.repeat(["Enter"], condition)

    async def start(self, script):
        """Give a prompt that makes the model follow a script, and return the model's first request."""
        model = self.desk.model
        prompt = f"Do step {next(_steps):03} now"
        model.scripts[prompt] = script
        return await self.enter(prompt, lambda: next((r for r in model.requests if prompt in r.text), None))

    async def turn(self, *steps):
        """A whole turn, in which the model takes these steps. Gives its requests."""
        words = f"Finished {next(_steps):03}."
        requests = []

        def script(request):
            requests.append(request)
            for step in steps:
                requests.append((yield step(requests[-1]) if callable(step) else step))
            return words

        await self.start(script)
        await self.shows(words)
        return requests

    async def interrupt(self):
        program = self.desk.program
        before = (await self.screen()).count(program.interrupted)

        async def interrupted():
            return (await self.screen()).count(program.interrupted) > before

        for _ in range(PATIENCE // RETRY):
            for key in program.interrupt:
                await asyncio.sleep(0.3)  # two that come together count as one other key
                await self.press(key)
            with suppress(AssertionError):
                return await until(interrupted, RETRY)
        raise AssertionError("the turn was not interrupted")

    async def compact(self):
        async def compacted():
            return self.desk.program.compacted in await self.screen()

        await self.enter(self.desk.program.compact, compacted)

    async def clear(self):
        async def cleared():
            return "Finished" not in await self.screen()

        await self.enter(self.desk.program.new, cleared)

    async def has_closed(self):
        return EXITED in await self.screen()

    async def quit(self):
        before = self.desk.servers()
        await self.enter(self.desk.program.quit, self.has_closed)
        await until(lambda: before - self.desk.servers(), PATIENCE)
