"""natsbus's own tools. An operation declares the tool that only calls it, and `tools/` has the others."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from keyword import iskeyword
from time import monotonic
from typing import Any, NamedTuple

from natsbus.client.bus import Bus
from natsbus.hosts.runtime.proof import Returned
from natsbus.mcp.advice import for_mcp
from natsbus.mcp.fitting import fit
from natsbus.mcp.notifier import directory_ready
from natsbus.mcp.tool import Tool, Use, arguments_of, schema, text_result
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import Field, convert, fields_of
from natsbus.protocol.ops import Result
from natsbus.protocol.receipts import receipts_of
from natsbus.protocol.views import AsTool, Effect

Perform = Callable[..., Awaitable[Result]]  # takes the bus, and the tool's arguments by name

HOST_ARGUMENTS = {"wait_for_previous"}  # a host adds these to every tool's schema, for its own use


class NativeTool(NamedTuple):
    declared: AsTool
    description: str
    fields: Mapping[str, Field]
    perform: Perform

    def as_tool(self) -> Tool:
        return Tool(
            name=self.declared.name,
            description=self.description,
            schema=schema(self.fields.values()),
            run=partial(_run, self),
            effect=self.declared.effect,
            slow="timeout" in self.fields,
        )

    async def call(
        self,
        bus: Bus,
        arguments: dict[str, Any],
        await_directory: Callable[[], Awaitable[None]] | None = None,
    ) -> tuple[Bus, Result | BusError]:
        """Give the bus under the name that was used, and the result or the refusal."""
        outcome: Result | BusError
        try:
            given = _read_arguments(self.fields, arguments)
            bus = bus.aliased(given.pop("as", ""))
            if timeout := self.fields.get("timeout"):  # hosts give up on long calls without saying so
                longest = bus.settings.max_wait
                given["timeout"] = min(given.get("timeout", longest if timeout.default else 0), longest)
            if self.declared.needs_directory and await_directory:
                await await_directory()
            named = {f"{name}_" if iskeyword(name) else name: value for name, value in given.items()}
            outcome = await self.perform(bus, **named)
        except BusError as error:
            outcome = error
        outcome.next = for_mcp(outcome.next)
        return bus, outcome


NATIVE: list[NativeTool] = []


def tool(
    effect: Effect = "adds", *, needs_directory: bool = False, **choices: tuple[str, ...]
) -> Callable[[Perform], None]:
    """Offer a function of the bus and typed arguments. `choices` limits some of them to these values."""

    def register(function: Perform) -> None:
        declared = AsTool(function.__name__, effect=effect, needs_directory=needs_directory)
        fields = dict(fields_of(arguments_of(function)))
        for name, values in choices.items():
            fields[name] = fields[name]._replace(choices=values)
        offer(declared, function.__doc__, fields.values(), function)

    return register


def offer(declared: AsTool, description: str | None, fields: Iterable[Field], perform: Perform) -> None:
    by_name = {field.name: field for field in [*fields, Field("as")]}
    if timeout := by_name.get("timeout"):
        by_name["timeout"] = timeout._replace(help=_timeout_help(timeout))
    NATIVE.append(NativeTool(declared, " ".join((description or "").split()), by_name, perform))


async def _run(tool: NativeTool, use: Use) -> dict[str, Any]:
    session = use.session
    is_wakeable = bool(session.agent.wakers) and not session.agent.scripted
    bus = session.bus.with_traits(wakeable=True) if is_wakeable else session.bus
    bus, outcome = await tool.call(bus, use.arguments, partial(directory_ready, session))
    if session.notice and isinstance(outcome, Result):
        outcome.next = f"{session.notice} {outcome.next}"
        session.notice = ""
    text = fit(outcome, bus.page)
    # Any other host runs no hook that could show the result.
    for receipt in receipts_of(outcome) if session.agent.host.name else ():
        session.agent.note_result(Returned(bus, receipt, text, monotonic(), partial(bus.call, receipt.op)))
    return text_result(text, error=isinstance(outcome, BusError))


def _timeout_help(field: Field) -> str:
    return "Seconds. Default: the most, usually 50." if field.default else "Seconds. Default: 0."


def _read_arguments(fields: Mapping[str, Field], given: dict[str, Any]) -> dict[str, Any]:
    """Refuse a name that the tool lacks: ignoring a misspelt `to` would send the message to everyone."""
    for name, value in given.items():
        if name not in fields and name not in HOST_ARGUMENTS and value is not None:
            raise BusError("invalid", f"There is no argument {name[:60]!r}.", f"Use {', '.join(fields)}.")
    return convert(fields, {name: given[name] for name in given if name in fields}, from_model=True)
