"""A sender's session id and codename, which the repository keeps from one packet to the next."""

import json
import random
from uuid import uuid4

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from natsbus.packets.surfaces import FOLDER, Surfaces
from natsbus.protocol.errors import BusError
from natsbus.protocol.names import digest
from natsbus.protocol.ops.packets import Packet
from natsbus.rules.packet_format import file_name_part

ADJECTIVES = ("amber", "brisk", "calm", "deft", "eager", "hardy", "keen", "lucid", "nimble", "quiet", "wry")
NOUNS = ("badger", "crane", "finch", "heron", "ibex", "lynx", "marten", "newt", "otter", "plover", "wren")


class State(Struct, frozen=True):
    sender: str = ""
    session_id: str = ""
    codename: str = ""
    updated_at: str = ""


class SenderSession:
    def __init__(self, surfaces: Surfaces, sender: str, *, new: bool = False) -> None:
        self._surfaces = surfaces
        stem = f"{FOLDER}/session_state/{file_name_part(sender)}"
        # Two names can share a stem, such as agent.Codex and agent.codex. The first keeps the plain one.
        for self._file in (f"{stem}.json", f"{stem}-{digest(sender, length=8)}.json"):
            state = self._read(new)
            if state.sender in ("", sender):
                break
        kept = State() if new else state
        self.state = State(
            sender,
            kept.session_id or uuid4().hex,
            kept.codename or f"{random.choice(ADJECTIVES)}-{random.choice(NOUNS)}",
            state.updated_at[:40],
        )

    def signed(self, packet: Packet) -> Packet:
        """What a packet gives itself takes the place of what is kept."""
        session_id = packet.session_id or self.state.session_id
        codename = packet.codename or self.state.codename
        return replace(packet, session_id=session_id, codename=codename)

    def save(self, sent: Packet) -> None:
        state = replace(
            self.state, session_id=sent.session_id, codename=sent.codename, updated_at=sent.created_at
        )
        self._surfaces.put(self._file, msgspec.json.format(msgspec.json.encode(state)).decode() + "\n")

    def _read(self, replacing: bool) -> State:
        path = self._surfaces.path(self._file)
        try:
            return msgspec.convert(json.loads(path.read_bytes()), State) if path.exists() else State()
        except (ValueError, msgspec.ValidationError) as error:
            if replacing:
                return State()
            fix = "Correct or remove it, or send with a new session (--new-session)."
            raise BusError("invalid", f"{self._file} is damaged: {error}.", fix) from None
