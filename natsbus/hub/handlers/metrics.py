"""Serving the metrics. prometheus-client is imported only when they are asked for."""

from natsbus.coordinator.gate.access import Call, handler
from natsbus.protocol.ops.machines import Metrics, MetricsText


@handler
async def metrics(call: Call, op: Metrics) -> MetricsText:
    from natsbus.hub.metrics import text

    return MetricsText(await text(call))
