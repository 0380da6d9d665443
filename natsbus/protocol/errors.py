"""The one error type. Each view maps it once."""

from typing import Any, Literal

# The reference takes the meaning of each code and each cause from its comment.
Code = Literal[
    "invalid",  # An argument, a setting or a file is wrong.
    "too_large",  # A size or a count is past its limit.
    "secret_detected",  # The text holds what is plainly a credential.
    "room_not_found",  # No room that you may see has that id or name.
    "not_a_member",  # That name has not joined the room.
    "name_taken",  # Another machine holds that name in the room.
    "cap_reached",  # The room holds as many messages as its hard cap allows.
    "unseen_messages",  # Someone wrote after your `seen`. The error carries `entries` and a new `seen`.
    "room_closed",  # The room is closed or archived.
    "room_paused",  # The room is paused until someone wakes it.
    "conflict",  # A key, a task or a path is already used in another way.
    "forbidden",  # That needs rights which the caller lacks.
    "unavailable",  # The bus cannot serve this now, and nothing was changed. `cause` says why.
    "unconfirmed",  # It may or may not have taken effect. A send's error gives the `key` to retry with.
]

Cause = Literal[
    "address",  # A port that the hub needs is taken, or it cannot listen at that address.
    "busy",  # Too many calls or uploads are under way.
    "clock",  # The hub's certificate is not valid at this machine's time.
    "damaged",  # A key, a file or a stored record is damaged.
    "disk_full",  # The hub's disk is too full.
    "expired",  # The invite has expired.
    "fault",  # The coordinator or the search index met a fault of its own.
    "newer_format",  # A newer natsbus wrote the store.
    "newer_hub",  # This natsbus cannot read the hub's answer.
    "no_configuration",  # There is no site, or its address, credential or CA is unusable.
    "no_coordinator",  # The server is up, but nothing serves requests.
    "no_link",  # A linked site does not answer.
    "no_peer",  # No message came from the other agent.
    "no_server",  # nats-server is missing or too old, or the hub did not start.
    "no_service_manager",  # The service manager is missing, or has failed.
    "no_upgrade",  # The address did not open a WebSocket.
    "notify",  # A test notification could not be sent.
    "old_credential",  # This machine's credential was issued before natsbus could use WebSocket.
    "old_server",  # The NATS server that the coordinator uses is too old.
    "plaintext",  # The server at that address offers no TLS.
    "proxy",  # A proxy is set wrongly, or refuses the connection.
    "replay",  # A room's replay differs from what was delivered.
    "revoked",  # The site refuses this machine's credential.
    "sandbox",  # This process may not use the network or the hub's files.
    "shared_home",  # The hub runs in another container or computer that shares this natsbus home.
    "store",  # JetStream failed, or did not confirm in time.
    "token",  # The console's token is missing or wrong.
    "unreachable",  # Nothing answers at the hub's address.
    "upload_lost",  # The hub no longer has that upload.
    "used",  # The invite has been used already.
    "withdrawn",  # The invite was withdrawn or replaced.
    "wrong_ca",  # Another server answers at the hub's address.
]


class BusError(Exception):
    """A refusal or a failure: its code, its cause in words, and the next step."""

    def __init__(
        self, code: Code, message: str, next: str, *, cause: Cause | None = None, **details: Any
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.next = next
        self.details: dict[str, Any] = {"cause": cause, **details} if cause else details

    @property
    def cause(self) -> Cause | None:
        return self.details.get("cause")

    def document(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": self.message, "next": self.next, **self.details}}
