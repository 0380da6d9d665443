"""Reporting on the site's health."""

from natsbus.coordinator import checks
from natsbus.coordinator.gate.access import Call, handler
from natsbus.protocol.ops.checkup import Checkup, Findings


@handler
async def checkup(call: Call, op: Checkup) -> Findings:
    findings = await checks.findings(call)
    fixes = [finding.fix for finding in findings if not finding.ok]
    return Findings(ok=not fixes, findings=findings, next=fixes[0] if fixes else "Nothing is wrong.")
