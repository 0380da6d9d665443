"""A hub whose coordinator refuses to serve says why."""

import os
import signal

import pytest

from natsbus.coordinator.transfer.staging import MANIFEST, STAGING
from natsbus.transport.connect import closing, dial_any
from tests.support.waiting import until


@pytest.mark.slow
async def test_up_and_doctor_give_the_coordinators_reason(machine):
    await machine.cli("up")
    site = machine.hub.site_as("store")
    _, connection = await dial_any(site, site.urls)
    async with closing(connection):
        streams = connection.jetstream()
        await streams.add_stream(name=STAGING, subjects=[MANIFEST])
        await streams.publish(MANIFEST, b"{}")
        os.kill(machine.pid("coordinator"), signal.SIGKILL)
        log = machine.hub.logs / "coordinator.log"
        await until(lambda: "not serving" in log.read_text(), 60)

        refusal = (await machine.cli("up"))["error"]
        assert "missing required field" in refusal["message"] and str(log) in refusal["next"]
        assert "missing required field" in (await machine.run("doctor")).out

        await streams.delete_stream(STAGING)
    assert (await machine.bus().ping()).ok
