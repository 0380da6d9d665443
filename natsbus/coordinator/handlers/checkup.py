"""Reporting on the site's health."""

import asyncio

from natsbus.coordinator import checks
from natsbus.coordinator.gate.access import Call, handler
from natsbus.protocol.ops.checkup import Checkup, Findings


@handler
async def checkup(call: Call, op: Checkup) -> Findings:
    history, search = await asyncio.gather(checks.history(call.rooms), checks.search(call))
    findings = [history, checks.damage(call.rooms), checks.jobs(call.rooms), search]
    fixes = [finding.fix for finding in findings if not finding.ok]
    return Findings(ok=not fixes, findings=findings, next=fixes[0] if fixes else "Nothing is wrong.")
