"""An entry's files, and the two facts that tie the entry to the upload that holds their bytes."""

from natsbus.protocol.errors import BusError
from natsbus.protocol.limits import LINE_CHARS
from natsbus.rules.names import checked_label
from natsbus.rules.secrets import refuse_secrets


def upload_of(seq: int) -> str:
    """The fact that holds the id of an entry's upload."""
    return f"files.{seq}"


def entry_of(upload: str) -> str:
    """The fact that holds the seq of the entry that attached an upload. Without it the bytes are erased."""
    return f"upload.{upload}"


def check_name(name: str) -> None:
    if not checked_label(name, "file's name") or len(name) > LINE_CHARS:
        raise BusError("invalid", f"A file's name has 1 to {LINE_CHARS} characters.", "Rename the file.")
    refuse_secrets(name)
