"""Serving the metrics. prometheus-client is imported only when they are asked for."""

import asyncio

from natsbus.coordinator.gate.access import Call, handler
from natsbus.coordinator.rooms.registry import RoomRegistry
from natsbus.coordinator.supervision import service
from natsbus.protocol.ops.machines import Metrics, MetricsText

SERVING: dict[str, RoomRegistry] = {}  # by site, while this process holds its lease


@service
async def offer_metrics(rooms: RoomRegistry) -> None:
    """Let the HTTP endpoint, which outlasts a term, find the rooms."""
    SERVING[rooms.site] = rooms
    try:
        await asyncio.Future()
    finally:
        if SERVING.get(rooms.site) is rooms:
            del SERVING[rooms.site]


@handler
async def metrics(call: Call, op: Metrics) -> MetricsText:
    from natsbus.hub.metrics import text

    return MetricsText(await text(call.rooms))
