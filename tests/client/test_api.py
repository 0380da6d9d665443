"""What a program, an editor or `help` can find out about the Python API."""

import inspect
import pydoc
import subprocess
import sys
from datetime import timedelta

import pytest

import natsbus
from natsbus.client.methods import OPERATIONS
from tests.client.typed_example import documented_forms


async def test_the_typed_example_runs(hub, tmp_path, monkeypatch):
    folder = tmp_path / "project"
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    monkeypatch.chdir(folder)
    await documented_forms(hub.home, folder)


def test_a_method_has_its_real_signature():
    signature = inspect.signature(natsbus.Bus.wait)
    assert list(signature.parameters)[:4] == ["self", "room", "seen", "timeout"]
    assert signature.parameters["timeout"].default == 50
    assert signature.parameters["timeout"].annotation == float | timedelta | str | None
    assert signature.return_annotation is natsbus.Delivery
    assert inspect.iscoroutinefunction(natsbus.Bus.wait)


def test_a_positional_argument_goes_to_the_field_that_the_signature_names():
    for op in OPERATIONS:
        _, *parameters = inspect.signature(getattr(natsbus.Bus, op.verb)).parameters.values()
        positional = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
        assert positional == op.__struct_fields__[: len(positional)]


def test_help_and_dir_list_the_methods_without_the_plumbing(tmp_path):
    shown = pydoc.render_doc(natsbus.Bus, renderer=pydoc.plaintext)
    assert "send(" in shown and "body: str" in shown and "Post a message." in shown
    assert not [word for word in ("announce(", "changes(", "marks(", "upload:", "unnamed:") if word in shown]
    bus = natsbus.connect(home=tmp_path)
    assert {"send", "name", "named"} <= set(dir(bus)) and "announce" not in dir(bus)
    assert inspect.iscoroutinefunction(bus.announce)


def test_the_package_lists_and_exports_its_names():
    assert {"connect", "Bus", "BusError", "Entry", "Sent", "Recipient"} <= set(dir(natsbus))
    assert [getattr(natsbus, name).__name__ for name in natsbus.__all__] == natsbus.__all__
    for misspelt in ("conect", "Snet"):
        with pytest.raises(AttributeError, match=misspelt):
            getattr(natsbus, misspelt)


def test_importing_the_package_loads_nothing_else():
    program = "import sys; from natsbus import files; assert 'natsbus.client' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
