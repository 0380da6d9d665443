"""Answering one query from the index. It runs in a thread, on a connection that only reads."""

import heapq
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from time import monotonic
from typing import Any, NamedTuple

from natsbus.coordinator.search.index_messages import IndexRequest
from natsbus.protocol.ops.search import Found, Hit, Search
from natsbus.search.index import EVERY, HOUR, tag
from natsbus.search.text import fold, parse

RANKED = 500  # the newest matches that are ranked, so that a common word costs the same in any log
RANKED_CHARS = 4 * 2**20
UNRELATED = 0.15  # a cosine below this is noise
FUSION = 60  # the usual constant of reciprocal rank fusion
LAST_ID = 2**62

Likeness = Callable[[list[bytes]], list[float]]  # of each stored vector to the query


class Match(NamedTuple):
    score: float
    entry: int
    start: int = 0  # of the passage that matched by meaning


class Finder:
    def __init__(self, db: sqlite3.Connection, ask: IndexRequest, search: Search, deadline: float) -> None:
        self._db = db
        self._ask = ask
        self._search = search
        self._deadline = deadline
        self._query = parse(search.query)
        self._needles = self._query.exact
        self._timed_out = False

    def run(self, likeness: Likeness | None) -> Found:
        mode, limit = self._search.mode if likeness else "words", self._search.limit
        with self._db:
            self._db.execute("BEGIN")  # one view of the index throughout
            lists = [self._by_words()] if mode != "semantic" else []
            lists += [self._by_meaning(likeness)] if likeness else []
            matches = _fused(lists) if mode == "hybrid" else lists[0]
            hits = list(self._hits(matches[:limit]))
        return Found(hits, mode, more=len(matches) > len(hits), partial=self._timed_out)

    def _by_words(self) -> list[Match]:
        exact, loose, size = list[Match](), list[Match](), 0
        for entry, body in self._rows("id, body", "", self._query.phrases):
            folded = fold(body)
            if score := self._query.exact.score(folded):
                exact.append(Match(score, entry))
                size += len(body)
                if len(exact) == RANKED or (size > RANKED_CHARS and len(exact) > self._search.limit):
                    break
            elif self._query.loose and len(loose) < RANKED and (score := self._query.loose.score(folded)):
                loose.append(Match(score, entry))
        if self._query.loose and not exact:
            self._needles = self._query.loose
        return sorted(exact or loose, reverse=True)

    def _by_meaning(self, likeness: Likeness) -> list[Match]:
        (oldest,) = self._db.execute("SELECT min(entry) FROM passages").fetchone()
        rows = self._rows("id, start, vector", "CROSS JOIN passages ON entry = id", [], oldest or LAST_ID)
        best: dict[int, Match] = {}
        while batch := list(islice(rows, 2048)):
            for (entry, start, _), score in zip(batch, likeness([row[2] for row in batch]), strict=True):
                if score > (best[entry].score if entry in best else UNRELATED):
                    best[entry] = Match(score, entry, start)
        return heapq.nlargest(RANKED, best.values())

    def _rows(self, columns: str, join: str, phrases: list[str], oldest: int = 0) -> Iterator[Any]:
        """The entries that pass the filters and have these phrases, the newest first."""
        label = self._search.type.strip()
        filters = {"room": self._ask.rooms, "sender": self._ask.senders, "type": [label] if label else None}
        choices = {
            field: [tag(field, value) for value in values]
            for field, values in filters.items()
            if values is not None
        }
        if self._ask.parties:
            choices["room"] += [tag("party", party) for party in self._ask.parties]
        # With nothing to choose from, it seeks a tag that no entry has.
        tags = [f"({' OR '.join(choice) or tag('', '')})" for choice in choices.values()]
        moments = self._search.period()
        since, until = (
            round(moment.timestamp() * 10**6) if moment else default
            for moment, default in zip(moments, (0, LAST_ID), strict=True)
        )
        first, last = 0, LAST_ID
        if any(moments):
            first, last = self._db.execute(
                "SELECT ifnull(min(first), 0), ifnull(max(last), 0) FROM hours WHERE hour BETWEEN ? AND ?",
                (since // HOUR, until // HOUR),
            ).fetchone()
        rows = self._db.execute(
            f"SELECT {columns} FROM words CROSS JOIN entries ON id = words.rowid {join}"
            " WHERE words MATCH ? AND words.rowid BETWEEN ? AND ? AND at BETWEEN ? AND ?"
            " AND room NOT IN (SELECT room FROM rooms WHERE deleted = 1) ORDER BY words.rowid DESC",
            (" AND ".join([*phrases, *tags]) or EVERY, max(first, oldest), last, since, until),
        )
        with closing(rows):
            for row in rows:
                yield row
                if monotonic() > self._deadline:
                    self._timed_out = True
                    return

    def _hits(self, matches: list[Match]) -> Iterator[Hit]:
        size = 0
        for match in matches:
            room, seq, sender, kind, label, body, at, person, human, body_chars = self._db.execute(
                "SELECT room, seq, sender, kind, type, body, at, person, human, body_chars"
                " FROM entries LEFT JOIN attached ON entry = id WHERE id = ?",
                (match.entry,),
            ).fetchone()
            hit = Hit(
                room=room,
                seq=seq,
                sender=sender,
                snippet=self._needles.snippet(body, match.start),
                at=datetime.fromtimestamp(at / 10**6, UTC),
                kind=kind,
                type=label,
                person=bool(person),
                human=bool(human),
                body=body[:body_chars] if self._search.bodies else "",
            )
            if self._search.details:
                hit.marks = self._needles.highlights(hit.snippet)
                hit.score = round(match.score, 5)
            yield hit
            if (size := size + len(hit.snippet) + len(hit.body)) > self._ask.page:
                return


def _fused(lists: list[list[Match]]) -> list[Match]:
    """Scores of words and of meaning do not compare, but their ranks do."""
    scores: dict[int, float] = defaultdict(float)
    starts: dict[int, int] = {}
    for matches in lists:
        for rank, match in enumerate(matches, 1):
            scores[match.entry] += 1 / (FUSION + rank)
            starts.setdefault(match.entry, match.start)
    return sorted((Match(score, entry, starts[entry]) for entry, score in scores.items()), reverse=True)
