"""Credentials: the text of a NATS credentials file, and when a certificate is out of date."""

import re
from base64 import urlsafe_b64decode
from pathlib import Path
from typing import Any

from msgspec import json

from natsbus.files import write_private

_BLOCKS = r"(?s)BEGIN NATS USER JWT-+\s+([\w.=-]{20,})\s.*?BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\s"
OUT_OF_DATE = (9, 10)  # OpenSSL's codes for a certificate that is not yet valid, and no longer valid


def creds_text(jwt: str, seed: str) -> str:
    blocks = (("NATS USER JWT", jwt), ("USER NKEY SEED", seed))
    return "\n".join(f"-----BEGIN {label}-----\n{text}\n------END {label}------\n" for label, text in blocks)


def read_creds(file: str) -> tuple[str, str]:
    """The JWT and the seed. nats-py's own reader loops for ever on an empty file, and misreads CRLF."""
    found = re.search(_BLOCKS, Path(file).read_text(errors="replace"))
    if not found:
        raise ValueError(f"{file} is empty or damaged")
    return found[1], found[2]


def replace_jwt(file: str, jwt: str) -> None:
    """Store a renewed JWT, if it is for the key in the file."""
    old, seed = read_creds(file)
    if claims_of(jwt)["sub"] == claims_of(old)["sub"]:
        write_private(Path(file), creds_text(jwt, seed))


def claims_of(jwt: str) -> Any:
    return json.decode(urlsafe_b64decode(jwt.split(".")[1] + "=="))


def lacks_websocket(file: str) -> bool:
    """Whether a credential allows only plain connections, as those that natsbus 0.1 issued do."""
    try:
        return bool(claims_of(read_creds(file)[0])["nats"]["allowed_connection_types"] == ["STANDARD"])
    except (OSError, ValueError, LookupError):
        return False
