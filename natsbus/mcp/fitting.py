"""Encoding a native tool's result or error within a page, since hosts cut what is longer."""

import msgspec

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Result


def fit(outcome: Result | BusError, page: int) -> str:
    return _fit_error(outcome, page) if isinstance(outcome, BusError) else _fit_result(outcome, page)


def _fit_result(result: Result, page: int) -> str:
    """Drop rows from the ends of the longest lists, and say so. Entries are paged already."""
    encoded = msgspec.json.encode(result)
    if len(encoded) <= page or hasattr(result, "entries"):
        return encoded.decode()
    fields = msgspec.to_builtins(result) | {"more": True}
    fields["next"] += " Some rows were left out, to fit."
    lists = [rows for rows in fields.values() if isinstance(rows, list)]
    while len(encoded) > page and any(lists):
        longest = max(filter(None, lists), key=lambda rows: len(msgspec.json.encode(rows)))
        del longest[len(longest) * 3 // 4 :]
        encoded = msgspec.json.encode(fields)
    return encoded.decode()


def _fit_error(error: BusError, page: int) -> str:
    """Drop an error's lists, and the middle of its message."""
    encoded = msgspec.json.encode(error.document())
    if len(encoded) <= page or "entries" in error.details:
        return encoded.decode()
    message = error.message
    kept = page // 20  # characters at each end, of up to six bytes each
    if len(message) > 2 * kept:
        message = f"{message[:kept]} […] {message[-kept:]}"
    details = {key: value for key, value in error.details.items() if not isinstance(value, list)}
    return msgspec.json.encode(BusError(error.code, message, error.next, **details).document()).decode()
