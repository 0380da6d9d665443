import shutil

import pytest

from tests.hosts.real.desk import Desk, sandboxed
from tests.hosts.real.programs import PROGRAMS

collect_ignore = ["node_modules"]


@pytest.fixture(autouse=True)
def _only_in_the_sandbox():
    if not sandboxed():
        pytest.skip("the real agent hosts run only under `make test-hosts`")


@pytest.fixture(params=PROGRAMS)
def program(request):
    return PROGRAMS[request.param]


@pytest.fixture
async def desks(tmp_path, machines):
    """`await desks(machine, program)` installs natsbus for a host. A test that fails shows what each saw."""
    made = []

    async def make(machine, program, *options):
        made.append(desk := Desk(machine, program))
        await desk.install(*options)
        return desk

    yield make
    for desk in made:
        print(await desk.report())
        await desk.machine.close()
        shutil.rmtree(desk.user, ignore_errors=True)  # hosts unpack hundreds of megabytes there


@pytest.fixture
async def desk(desks, hub, program):
    return await desks(hub, program)
