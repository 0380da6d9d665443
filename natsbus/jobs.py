"""Telling apart the jobs that share a token, without writing anything."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from natsbus.system import computer_id

# What CI services set to the same value in all the steps of a job, and to another in each other job.
JOB_VARIABLES = (
    "GITHUB_RUN_ID",
    "GITHUB_RUN_ATTEMPT",
    "GITHUB_JOB",
    "RUNNER_NAME",
    "CI_JOB_ID",
    "BUILDKITE_JOB_ID",
    "CIRCLE_WORKFLOW_JOB_ID",
    "CIRCLE_NODE_INDEX",
    "BUILD_TAG",
    "SYSTEM_JOBID",
)


def job_id(home: Path, given: str = "") -> str:
    """The same for every command of a job. `given` is the `job` setting."""
    from natsbus.protocol.names import digest

    if given := given or os.environ.get("NATSBUS_JOB", ""):
        return digest(given, length=12)
    variables = (os.environ.get(name, "") for name in JOB_VARIABLES)
    return digest(*computer_id(), home, *variables, length=12)


def job_machine(machine: str, job: str) -> str:
    """The machine that a job counts as, such as `ci/3f2a9c01`. Any `@site` stays at its end."""
    from natsbus.protocol.names import FullName, digest

    name, site = FullName.parse(machine)
    return str(FullName(f"{name}/{digest(job, length=8)}", site)) if job else machine


def is_job(machine: str) -> bool:
    return "/" in machine


def without_job(machine: str) -> str:
    """The token that a job's machine belongs to. Any other machine is itself."""
    return re.sub(r"/\w+", "", machine)


def share_a_token(machine: str, other: str) -> bool:
    """Whether two machines are the same, or are jobs of one token."""
    return without_job(machine) == without_job(other)


def connection_name(machine: str) -> str:
    """What a machine calls its connections. The hub looks there for the jobs that still run."""
    return f"natsbus {machine}"


def writable_home(home: Path) -> Path:
    """The home, or if that is read-only, a private temporary folder for this job."""
    if os.access(next(folder for folder in (home, *home.parents) if os.path.exists(folder)), os.W_OK):  # noqa: PTH110
        return home
    substitute = Path(os.environ.get("TMPDIR") or "/tmp", f"natsbus-{os.getuid()}-{job_id(home)}")
    with suppress(OSError):
        substitute.mkdir(mode=0o700, exist_ok=True)
        found = substitute.lstat()
        if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), stat.S_IFDIR | 0o700):
            return substitute
    return home
