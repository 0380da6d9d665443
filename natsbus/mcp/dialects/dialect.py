"""What dialects share: a function's signature is a tool's arguments, and each call ends in time."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

import msgspec

from natsbus.client.retry import PATIENCE
from natsbus.mcp.advice import for_mcp
from natsbus.mcp.dialects.receipts import Receipts
from natsbus.mcp.tool import Tool, Toolset, Use, arguments_of, schema
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import build, fields_of
from natsbus.protocol.ops import Op, Result
from natsbus.protocol.receipts import Receipt
from natsbus.protocol.views import Effect

LONGEST_CALL = 49.0  # seconds; some hosts abandon a call at 60 without saying so
LONGEST_WAIT = 47.0
PAGE = 64 * 1024  # a page stays short of where hosts cut results

Document = dict[str, Any]
R = TypeVar("R", bound=Result)
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


@dataclass
class ToolRun:
    """One call of a tool."""

    use: Use
    receipts: Receipts
    name: str
    started: float = field(default_factory=monotonic)
    receipt: Receipt | None = None  # what confirms this call's result
    unproved: range = range(0)  # entries that earlier results held, which this one must name

    async def call(self, op: Op[R], site: str = "", *, page: int = 0) -> R:
        """It gives whole bodies, since no dialect can ask for the rest of one."""
        own = self.use.session.bus
        bus = own.aliased(self.name) if self.name else own.named("")
        bus = bus.with_traits(sliced=False, joins_opened=False)
        left = self.started + LONGEST_CALL - monotonic() - op.wait_seconds
        bus.view = "python"  # since its tools are not those that the view `mcp` spells
        bus.page = page or max(bus.page, PAGE)
        bus.patience = max(0.5, min(PATIENCE, left))
        return await bus.call(op, site)

    def wait_left(self, wanted: float = LONGEST_WAIT) -> float:
        longest = min(wanted, LONGEST_WAIT, self.use.session.bus.settings.max_wait)
        return max(0.0, self.started + longest - monotonic())

    async def settle(self, room: str, *, replies: bool = False) -> None:
        self.unproved = await self.receipts.settle(self.use, self.name, room, replies=replies)


@dataclass
class Dialect:
    """A set of tools with its own form of results and errors.

    A process serves one host, so a dialect's module holds that host's state.
    """

    instructions: str
    answer: Callable[[Any], Document]
    refuse: Callable[[BusError], Document]
    reread: str  # how to read entries again, with `{before}` for the seq before the first
    output_schemas: Mapping[str, Document] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._receipts = Receipts()
        self.toolset = Toolset(self.instructions, [], self._receipts.close, self.refuse)

    def tool(self, effect: Effect = "adds", *, slow: bool = False, **schemas: Document) -> Callable[[F], F]:
        """Offer a function of a ToolRun and typed arguments. `schemas` adds to those arguments' schemas.

        Arguments that the function lacks are ignored, as the original servers ignore them.
        """

        def register(function: F) -> F:
            arguments = arguments_of(function)
            offered = schema(fields_of(arguments).values())
            for argument in fields_of(arguments).values():
                if not argument.required and argument.default is not None:
                    offered["properties"][argument.name]["default"] = argument.default
            for name, more in schemas.items():
                offered["properties"][name] |= more

            async def serve(use: Use) -> Document:
                run = ToolRun(use, self._receipts, use.session.bus.name)
                try:
                    given = msgspec.structs.asdict(build(arguments, use.arguments, from_model=True))
                    document = await function(run, **given)
                except BusError as error:
                    error.next = for_mcp(error.next)
                    return self.refuse(error)
                if run.unproved:
                    document["earlier"] = self._reminder(run.unproved)
                result = self.answer(document)
                if run.receipt:
                    await self._receipts.after_reply(use, run.name, run.receipt, result["content"][0]["text"])
                return result

            self.toolset.tools.append(
                Tool(
                    name=function.__name__,
                    description=" ".join((function.__doc__ or "").split()),
                    schema=offered,
                    run=serve,
                    effect=effect,
                    slow=slow,
                    output_schema=self.output_schemas.get(function.__name__),
                )
            )
            return function

        return register

    def _reminder(self, entries: range) -> str:
        which = f"seq {entries[0]}" if len(entries) == 1 else f"seqs {entries[0]} to {entries[-1]}"
        step = self.reread.format(before=entries[0] - 1)
        return f"You were given {which} before. If an interrupted call hid any from you, {step}."
