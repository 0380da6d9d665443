"""Why this machine's coordinator does not serve, from its log."""

from msgspec import DecodeError, json

from natsbus.hub.layout import Hub
from natsbus.protocol.errors import BusError


def explain_to_up(hub: Hub, error: BusError) -> None:
    """Replace the advice to run `up`, which is the command that has just failed."""
    if error.cause in ("no_coordinator", "unreachable"):
        error.next = (
            f"The logs in {hub.logs} show whether it is still starting; `natsbus ping` says when it serves. "
            "If they stand still, run `natsbus down`, and the next command starts the hub anew."
        )
    explain(hub, error)


def explain(hub: Hub, error: BusError) -> None:
    """Add the coordinator's own reason to `no_coordinator`, whose usual advice is only to run `up`."""
    if error.cause != "no_coordinator":
        return
    log = hub.logs / "coordinator.log"
    try:
        last = json.decode(log.read_bytes().rstrip().rpartition(b"\n")[2])
    except (OSError, DecodeError):
        return
    if last.get("event") == "not serving":
        error.message += f" Its log says: {last['why'].rstrip('.')}."
        error.next = f"Mend that, and it serves by itself. The log is {log}."
