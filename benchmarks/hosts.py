"""From a send to the model's request, in each real host: natsbus, hcom, and the host's own floor.

The floor is the least that wakes the host: a command that reads a pipe and exits, or in Codex a request
to its daemon. In Claude Code and Codex, `exchanges.py` then times whole questions and their answers.
`hosts:claude:codex` runs only those hosts.
"""

import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from websockets.asyncio.client import unix_connect

from benchmarks import exchanges
from benchmarks.measure import print_table
from natsbus.hosts.catalog import HOSTS
from natsbus.hosts.host import Setup
from tests.hosts.real.desk import Desk
from tests.hosts.real.model import Shell, Use
from tests.hosts.real.programs import PROGRAMS, put
from tests.hosts.real.scene import PUSHED_TO

SAMPLES = 7
REST = 1.2  # seconds after a turn, in which the host and its hooks go quiet
HCOM = Path(__file__).parents[1] / ".servers/hcom/bin/hcom"

FLOOR_PROGRAM = """\
#!/bin/sh
case "$1 $2" in
"hook wake") read -r text <{pipe}; echo "$text" >&2; exit 2 ;;
mcp*) NATSBUS_HOOK_WAIT=0 exec {natsbus} "$@" ;;
esac
"""


@asynccontextmanager
async def desk_of(machines, program, contender):
    desk = Desk(machines(f"{program.name}-{contender}"), program)
    try:
        yield desk
    except AssertionError:
        print(await desk.report(), file=sys.stderr)
        raise
    finally:
        await desk.machine.close()
        shutil.rmtree(desk.user, ignore_errors=True)


async def sample(desk, send, text):
    """Milliseconds to the first request and to the one that holds the text, and which request that is."""
    position, started = len(desk.model.requests), time.monotonic()
    await send(text)
    await asyncio.sleep(0.5)  # so that polling takes no CPU from the host
    holding = await desk.request(lambda request: text in request.text, position)
    await asyncio.sleep(REST)
    requests = desk.model.requests[position:]
    return (requests[0].at - started) * 1000, (holding.at - started) * 1000, requests.index(holding) + 1


async def compare(machines, program):
    """The medians of each contender's wakes, and of its exchanges.

    They take turns at the wakes, so that a drift of the machine touches all alike.
    """
    senders, samples, exchanged = {}, {}, {}
    async with AsyncExitStack() as stack:
        for contender in (floor, hcom, natsbus):
            desk = await stack.enter_async_context(desk_of(machines, program, contender.__name__))
            with peer_may_fail(contender, program):
                senders[contender] = desk, await contender(desk)
                samples[contender] = []
        await asyncio.sleep(REST)
        for number in range(SAMPLES + 1):  # the first is left out
            for contender, (desk, send) in list(senders.items()):
                taken = samples.pop(contender)
                del senders[contender]
                with peer_may_fail(contender, program):
                    samples[contender] = [*taken, await sample(desk, send, f"sample {number:02}")]
                    senders[contender] = desk, send

        async def exchange(contender, tool):
            if program.name in PUSHED_TO and contender in senders:
                with peer_may_fail(contender, program):
                    exchanged[contender] = await exchanges.scenes(tool(senders[contender][0]))

        # These mostly wait for the model, so they can run side by side.
        await asyncio.gather(exchange(hcom, exchanges.Hcom), exchange(natsbus, exchanges.Natsbus))
    wakes = {
        contender: [statistics.median(values) for values in zip(*taken[1:], strict=True)]
        for contender, taken in samples.items()
    }
    return wakes, exchanged


@contextmanager
def peer_may_fail(contender, program):
    try:
        yield
    except AssertionError as failure:
        if contender is not hcom:
            raise
        print(f"hcom did not wake {program.name}: {failure}", file=sys.stderr)


async def natsbus(desk):
    await desk.install()
    await desk.machine.cli("up")
    window = await desk.open()
    sender = await desk.machine.mcp("--as", exchanges.SENDER)
    room = (await sender.call("open_room", subject="speed", kind="topic"))["room"]
    await sender.call("join_room", room=room)
    await window.turn(Use("join_room", {"room": room}))
    return lambda text: sender.call("send", room=room, body=text, seen=0)


async def floor(desk):
    if desk.program.name == "codex":
        return await codex_floor(desk)
    await desk.install()
    pipe, program = desk.user / "pipe", desk.user / "bin/natsbus"
    os.mkfifo(pipe)
    real = program.resolve()
    program.unlink()
    program.write_text(FLOOR_PROGRAM.format(pipe=pipe, natsbus=real))
    program.chmod(0o755)
    keep_only_the_waker(desk)
    window = await desk.start()
    steps = []
    if desk.program.name == "gemini":  # whose model must start the command anew each time
        command = HOSTS["gemini"].hook_command(Setup((str(program),), home=str(desk.machine.home)), "wake")
        steps = [Shell(command, {"is_background": True})]
    await asyncio.sleep(REST)
    await window.turn(*steps)

    def listen_again(_):
        for step in steps:  # noqa: UP028 - a list takes no `send`
            yield step

    async def send(text):
        desk.model.scripts[text] = listen_again
        await asyncio.to_thread(pipe.write_text, f"natsbus: {text}\n")

    return send


def keep_only_the_waker(desk):
    (desk.user / ".copilot/hooks/natsbus.json").unlink(missing_ok=True)
    (desk.user / ".config/opencode/plugins/natsbus.js").unlink(missing_ok=True)
    for file in (desk.user / ".claude/settings.json", desk.user / ".gemini/settings.json"):
        if file.exists():
            settings = json.loads(file.read_text())
            hooks = settings.pop("hooks")
            if "Stop" in hooks:
                settings["hooks"] = {"Stop": [{"hooks": hooks["Stop"][0]["hooks"][1:]}]}
            put(file, settings)


async def codex_floor(desk):
    await (await desk.start()).turn()
    socket_file = (desk.user / ".codex/app-server-control/app-server-control.sock").resolve()
    connecting = unix_connect(str(socket_file), compression=None, max_queue=None)
    daemon = await desk.machine.stack.enter_async_context(connecting)

    async def ask(method, **params):
        await daemon.send(json.dumps({"id": method, "method": method, "params": params}))
        while (message := json.loads(await daemon.recv())).get("id") != method:
            pass
        return message["result"]

    await ask("initialize", clientInfo={"name": "floor", "version": "1"})
    thread = min((await ask("thread/loaded/list"))["data"])  # the window's is the oldest
    return lambda text: ask("turn/start", threadId=thread, input=[{"type": "text", "text": text}])


async def hcom(desk):
    (desk.user / "bin/hcom").symlink_to(HCOM)
    put(desk.user / ".profile", "PATH=$HOME/bin:$PATH\n")  # Codex runs commands in a login shell
    desk.machine.env["HCOM_DIR"] = str(desk.user / ".hcom")
    await (await desk.start("hcom", desk.program.name)).turn()
    return lambda text: desk.run("hcom", "send", "-b", "--", text)


def milliseconds(command, times=200, **options):
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        subprocess.run(command, input=b"{}", capture_output=True, check=True, **options)
        taken.append((time.perf_counter() - started) * 1000)
    return statistics.median(taken)


def idle_hook(folder):
    line = HOSTS["claude"].hook_line(Setup(), "tool")
    home = {"HOME": str(folder), "HCOM_DIR": str(folder / ".hcom")}
    rows = [
        ["natsbus: the hook after a tool, with nothing due", milliseconds(["/bin/sh", "-c", line])],
        ["hcom: `hcom list`", milliseconds([HCOM, "list"], env=home)],
    ]
    print_table("A hook with nothing to say", ["Command", "ms"], rows)


async def run(machines, *names):
    wake_rows, exchange_rows = [], []
    for program in [PROGRAMS[name] for name in names or PROGRAMS]:
        wakes, exchanged = await compare(machines, program)
        first, message, requests = wakes[natsbus]
        _, theirs, their_requests = wakes.get(hcom, ["-"] * 3)
        least = wakes[floor][0]
        title = HOSTS[program.name].title
        wake_rows.append(
            [title, least, theirs, first, f"{first / least:.2f}×", message, requests, their_requests]
        )
        exchange_rows += [
            [title, scene, contender.__name__, *figures[scene]]
            for scene in exchanges.SCENES
            for contender, figures in exchanged.items()
            if scene in figures
        ]
    header = [
        "Host",
        "Floor",
        "hcom",
        "First request",
        "Of the floor",
        "Message",
        "Requests",
        "hcom's requests",
    ]
    print_table(f"From a send to the model, in ms (medians of {SAMPLES})", header, wake_rows)
    if exchange_rows:
        header = ["Host", "Scene", "Tool", "Seconds", "Model requests", "Tool calls", "Dialogs"]
        title = f"From an ask to its answer, with a model that takes {exchanges.THINKING} s a request"
        print_table(title, header, exchange_rows)
    idle_hook(machines("hooks").cwd)
