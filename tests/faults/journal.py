"""What the agents tried and were told, written before and after each call so that it outlives a kill."""

import json
import os
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf


class Journal:
    def __init__(self, file):
        self._file = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.write(self._file, b"\n")  # the last life may have been killed in the middle of a line

    def write(self, what, **fields):
        os.write(self._file, json.dumps({"what": what, "at": time.monotonic(), **fields}).encode() + b"\n")

    def close(self):
        os.close(self._file)


@dataclass
class Command:
    """Its token is its body or its reason, by which its effects are found in the log."""

    token: str
    kind: str  # send, vote, claim or handoff
    room: str
    began: float
    outcome: str = "unconfirmed"  # or confirmed, or refused
    ended: float = 0
    seq: int = 0
    code: str = ""


@dataclass
class Confidences:
    """What two people said in private and allowed, and who was shown what."""

    confirmed: list = field(default_factory=list)  # the texts that the hub has said it stored
    allowed: dict = field(default_factory=dict)  # by text, when its recipient's person began to allow it
    sightings: dict = field(default_factory=dict)  # by viewer and text, when it was first in a result


@dataclass
class History:
    commands: dict = field(default_factory=dict)  # by token
    pages: dict = field(default_factory=lambda: defaultdict(list))  # by room and member: [(seq, body)] each
    surprises: list = field(default_factory=list)
    restores: list = field(default_factory=list)  # from each backup's start to its restore's end
    confidences: Confidences = field(default_factory=Confidences)
    erasures: list = field(default_factory=list)
    backups: list = field(default_factory=list)  # what each that succeeded holds
    operations: Counter = field(default_factory=Counter)  # backups and restores, by outcome
    confirmed: Counter = field(default_factory=Counter)  # by kind
    stopped: set = field(default_factory=set)  # agents that have written their last
    done: set = field(default_factory=set)  # and those that have also read to the end
    _offsets: Counter = field(default_factory=Counter)

    def may_be_undone(self, began, ended):
        """Whether a restore went back over any of this time. An `ended` of 0 means that it has not ended."""
        return any(began < end and (ended or inf) > start for start, end in self.restores)

    def follow(self, folder):
        """Take in what the journals have gained."""
        for file in folder.glob("*.journal"):
            with file.open("rb") as journal:
                journal.seek(self._offsets[file])
                lines = journal.read().rpartition(b"\n")[0]
            self._offsets[file] += len(lines)
            for line in lines.splitlines():
                try:
                    note = json.loads(line)
                except ValueError:
                    continue
                self._take(file.stem, note)
        return self

    def _take(self, name, note):
        match note["what"]:
            case "try":
                self.commands[note["token"]] = Command(note["token"], note["kind"], note["room"], note["at"])
            case "confirmed" | "refused" as outcome:
                command = self.commands[note["token"]]
                command.outcome, command.ended = outcome, note["at"]
                command.seq, command.code = note.get("seq", 0), note.get("code", "")
                self.confirmed[command.kind] += outcome == "confirmed"
            case "page":
                self.pages[note["room"], note["member"]].append([tuple(entry) for entry in note["entries"]])
            case "surprise":
                self.surprises.append(f"{name}: {note['problem']}")
            case "stopped":
                self.stopped.add(name)
            case "done":
                self.done.add(name)
