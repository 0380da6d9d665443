"""What a tool is, in natsbus's own set or in a dialect."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints

import msgspec

from natsbus.mcp.fitting import fit
from natsbus.mcp.session import HostSession
from natsbus.protocol.errors import BusError
from natsbus.protocol.fields import Field
from natsbus.protocol.views import Effect

COMPLETE = {"resultType": "complete"}  # the SDK leaves out of a result what its client's version lacks
_ANNOTATIONS: dict[Effect, dict[str, bool]] = {
    "reads": {"readOnlyHint": True},
    "adds": {"destructiveHint": False},
    "removes": {"destructiveHint": True},
}
_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    dict: "object",
    object: "object",
    list[str]: "array",
}


@dataclass(frozen=True)
class Use:
    """One call of a tool."""

    session: HostSession
    arguments: dict[str, Any]
    request_id: object


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Use], Awaitable[dict[str, Any]]]  # gives the MCP result
    effect: Effect = "adds"
    slow: bool = False  # it may wait, so the host is sent progress
    output_schema: dict[str, Any] | None = None

    def listing(self) -> dict[str, Any]:
        listed = {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.schema,
            "annotations": _ANNOTATIONS[self.effect],
        }
        return {**listed, "outputSchema": self.output_schema} if self.output_schema else listed


@dataclass(frozen=True)
class Toolset:
    instructions: str
    tools: list[Tool]
    close: Callable[[], Awaitable[None]] | None = None  # run when the host has gone, with the bus still open
    refuse: Callable[[BusError], dict[str, Any]] | None = None  # a dialect's own form of an error

    def refusal(self, error: BusError, page: int) -> dict[str, Any]:
        return self.refuse(error) if self.refuse else text_result(fit(error, page), error=True)


def arguments_of(function: Callable[..., Any]) -> type[msgspec.Struct]:
    """A struct of the function's parameters after the first, in which `as_` is spelled `as`."""
    _, *parameters = inspect.signature(function).parameters.values()
    fields: list[tuple[str, Any, Any]] = []
    for each in parameters:
        if each.kind is each.VAR_KEYWORD:  # which unpacks a TypedDict
            fields += [(*field, None) for field in get_type_hints(*get_args(each.annotation)).items()]
        else:
            default = msgspec.NODEFAULT if each.default is each.empty else each.default
            fields.append((each.name, each.annotation, default))
    return msgspec.defstruct(function.__name__, fields, kw_only=True, rename=lambda name: name.rstrip("_"))


def schema(fields: Iterable[Field]) -> dict[str, Any]:
    """The JSON Schema of these arguments. It is flat, since some hosts reject unions and nulls."""
    fields = list(fields)
    described = {"type": "object", "properties": {field.name: _property(field) for field in fields}}
    required = [field.name for field in fields if field.required]
    return {**described, "required": required} if required else described


def _property(field: Field) -> dict[str, Any]:
    described: dict[str, Any] = {"type": _JSON_TYPES[field.type]}
    if field.help:
        described["description"] = field.help
    if field.choices:
        described["enum"] = field.choices
    if field.type == list[str]:
        described["items"] = {"type": "string"}
    return described


def text_result(text: str, *, error: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": error}
