"""Write docs/reference/ and the type stubs from the declarations. A test fails when they are out of date."""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args

import typer
from msgspec import inspect as shapes

import natsbus
from natsbus.cli.app import application
from natsbus.cli.declare import COMMANDS, PANELS
from natsbus.client.bus import Bus
from natsbus.client.methods import OPERATIONS, PLUMBING, exported_types
from natsbus.mcp.server import toolset
from natsbus.protocol import limits
from natsbus.protocol.errors import BusError, Cause, Code
from natsbus.protocol.fields import fields_of
from natsbus.protocol.ops import all_operations
from natsbus.settings.schema import Settings

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "docs" / "reference"


def table(header, rows):
    lines = [
        header,
        ["---"] * len(header),
        *([str(cell).replace("|", "\\|") for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if lines[2:] else ""


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def one_line(text):
    return " ".join((text or "").split())


def commands():
    yield "# Commands"
    yield "Each takes `--json`, to print one JSON object. A member's take `--as NAME`."
    yield "`natsbus --install-completion` sets up your shell."
    root = typer.main.get_command(application())
    for panel in PANELS:
        yield f"## {panel}"
        for declared in (c for c in COMMANDS if c.panel == panel and not c.hidden):
            command = root
            for word in declared.words:
                command = command.commands[word]
            rows = [
                [
                    code(*p.opts) if p.param_type_name == "option" else code(p.metavar or p.name.upper()),
                    one_line(p.help),
                ]
                for p in command.params
                if not p.hidden and p.name not in ("name", "as_json")
            ]
            yield from (f"### {' '.join(declared.words)}", one_line(declared.help))
            yield from (f"```sh\nnatsbus {declared.example}\n```", table(["Argument", "Meaning"], rows))


def tools():
    yield "# MCP tools"
    yield "A result is the command's JSON, as text. Each tool takes `as`. Required arguments are in **bold**."
    for tool in toolset().tools:
        rows = []
        for name, field in tool.schema["properties"].items():
            shown = f"**{code(name)}**" if name in tool.schema.get("required", ()) else code(name)
            if name != "as":
                kind = code(*field.get("enum", ())) or field["type"]
                rows.append([shown, kind, field.get("description", "")])
        yield from (f"## {tool.name}", tool.description, table(["Argument", "Type", "Meaning"], rows))


def operations():
    yield "# Operations"
    yield "Each is a verb of the [protocol](protocol.md) and a method of the [Python API](../python.md)."
    yield "Arguments are in order, and required ones are in **bold**. Every result also has `next`."
    yield operation_table(op for op in OPERATIONS if op.verb not in PLUMBING)
    yield "## Plumbing"
    yield "natsbus's own programs call these methods. `help` and `dir` leave them out."
    yield operation_table(op for op in OPERATIONS if op.verb in PLUMBING)
    yield "These verbs have no method."
    yield operation_table(op for op in all_operations() if op not in OPERATIONS)


def operation_table(ops):
    rows = []
    for op in ops:
        arguments = [f"**{code(f.name)}**" if f.required else code(f.name) for f in fields_of(op).values()]
        results = [field.name for field in shapes.type_info(op.result).fields if field.name != "next"]
        text = one_line(op.__doc__) + (" Owner only." if op.access == "owner" else "")
        rows.append([code(op.verb), text, ", ".join(arguments), code(*results)])
    return table(["Verb", "What it does", "Arguments", "Result"], rows)


def settings():
    yield "# Settings"
    yield (
        "A flag comes first, then the environment, then `config.toml` in `NATSBUS_HOME`, where a key is the "
        "variable's name in lower case without `NATSBUS_`. A hub reads its settings when it starts."
    )
    rows = []
    for name, field in Settings.model_fields.items():
        default = "" if field.default == "" else code(field.default)
        if name == "home":
            default = "the platform's data folder"
        rows.append([code((field.validation_alias or f"natsbus_{name}").upper()), default, field.description])
    yield table(["Variable", "Default", "Meaning"], rows)


def errors():
    meanings = dict(re.findall(r'"(\w+)",  # (.+)', inspect.getsource(inspect.getmodule(BusError))))
    assert tuple(meanings) == get_args(Code) + get_args(Cause), "Give each code and cause a comment."
    yield "# Errors and limits"
    yield 'An error is `{"error": {"code", "message", "next"}}`, with exit status 1 or `isError`.'
    yield table(["Code", "Meaning"], [[code(name), meanings[name]] for name in get_args(Code)])
    yield "## Causes"
    yield "An error may have a `cause`. `doctor` and `ready` give [some more](hub.md#what-doctor-finds)."
    yield table(["Cause", "Meaning"], [[code(name), meanings[name]] for name in get_args(Cause)])
    yield "## Limits"
    lines = (line.partition("  # ") for line in inspect.getsource(limits).splitlines())
    stated = ((getattr(limits, text.split()[0]), what) for text, _, what in lines if what)
    yield table(["Limit", "Of"], [[f"{value:,}", what] for value, what in stated if isinstance(value, int)])


def export_stub():
    yield '"""What `natsbus` exports, for editors and type checkers."""\n'
    by_module = defaultdict(list)
    for name in natsbus.__all__:
        by_module[getattr(natsbus, name).__module__].append(f"{name} as {name}")
    for module, names in sorted(by_module.items()):
        yield f"from {module} import {', '.join(names)}"
    yield "\n__version__: str"


def method_stub():
    yield '"""The methods of `Bus`, for editors and type checkers."""\n'
    yield "import collections.abc, datetime, os\nfrom typing import Any, Literal, TypedDict, Unpack\n"
    yield "import natsbus\nfrom natsbus.client.caller import Caller"
    plumbing = [op for op in OPERATIONS if op.verb in PLUMBING]
    yield f"import {', '.join(sorted({op.result.__module__ for op in plumbing}))}\n"
    yield "class _Unnamed(TypedDict, total=False):\n    unnamed: bool\n"
    yield "class _Plumbing(Caller):"
    yield from map(method_definition, plumbing)
    yield "\nclass TypedCaller(_Plumbing):"
    yield from (method_definition(op) for op in OPERATIONS if op not in plumbing)


def method_definition(op):
    """The method as `inspect` spells it, with the differences between Python's versions taken out."""
    signature = str(inspect.signature(getattr(Bus, op.verb))).replace("typing.", "")
    signature = re.sub(r"Optional\[(Literal\[.*?\]|[\w.]+)\]", r"\1 | None", signature)
    if "unnamed" in fields_of(op):  # it is not listed, but natsbus's own code passes it
        signature = signature.replace(") ->", ", **plumbing: Unpack[_Unnamed]) ->")
    for name, exported in exported_types().items():
        signature = re.sub(rf"{exported.__module__}\.{name}\b", f"natsbus.{name}", signature)
    return f'    async def {op.verb}{signature}:\n        """{one_line(op.__doc__)}"""'


def pages():
    """The text of each file that is written, by its path."""
    written = {}
    for writer in (commands, tools, operations, settings, errors):
        blocks = ["<!-- Written by `make docs`. -->", *filter(None, writer())]
        written[FOLDER / f"{writer.__name__}.md"] = "\n\n".join(blocks) + "\n"
    for path, writer in (("__init__.pyi", export_stub), ("client/signatures.pyi", method_stub)):
        lines = ["# Written by `make docs`.", "# ruff: noqa", "# fmt: off", *writer()]
        written[ROOT / "natsbus" / path] = "\n".join(lines) + "\n"
    return written


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
