"""Operations that name no room, asked of all of a machine's sites. The first site is the default one."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import chain, zip_longest
from typing import Any

from msgspec.structs import replace

from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.ops.person import NeedList, Needs
from natsbus.protocol.ops.search import Found, Search
from natsbus.protocol.ops.talk import Delivery, Inbox, Mail, Wait


class Fanout:
    def __init__(self, sites: list[str], call: Callable[[Op[Any], str], Awaitable[Any]]) -> None:
        self._sites = sites
        self._call = call
        self._failures: dict[str, BusError] = {}

    async def ask(self, op: Op[Any]) -> Result:
        """A site that fails is named. It is an error only if it is the default one and no other has news."""
        result: Result | None
        match op:
            case Wait():
                result = await self._race(op, lambda delivery: delivery.status != "timeout")
                news = isinstance(result, Delivery) and result.status != "timeout"
            case Inbox():
                if op.timeout:
                    await self._race(op, lambda _: True)
                    op = replace(op, timeout=0, known=op.known or {})  # still a watch
                result = _one_inbox(await self._all(op))
                news = bool(result and result.rooms)
            case Needs():
                by_site = await asyncio.gather(*(self._pages_of_needs(op, site) for site in self._sites))
                result = _one_list_of_needs(list(chain(*by_site)), op.skip)
                news = bool(result and result.needs)
            case _:
                assert isinstance(op, Search)
                result = _one_ranking(await self._all(op), op.limit)
                news = bool(result and result.results)
        if self._sites[0] in self._failures and not news:
            raise self._failures[self._sites[0]]
        assert result, "the default site has answered"
        result.next += "".join(f" Site {site} could not be asked." for site in self._failures)
        return result

    async def _one(self, op: Op[Any], site: str) -> Any:
        try:
            result = await self._call(op, site)
        except BusError as error:
            self._failures[site] = error
            return None
        self._failures.pop(site, None)
        return result

    async def _all(self, op: Op[Any]) -> list[Any]:
        return list(filter(None, await asyncio.gather(*(self._one(op, site) for site in self._sites))))

    async def _pages_of_needs(self, op: Needs, site: str) -> list[NeedList]:
        pages: list[NeedList] = []
        while page := await self._one(replace(op, skip=sum(len(each.needs) for each in pages)), site):
            pages.append(page)
            if not page.more:
                break
        return pages

    async def _race(self, op: Op[Any], wins: Callable[[Any], bool]) -> Result | None:
        """No cursor moves here, so the waits that lose are simply dropped."""
        waits, result = [asyncio.create_task(self._one(op, site)) for site in self._sites], None
        try:
            for finished in asyncio.as_completed(waits):
                result = await finished or result
                if result and wins(result):
                    break
        finally:
            for wait in waits:
                wait.cancel()
        return result


def _one_inbox(mails: list[Mail]) -> Mail | None:
    lead = min(mails, key=lambda mail: not mail.rooms, default=None)
    return replace(lead, rooms=[row for mail in mails for row in mail.rooms]) if lead else None


def _one_list_of_needs(pages: list[NeedList], skip: int) -> NeedList | None:
    lead = min(pages, key=lambda page: not page.needs, default=None)
    needs = sorted((need for page in pages for need in page.needs), key=lambda need: need.at)
    return replace(lead, needs=needs[skip:], more=False) if lead else None


def _one_ranking(answers: list[Found], limit: int) -> Found | None:
    """Each site ranks its own hits, so they are taken in turns."""
    if not answers:
        return None
    hits = [hit for hit in chain(*zip_longest(*(answer.results for answer in answers))) if hit]
    return replace(
        min(answers, key=lambda answer: not answer.results),
        results=hits[:limit],
        more=len(hits) > limit or any(answer.more for answer in answers),
        fell_back=max(answer.fell_back for answer in answers),
        partial=any(answer.partial for answer in answers),
    )
