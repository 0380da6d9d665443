"""Checking the hub's notifications."""

from natsbus.protocol.ops import Line, Op, Result


class NotifyChecked(Result):
    same: bool
    services: tuple[str, ...] = ()  # by their URLs' schemes, and with any person that `[notify]` names
    failures: tuple[str, ...] = ()  # with `send`, for each service why it failed, or ""


class CheckNotify(Op[NotifyChecked], frozen=True):
    """Say whether the coordinator runs with the notification URLs that have this digest, and test its own."""

    verb = "check_notify"
    access = "owner"

    digest: Line = ""
    send: bool = False  # have the coordinator send a test to each of its URLs
