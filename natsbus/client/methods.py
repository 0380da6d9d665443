"""Making each operation a method, with the signature that `help` shows and `make docs` writes to a stub."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property
from inspect import Parameter, Signature
from os import PathLike
from typing import Any, Literal, get_args, get_type_hints

from msgspec import Struct

from natsbus.client.caller import Caller
from natsbus.protocol.fields import Field, build_from_call, fields_of
from natsbus.protocol.ops import Op, all_operations

# Only natsbus itself asks for these operations, through `call`, so they have no method.
TRANSFERS = {"start_upload", "put_chunk", "end_upload", "get_chunk"}
INTERNAL = {"cancel", "check_notify", "nodes", "redeem", "renew", "resolve", "restart_counts", *TRANSFERS}
# These methods and arguments work, but programs seldom need them, so `help` and `dir` leave them out.
PLUMBING = {"announce", "await_work", "changes", "marks", "pause_runner", "report_run", "take_task"}
PLUMBING_ARGUMENTS = {"unnamed", "upload"}
PATH_ARGUMENTS = {"files", "globs", "into", "paths"}

OPERATIONS = [op for op in all_operations() if op.verb not in INTERNAL]


class Method:
    """An operation's method. It is made on first use, since making every signature would slow each start."""

    def __init__(self, declaration: type[Op[Any]]) -> None:
        self.declaration = declaration

    def __get__(self, bus: Caller | None, owner: type | None = None) -> Any:
        return self.function.__get__(bus, owner)

    @cached_property
    def function(self) -> Callable[..., Any]:
        op = self.declaration

        async def call(self: Caller, /, *args: Any, **kwargs: Any) -> Any:
            return await self.call(build_from_call(op, args, kwargs))

        signature = vars(call)["__signature__"] = Signature(
            list(_parameters(op)), return_annotation=op.result
        )
        _, *arguments = signature.parameters.values()
        call.__annotations__ = {each.name: each.annotation for each in arguments} | {"return": op.result}
        call.__name__, call.__qualname__, call.__doc__ = op.verb, f"Bus.{op.verb}", op.__doc__
        return call


class HidesPlumbing(type):
    """`help` lists what `dir` gives for a class, and only a metaclass can change that."""

    def __dir__(cls) -> list[str]:
        return [name for name in super().__dir__() if name not in PLUMBING]


@cache
def exported_types() -> dict[str, type]:
    """Each struct that a listed method takes or returns, however deep inside, by its name."""
    found: dict[str, type] = {}
    listed = [op for op in OPERATIONS if op.verb not in PLUMBING]
    hints = [op.result for op in listed] + [each.annotation for op in listed for each in _parameters(op)]
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        if isinstance(hint, type) and issubclass(hint, Struct) and found.get(hint.__name__) is not hint:
            assert hint.__name__ not in found, f"Two exported types are named {hint.__name__}."
            found[hint.__name__] = hint
            declared = get_type_hints(hint)
            hints += [declared[name] for name in hint.__struct_fields__]
    return found


def _parameters(op: type[Op[Any]]) -> Iterator[Parameter]:
    """A hidden argument keeps its position, so those that follow it are shown as keyword-only."""
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    yield Parameter("self", kind)
    hints = get_type_hints(op)
    for name, field in fields_of(op).items():
        accepted = _accepted(field, hints[name])
        if name in PLUMBING_ARGUMENTS:
            kind = Parameter.KEYWORD_ONLY
        elif field.required:
            yield Parameter(name, kind, annotation=accepted)
        else:
            yield Parameter(name, kind, default=field.default, annotation=accepted | None)


def _accepted(field: Field, declared: Any) -> Any:
    """The type of what a program may give for a field. `fields.convert` makes the declared type of it."""
    if field.type is float or field.seconds:
        return float | timedelta | str
    if field.several:
        return str | Sequence[str]
    if field.choices:
        return Literal[field.choices]
    if field.name in PATH_ARGUMENTS:
        return str | PathLike[str] if field.type is str else Sequence[str | PathLike[str]] | PathLike[str]
    if field.type == list[str]:
        return Sequence[str]
    if field.type is dict:
        return Mapping[str, Any]
    return datetime | str if datetime in get_args(declared) else declared
