"""The pre-commit hook that checks staged files against other members' claims."""

import re
import shlex
import sys
from pathlib import Path

from natsbus.client.repository import git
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


async def staged_files(folder: Path) -> list[str]:
    """From the repository's root. A renamed file is there under both of its names."""
    listed = await git(folder, "diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z")
    if listed is None:
        raise _no_repository(folder)
    return [name for name in listed.split("\0") if name.strip()]


async def install(folder: Path, room: str, name: str, home: Path) -> Path:
    """Write the check, and have the pre-commit hook call it. A name holds for this working tree alone."""
    places = await git(folder, "rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks/pre-commit")
    if places is None:
        raise _no_repository(folder)
    own, common, hook = (folder / place for place in places.splitlines())
    (common / SCRIPT).write_text(_script(room, home))
    (own / NAME_FILE).write_text(name)
    _call_from(hook)
    return hook.parent.resolve() / hook.name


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
    text = hook.read_bytes() if hook.exists() else b""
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


def _no_repository(folder: Path) -> BusError:
    return BusError("invalid", f"{folder} is in no git repository.", "Run it in one, with git installed.")
