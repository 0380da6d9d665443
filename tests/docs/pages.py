"""A page of the manual, whose commands a test types one by one, as its reader would."""

import asyncio
import os
import pty
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
HOST_FOLDERS = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")  # these would lead out of a test's HOME


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def examples(page):
    """The lines of its shell blocks that name natsbus, without their comments."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in (re.sub(r"(^|\s+)# .*", "", line) for line in lines) if "natsbus " in line]


def mentions(page):
    """The commands in its sentences and tables."""
    return re.findall(r"`((?:natsbus|nats) [^`]+)`", (ROOT / page).read_text())


def anchors(page):
    """The names by which a link reaches its headings."""
    headings = re.findall(r"^#+ (.*)", (ROOT / page).read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def stand_in(machine, name, script):
    """A program that the machine's examples find before any real one of that name."""
    file = machine.cwd / name
    file.write_text(f"#!/bin/sh\n{script}\n")
    file.chmod(0o700)


class Page:
    """A test names a line by how it starts. Every example must be run or left out; a mention may be."""

    def __init__(self, path):
        self.waiting = examples(path)
        self._values = {}
        self._all = [*examples(path), *mentions(path)]

    def __setitem__(self, placeholder, value):
        """What the test has in the place of ROOM, a host name or the like."""
        self._values[placeholder] = str(value)

    async def start(self, machine, start, more=""):
        """The line's process, on a terminal where the answer to any question is yes."""
        line = f"{self._take(start)} {more}"
        if self._values:  # in one pass, since an invite may by chance hold another placeholder
            line = re.sub("|".join(map(re.escape, self._values)), lambda found: self._values[found[0]], line)
        assert not re.search(r"0\.0\.0\.0|\.example", line), f"give it a loopback address: {line}"
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"y\n")
        for end in (keyboard, terminal):
            machine.stack.callback(os.close, end)
        path = os.pathsep.join([str(machine.cwd), str(Path(sys.executable).parent), machine.env["PATH"]])
        env = {"PATH": path, **dict.fromkeys(HOST_FOLDERS, "")}
        return await machine.spawn(f"exec {line}", program=["sh", "-c"], stdin=terminal, env=env)

    async def run(self, machine, start, more=""):
        """What the line printed. It must succeed."""
        return await finished(await self.start(machine, start, more))

    def leave_out(self, start, *, because):
        assert any(line.startswith(start) for line in self._all), f"{start}: {because}"
        self.waiting = [line for line in self.waiting if not line.startswith(start)]

    def leave_to(self, others):
        """Lines that those pages have too, word for word, are run there."""
        theirs = {_command(line).replace("$ROOM", "ROOM") for other in others for line in examples(other)}
        self.waiting = [line for line in self.waiting if line not in theirs]

    def _take(self, start):
        """The first line that starts so, of those not yet run if there is one."""
        for line in (*self.waiting, *self._all):
            if f"{_command(line)} ".startswith(f"natsbus {start} "):
                if line in self.waiting:
                    self.waiting.remove(line)
                return _command(line)
        raise AssertionError(f"the page has no line that starts with `natsbus {start}`")


def _command(line):
    """Of `ROOM=$(…)`, the inside."""
    return re.sub(r"^\w+=\$\((.*)\)$", r"\1", line)


async def finished(process):
    out, err = await process.communicate()
    assert process.returncode == 0 and b"Traceback" not in err, (out + err).decode()
    return out.decode().strip()


async def printed(stream, text):
    """The first line with that text, from a process that goes on."""
    async with asyncio.timeout(60):
        async for line in stream:
            if text in line.decode():
                return line.decode().strip()
    raise AssertionError(f"it ended without printing {text!r}")
