"""Report the skips that CI does not expect: check_skips.py REPORT...

Each REPORT is the JUnit XML of one run of pytest. A run may skip a test only for one of the reasons below,
and another run must then have passed it. With CI=true, any other skip makes this fail.
"""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

# The reasons for which a run, named as its report is, leaves a test to another run.
LEFT_TO_ANOTHER_RUN = {
    "quick": r"needs the `\w+` extra|only under `make test-hosts`",
    "quick-newest": r"needs the `\w+` extra|only under `make test-hosts`|only nats-server 2\.10",
    "newest": r"only nats-server 2\.10",
}
# Debian has no package of this program, so CI cannot run the test that needs it.
NEVER_RUN = r"the nats CLI is not on PATH"


def unexpected_skips(reports: list[Path]) -> list[str]:
    passed, skipped = [], []
    for report in reports:
        if not report.stat().st_size:  # the hosts' sandbox could not be made, so pytest never started
            continue
        for case in ElementTree.parse(report).iter("testcase"):
            test = f"{case.get('classname')}.{case.get('name')}".lstrip(".")
            if (skip := case.find("skipped")) is None:
                passed.append(test)
            else:
                skipped.append((report.stem, test, skip.text or skip.get("message", "")))
    faults = []
    for run, test, reason in skipped:
        if re.search(NEVER_RUN, reason):
            continue
        if not (run in LEFT_TO_ANOTHER_RUN and re.search(LEFT_TO_ANOTHER_RUN[run], reason)):
            faults.append(f"The run '{run}' skipped {test}: {reason}")
        # A module that skips as it is imported is reported under its own name, without its tests.
        elif not any(other == test or other.startswith(f"{test}.") for other in passed):
            faults.append(f"No run passed {test}: {reason}")
    return faults


if __name__ == "__main__":
    if faults := unexpected_skips([Path(name) for name in sys.argv[1:]]):
        print(*faults, "Install what these need in .ci/run, or expect them in .ci/check_skips.py.", sep="\n")
        sys.exit(os.environ.get("CI") == "true")
    print("Each test that was skipped is one that CI expects.")
