"""Arguments: their flat descriptions, and the one conversion of what people, programs and models give.

The views make their options and schemas from the descriptions.
"""

import json
import os
import re
from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Struct, inspect

from natsbus.protocol.durations import as_seconds
from natsbus.protocol.errors import BusError
from natsbus.protocol.ops import checking

S = TypeVar("S", bound=Struct)

_FLAT_TYPES: dict[type, Any] = {
    inspect.StrType: str,
    inspect.LiteralType: str,
    inspect.IntType: int,
    inspect.FloatType: float,
    inspect.BoolType: bool,
    inspect.DictType: dict,
}
_TYPE_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "an object",
    list[str]: "a list of texts",
}
_JSON_LIST = re.compile(r"""\[\s*(?:["'].*)?\]""", re.DOTALL)  # unlike the glob `[ab].py`
_BRACKETED = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]")


class Field(NamedTuple):
    name: str
    type: Any = str  # a key of `_TYPE_NAMES`, or `object` for what its declaration alone can check
    help: str = ""
    required: bool = False
    default: Any = None
    choices: tuple[str, ...] = ()
    seconds: bool = False  # an `int` that is a length of time, as every `float` is
    several: bool = False  # a text for which a list of texts may be given
    never_blank: bool = False  # a blank text is a mistake, and does not ask for the default


@cache
def fields_of(declared: type[Struct]) -> Mapping[str, Field]:
    """A struct's fields, in order, by their names on the wire."""
    described = inspect.type_info(declared)
    assert isinstance(described, inspect.StructType)
    hints = get_type_hints(declared)
    return MappingProxyType({f.encode_name: _flat(f, hints[f.name]) for f in described.fields})


def build(declared: type[S], given: Mapping[str, Any], *, from_model: bool = False) -> S:
    """An operation, or another struct, from converted arguments."""
    arguments = convert(fields_of(declared), given, from_model=from_model)
    with checking():
        return msgspec.convert(arguments, declared, strict=False)


def build_from_call(declared: type[S], positional: tuple[Any, ...], named: Mapping[str, Any]) -> S:
    """An operation from the arguments of a Python call."""
    names = declared.__struct_fields__
    given = dict(zip(names, positional, strict=False), **named)
    if len(given) < len(positional) + len(named):
        problem = "There are too many arguments, or one is given twice."
        raise BusError("invalid", problem, f"Give them in the order {', '.join(names)}, or by name.")
    return build(declared, given)


def convert(
    fields: Mapping[str, Field], given: Mapping[str, Any], *, from_model: bool = False
) -> dict[str, Any]:
    """Give each argument its field's type, or refuse it. What cannot be read for sure is never guessed at.

    None and blank texts are left out, so that defaults apply. Names that are no field's pass unchanged.
    A model may also give a text as a whole number or as a list of one, which in a program is a bug.
    """
    converted = {}
    for name, value in given.items():
        field = fields.get(name)
        if value is None or (field and isinstance(value, str) and _asks_for_default(field, value)):
            continue
        try:
            converted[name] = _converted(field, value, from_model) if field else value
        except (msgspec.ValidationError, ValueError, TypeError, RecursionError) as fault:
            raise _refusal(fields[name], fault) from None
    for name, field in fields.items():
        if field.required and name not in converted:
            required = ", ".join(other.name for other in fields.values() if other.required)
            raise BusError("invalid", f"`{name}` is missing.", f"Give {required}.")
    return converted


def _asks_for_default(field: Field, text: str) -> bool:
    if field.type is str and not field.choices:
        return not (field.required or field.never_blank or text.strip())
    return text.strip() in ("", "null", "None")


def _converted(field: Field, value: Any, from_model: bool) -> Any:
    if field.several and from_model and isinstance(value, str) and _JSON_LIST.fullmatch(value.strip()):
        value = json.loads(value if '"' in value else value.replace("'", '"'))
    if field.several and isinstance(value, list | tuple):
        return msgspec.convert(value, list[str])
    if type(value) is field.type and not field.choices and field.type is not dict:
        return value
    if isinstance(value, timedelta):
        value = f"{value.total_seconds()}s"
    value = msgspec.to_builtins(value, builtin_types=(bytes, bytearray), str_keys=True, enc_hook=os.fspath)
    if field.type is object:
        return value
    if field.type is str and from_model:
        value = _as_text(value)
    if field.type is float or field.seconds:
        value = as_seconds(value)
    if isinstance(value, str):
        value = _from_text(field, value)
    converted = msgspec.convert(value, field.type, strict=False)
    if field.choices and converted not in field.choices:
        raise ValueError(f"{converted[:60]!r} is not one of its values")
    return converted


def _as_text(value: Any) -> Any:
    """A fraction or a flag is not read as text, since its spelling is lost: 1.10 arrives as 1.1."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return str(value) if type(value) is int else value


def _from_text(field: Field, text: str) -> Any:
    if field.choices:
        return text if text in field.choices else re.sub("[ -]", "_", text.strip().lower())
    if field.type is str:
        return text
    text = text.strip()
    if field.type is dict:
        return json.loads(text)
    if field.type != list[str]:
        return text
    if _JSON_LIST.fullmatch(text):
        return json.loads(text if '"' in text else text.replace("'", '"'))
    if re.search("[,\n]", _BRACKETED.sub("", text)):
        raise ValueError(f"{text[:60]!r} could be one item or several")
    return [text]


def _refusal(field: Field, fault: Exception) -> BusError:
    """Our own faults are plain ValueErrors, which say the cause. A library's get the expected type."""
    expected = _TYPE_NAMES.get(field.type, "a value that JSON can hold")
    cause = str(fault) if type(fault) is ValueError else f"It must be {expected}"
    step = f"Use one of {', '.join(field.choices)}." if field.choices else f"Give {expected}."
    return BusError("invalid", f"`{field.name}` is wrong. {cause}.", step)


def _flat(field: inspect.Field, hint: Any) -> Field:
    kind, description, seconds = field.type, "", False
    while isinstance(kind, inspect.Metadata | inspect.UnionType):
        if isinstance(kind, inspect.Metadata):
            description = description or (kind.extra_json_schema or {}).get("description", "")
            seconds = seconds or "seconds" in (kind.extra or {})
            kind = kind.type
        else:
            kind = kind.types[0]
    return Field(
        name=field.encode_name,
        type=_flat_type(kind),
        help=description,
        required=field.required,
        default=None if field.default is msgspec.NODEFAULT else field.default,
        choices=_choices(hint),
        seconds=seconds,
        several=get_args(hint) == (str, list[str]),
        never_blank=isinstance(kind, inspect.StrType) and bool(kind.min_length),
    )


def _flat_type(kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.Metadata):
        return _flat_type(kind.type)
    if isinstance(kind, inspect.ListType | inspect.VarTupleType):
        return list[str] if _flat_type(kind.item_type) is str else object
    return _FLAT_TYPES.get(type(kind), object)


def _choices(hint: Any) -> tuple[str, ...]:
    """The values of a `Literal`, also inside `... | None`, in their declared order. msgspec sorts them."""
    literals = [option for option in (hint, *get_args(hint)) if get_origin(option) is Literal]
    return get_args(literals[0]) if literals else ()
