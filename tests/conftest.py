import logging
import os
import re
import signal
from contextlib import AsyncExitStack

import pytest
import structlog
from hypothesis import HealthCheck, settings

from tests.support import promises
from tests.support.machine import Machine
from tests.support.quick_hub import QuickHub

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
structlog.configure(
    [structlog.processors.format_exc_info, structlog.processors.KeyValueRenderer()],
    structlog.make_filtering_bound_logger(logging.INFO),
)

# A background job may ignore Ctrl-C and SIGHUP, and passes that on to its children, which some tests end so.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

for name in [name for name in os.environ if name.startswith("NATSBUS_") and name != "NATSBUS_SERVER_BIN"]:
    del os.environ[name]

# The folders and files whose tests get the marker `server`. Elsewhere, a test may carry the marker itself.
MEET_THE_SERVER = re.compile(
    r"tests/(coordinator|faults|formats|hub|transport)/"
    r"|tests/(acceptance/test_recovery|client/test_files|search/test_search)\.py"
)
# The files among them that are about natsbus's own logic, which is the same on any server.
OWN_LOGIC = re.compile(
    r"tests/coordinator/test_(claims|directory|gate|histories|notify|parts|presence|questions|teams)\.py"
    r"|tests/faults/test_(asks|checker|fuzz|squad)\.py"
    r"|tests/hub/test_(accidents|jobs|metrics|networks|not_serving|service|upgrade)\.py"
    r"|tests/transport/test_slow_links\.py"
)
# This test idles for minutes until the server compacts its Raft logs, so it starts before the rest.
LONGEST = "test_three_nodes_forget_within_ten_minutes"


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if MEET_THE_SERVER.match(item.nodeid) and not OWN_LOGIC.match(item.nodeid):
            item.add_marker("server")
    items.sort(key=lambda item: item.name != LONGEST)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def broken_promises():
    """Fails a test in which a refusal changed a room, or a next step was no real call."""
    broken, spelled = [], set()
    with pytest.MonkeyPatch.context() as patcher:
        promises.watch_refusals(patcher.setattr, broken)
        promises.watch_next_steps(patcher.setattr, spelled)
        yield broken
    one_of_each = {(view, re.sub(r"\d+", "0", text)): text for view, text in spelled}
    for (view, _), text in one_of_each.items():
        if fault := promises.fault_of_step(view, text):
            broken.append(f"{text}: {fault}")
    assert broken == []


@pytest.fixture
async def machines(tmp_path):
    """`machines("laptop", stale_after=1)` makes a machine with nothing running on it."""
    async with AsyncExitStack() as stack:

        def make(name, kind=Machine, **options):
            made = kind(tmp_path / name, **options)
            stack.push_async_callback(made.close)
            return made

        yield make


@pytest.fixture
def machine(machines):
    """Its first command starts a whole hub, as a user's does."""
    return machines("desk")


@pytest.fixture
def hubs(broken_promises, machines):
    """`await hubs("lab", stale_after=1)` starts a quick hub."""
    return lambda name="hub", **options: machines(name, QuickHub, **options).start()


@pytest.fixture
def quick_presence(monkeypatch):
    """A quick hub finds out at once that an agent has gone, and acts on that."""
    monkeypatch.setattr("natsbus.coordinator.directory.GRACE", 0.2)
    monkeypatch.setattr("natsbus.coordinator.service.timekeeping.LONGEST_TICK", 0.1)
    monkeypatch.setattr("natsbus.hub.links.status.WATCH_SECONDS", 0.1)
    monkeypatch.setattr("natsbus.rules.decision.GRACE", 0.01)


@pytest.fixture
async def hub(hubs):
    return await hubs()
