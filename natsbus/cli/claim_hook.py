"""The pre-commit hook that checks staged files against other members' claims."""

import codecs
import os
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from natsbus.client.repository import git
from natsbus.installation import require_lasting
from natsbus.protocol.errors import BusError

SCRIPT = "natsbus-pre-commit"  # in the repository's git folder
NAME_FILE = "natsbus-name"  # in a working tree's own git folder
EARLIER_HOOK = "pre-commit.before-natsbus"

# It names nothing of this machine and does nothing without the script, since a folder of hooks may be
# committed, or shared by all of a user's repositories.
CALL = (
    f'natsbus_check="$(git rev-parse --git-common-dir)/{SCRIPT}"; '
    'if [ -f "$natsbus_check" ]; then sh "$natsbus_check" || exit 1; fi\n'
).encode()
# lefthook writes its hook anew from its configuration, so only an entry there lasts.
LEFTHOOK_ENTRY = f"pre-commit:\n  commands:\n    natsbus:\n      run: '{CALL.decode().strip()}'\n"
_LEFTHOOK_FILES = ("lefthook*.*", ".lefthook*.*", ".config/lefthook*.*")
_RUN_EARLIER = (
    f'earlier="$(dirname "$0")/{EARLIER_HOOK}"\nif [ -x "$earlier" ]; then exec "$earlier" "$@"; fi\n'
)
_MOVED = (
    "natsbus did not check claims: it has moved or is gone. "
    f"Run `natsbus claims --install-hook` again, or delete .git/{SCRIPT}."
)
# The Python may outlive natsbus, as after `pip uninstall`. That must not stop every commit.
_START = f"""\
import sys
try:
    from natsbus.cli import main
except ModuleNotFoundError:
    print({_MOVED!r}, file=sys.stderr)
else:
    main()
"""
_SHELL = re.compile(rb"#!\s*(\S*/|\S*/env +)(ba|da|k|z)?sh( [^\r\n]*)?\n")


class Places(NamedTuple):
    root: Path  # of the working tree
    own: Path  # that tree's git folder
    common: Path  # the git folder that all of the repository's working trees share
    hook: Path  # what git runs before a commit


async def staged_files(folder: Path) -> list[str]:
    """From the repository's root. A renamed file is there under both of its names.

    A merge stages all that the other branch has changed, so only what differs from every parent counts.
    """
    names = await _differing(folder)
    for parent in _merged_commits(await _require_places(folder)):
        from_parent = set(await _differing(folder, parent))
        names = [name for name in names if name in from_parent]
    return names


def _merged_commits(places: Places) -> list[str]:
    """A squash has no MERGE_HEAD. Its draft message lists the branch's commits, the tip first."""
    squashed = re.findall(rb"^commit ([0-9a-f]{40,})", _text(places.own / "SQUASH_MSG"), re.MULTILINE)
    return [commit.decode() for commit in _text(places.own / "MERGE_HEAD").split() or squashed[:1]]


async def _differing(folder: Path, *commit: str) -> list[str]:
    options = ("--cached", "--name-only", "--no-renames", "--no-relative", "-z")
    listed = await git(folder, "diff", *options, *commit, "--")
    if listed is None:
        raise _no_repository(folder)
    return [name for name in listed.split("\0") if name.strip()]


async def install(folder: Path, room: str, name: str, home: Path) -> Path:
    """Write the check, and give the file that now calls it. A name holds for this working tree alone."""
    require_lasting("the check")
    places = await _require_places(folder)
    (places.common / SCRIPT).write_text(_script(room, home))
    (places.own / NAME_FILE).write_text(name)
    caller = _caller(places)
    if caller.parent != places.hook.parent:
        _call_from_husky(caller)
    elif _uses_lefthook(places) and (lefthook_file := _lefthook_file_with_call(places)):
        return lefthook_file
    else:
        _call_from(caller)
    return caller


class Fault(NamedTuple):
    problem: str
    fix: str
    entry: str = ""  # what to add to a hook manager's configuration


async def is_installed(folder: Path) -> bool:
    places = await _places(folder)
    return bool(places and (places.common / SCRIPT).exists())


async def fault(folder: Path) -> Fault | None:
    """Why commits here do not reach the installed check, or soon will not."""
    places = await _require_places(folder)
    if not os.access(places.hook, os.X_OK) and _caller(places) != places.hook:
        fix = "Install your hook manager's hooks here, such as with `npm install`."
        return Fault(f"git runs no pre-commit hook here, since {places.hook} is missing.", fix)
    if _uses_lefthook(places):
        if _lefthook_file_with_call(places):
            return None
        problem = "lefthook drops the check of claims whenever it writes its hooks anew."
        fix = "Add the entry that `natsbus claims --install-hook` prints to lefthook's configuration."
        return Fault(problem, fix, LEFTHOOK_ENTRY)
    if os.access(places.hook, os.X_OK) and SCRIPT.encode() in _text(places.hook) + _text(_caller(places)):
        return None
    fix = f"Run `natsbus claims --install-hook` again, or delete {places.common / SCRIPT}."
    return Fault("No pre-commit hook calls the check of claims.", fix)


async def _places(folder: Path) -> Places | None:
    asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "hooks")
    if not (lines := await git(folder, "rev-parse", *asked)):
        return None
    root, own, common, hooks = ((folder / line).resolve() for line in lines.splitlines())
    return Places(root, own, common, hooks / "pre-commit")


async def _require_places(folder: Path) -> Places:
    if not (places := await _places(folder)):
        raise _no_repository(folder)
    return places


def _caller(places: Places) -> Path:
    """The file in which a call lasts. A hook manager overwrites git's hook, but runs one of the user's."""
    if places.hook.parent.name == "_":  # husky's, such as .husky/_
        return places.hook.parent.with_name("pre-commit")
    if b"File generated by pre-commit" in _text(places.hook):
        return places.hook.with_name("pre-commit.legacy")
    return places.hook


def _uses_lefthook(places: Places) -> bool:
    return b"call_lefthook" in _text(places.hook)


def _lefthook_file_with_call(places: Places) -> Path | None:
    files = (file for pattern in _LEFTHOOK_FILES for file in places.root.glob(pattern))
    return next((file for file in files if SCRIPT.encode() in _text(file)), None)


def _text(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _script(room: str, home: Path) -> str:
    check = shlex.join([sys.executable, "-P", "-c", _START, "claims", "--staged", *filter(None, [room])])
    return (
        "# Written by `natsbus claims --install-hook`. Delete this file to stop the check.\n"
        f'[ -n "$NATSBUS_HOME" ] || export NATSBUS_HOME={shlex.quote(str(home))}\n'
        f'name=$(cat "$(git rev-parse --git-dir)/{NAME_FILE}" 2>/dev/null)\n'
        '[ -n "$NATSBUS_AS" ] || [ -z "$name" ] || export NATSBUS_AS="$name"\n'
        '[ ! -d "$GIT_PREFIX" ] || cd "./$GIT_PREFIX"  # a default name is that of the folder of the commit\n'
        f"[ -x {shlex.quote(sys.executable)} ] || {{ echo {shlex.quote(_MOVED)} >&2; exit 0; }}\n"
        f"exec {check}\n"
    )


def _call_from(hook: Path) -> None:
    """A shell script gains one line. Any other hook is renamed, and runs after the check."""
    text = _text(hook)
    runs = hook.exists() and hook.stat().st_mode & 0o100
    if CALL in text and runs:
        return
    if runs and not hook.is_symlink() and (first_line := _SHELL.match(text)):
        hook.write_bytes(first_line[0] + CALL + text[first_line.end() :])
        return
    if hook.exists() or hook.is_symlink():
        earlier = hook.with_name(EARLIER_HOOK)
        if earlier.exists() or earlier.is_symlink():
            raise BusError("conflict", f"Both {hook} and {earlier} exist.", "Remove one, and try again.")
        hook.rename(earlier)
    hook.parent.mkdir(parents=True, exist_ok=True)
    hook.write_bytes(b"#!/bin/sh\n" + CALL + _RUN_EARLIER.encode())
    hook.chmod(0o755)


def _call_from_husky(script: Path) -> None:
    """husky gives its script to `sh`, whatever the first line says, and whether or not it is executable."""
    text = _text(script).removeprefix(codecs.BOM_UTF8)
    if SCRIPT.encode() not in text:
        first_line = text.partition(b"\n")[0] + b"\n" if text.startswith(b"#!") else b""
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_bytes(first_line + CALL + text[len(first_line) :])


def _no_repository(folder: Path) -> BusError:
    return BusError("invalid", f"{folder} is in no git repository.", "Run it in one, with git installed.")
