"""NATS keys and the JWTs that grant rights. No well-kept library mints these."""

import hmac
import os
import time
from base64 import b32decode, b32encode, urlsafe_b64encode
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import nkeys
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import json

from natsbus.files import write_private
from natsbus.hub.layout import Hub, irreplaceable
from natsbus.protocol.ops.machines import Redeem
from natsbus.protocol.wire import command_subject, inbox_prefix
from natsbus.transport.creds import creds_text as creds_text

_PREFIXES = {
    "operator": nkeys.PREFIX_BYTE_OPERATOR,
    "account": nkeys.PREFIX_BYTE_ACCOUNT,
    "user": nkeys.PREFIX_BYTE_USER,
}
_UNLIMITED = dict.fromkeys(("subs", "data", "payload"), -1)


class Rights(NamedTuple):
    publish: Sequence[str]
    subscribe: Sequence[str]
    # A server trusts a leaf node to keep to its rights, so no client may connect as one.
    connections: Sequence[str] = ("STANDARD", "WEBSOCKET")


LEAF_CONNECTIONS = ("LEAFNODE", "LEAFNODE_WS")
EVERYTHING = Rights([">"], [">"], ["STANDARD"])


def machine_rights(
    site: str, machine: str, *, owner: bool = False, guest: bool = False, links: bool = True
) -> Rights:
    """Allow only a machine's own commands and inbox. The server checks no reply subject, so no acks.

    A linked site shows its shared rooms to any machine of this one, so without `links` it is out of reach.
    """
    publish = [command_subject("*" if links else site, site, machine, "*")]
    if guest:  # the subject marks it, so it gains nothing from a roster that has lost its entry
        publish = [command_subject(site, site, machine, "guest.*")]
    elif owner:
        publish.append(command_subject(site, site, machine, "*", owner=True))
    return Rights(publish, [f"{inbox_prefix(site, machine)}.>"])


def invite_rights(site: str, invite: str) -> Rights:
    return Rights([command_subject(site, site, invite, Redeem.verb)], [f"{inbox_prefix(site, invite)}.>"])


def link_rights(site: str, other: str) -> Rights:
    """What may pass from another site into this one, and out to it: commands, and their answers."""
    inward = [f"natsbus.cmd.{site}.{other}.>", f"_INBOX.{site}.>"]
    return Rights(inward, [f"natsbus.cmd.{other}.{site}.>", f"_INBOX.{other}.>"], LEAF_CONNECTIONS)


def front_rights(site: str) -> Rights:
    subscribe = [f"natsbus.cmd.{site}.>", f"{inbox_prefix(site, '_coordinator')}.>", "$SRV.>"]
    return Rights(["_INBOX.>"], subscribe, ["STANDARD"])


class Key:
    def __init__(self, seed: str) -> None:
        self.seed = seed
        self._pair = nkeys.from_seed(seed.encode())
        self.public: str = self._pair.public_key.decode()

    @classmethod
    def new(cls, kind: str = "user") -> "Key":
        return cls(nkeys.encode_seed(os.urandom(32), _PREFIXES[kind]).decode())

    @classmethod
    def load_or_create(cls, file: Path, kind: str = "user") -> "Key":
        """Read a key from its file, which is made on first use. A damaged user's key is replaced."""
        if file.exists():
            try:
                return cls(file.read_text().strip())
            except (ValueError, IndexError, nkeys.NkeysError):
                if kind != "user":
                    raise irreplaceable(file) from None
        key = cls.new(kind)
        write_private(file, key.seed)
        return key

    def signature(self, data: bytes) -> bytes:
        return bytes(self._pair.sign(data))

    def sign(self, name: str, subject: str, grants: Mapping[str, Any], **claims: Any) -> str:
        claims |= {"iss": self.public, "name": name, "sub": subject}
        claims.setdefault("iat", int(time.time()))
        claims["nats"] = {**grants, "version": 2}
        claims["jti"] = b32encode(sha256(json.encode(claims)).digest()).decode().rstrip("=")
        signed = b".".join(
            _base64(json.encode(part)) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims)
        )
        return (signed + b"." + _base64(self.signature(signed))).decode()


class Authority:
    """The hub's operator and its two accounts: SYS, which runs the server, and BUS, which is all the rest."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.operator = self.key("operator", "operator")
        self.system = self.key("system", "account")
        self.bus = self.key("bus", "account")

    def key(self, name: str, kind: str = "user") -> Key:
        file = self._hub.keys / f"{name}.nk"
        if kind != "user" and not file.exists() and (self._hub.keys / "server.pem").exists():
            raise irreplaceable(file)  # a new signing key would cut off every machine
        return Key.load_or_create(file, kind)

    def derived(self, kind: str, *label: str) -> Key:
        """A key that every hub of the site can work out, so that it need never be stored or sent."""
        secret = hmac.digest(self.operator.seed.encode(), " ".join(label).encode(), "sha256")
        return Key(nkeys.encode_seed(secret, _PREFIXES[kind]).decode())

    def operator_jwt(self) -> str:
        grants = {"type": "operator", "system_account": self.system.public}
        return self.operator.sign("natsbus", self.operator.public, grants, iat=1)

    def account_jwt(
        self, name: str, key: Key, issued: int, limits: Mapping[str, int] | None = None, **more: Any
    ) -> str:
        counts = dict.fromkeys(("imports", "exports", "conn", "leaf"), -1)
        grants = {"type": "account", "limits": {**_UNLIMITED, **counts, **(limits or {}), "wildcards": True}}
        return self.operator.sign(name, key.public, grants | more, iat=issued)

    def user_jwt(
        self, name: str, public: str, rights: Rights, account: Key | None = None, **claims: Any
    ) -> str:
        assert rights.publish and rights.subscribe, "an empty list would allow everything"
        grants = {
            "type": "user",
            "pub": {"allow": rights.publish},
            "sub": {"allow": rights.subscribe},
            "allowed_connection_types": rights.connections,
            **_UNLIMITED,
        }
        return (account or self.bus).sign(name, public, grants, **claims)

    def creds(self, name: str, rights: Rights, account: Key | None = None) -> str:
        """A credentials file for one of the hub's own users, the same at each start."""
        key = self.key(f"user-{name}")
        return creds_text(self.user_jwt(name, key.public, rights, account, iat=1), key.seed)


def signed_by(public: str, data: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(b32decode(public)[1:33]).verify(signature, data)
    except InvalidSignature:
        return False
    return True


def _base64(data: bytes) -> bytes:
    return urlsafe_b64encode(data).rstrip(b"=")
