import json

from natsbus.packets import Packets
from natsbus.packets.surfaces import FOLDER, INBOX, LANE

NOTE = {"to": "agent.codex", "task_id": "AUTH-7", "summary": "Token refresh is in"}


class Checkout:
    """One machine's copy of a repository called shop."""

    def __init__(self, machine, folder="shop"):
        self.machine = machine
        self.root = machine.cwd / folder
        (self.root / ".git").mkdir(parents=True)
        self.lane, self.inbox = self.root / LANE, self.root / INBOX
        self.bus = machine.bus()

    def as_(self, name, room=""):
        return Packets(self.bus.named(name), room, self.root)

    def files(self):
        return sorted(self.root.glob(f"{FOLDER}/2*/*.json"))

    def file(self, packet):
        return next(file for file in self.files() if file.stem == packet.packet_id)

    def surfaces(self):
        paths = (*self.files(), self.lane, self.inbox)
        return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}

    def ids(self):
        return [json.loads(line)["packet_id"] for line in self.lane.read_text().splitlines()]


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text.encode())


async def pending_ids(packets):
    return [packet.packet_id for packet in (await packets.pending()).packets]
