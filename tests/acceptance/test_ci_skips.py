"""CI's check of skips, on the reports of a real pytest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[2] / ".ci" / "check_skips.py"
SKIP = "if os.environ['REASON']: pytest.skip(os.environ['REASON'], allow_module_level=True)"
SOURCES = {"test": f"def test_it():\n    {SKIP}", "module": f"{SKIP}\ndef test_it(): pass"}


@pytest.mark.parametrize("skipping", SOURCES)
def test_a_skip_must_be_expected_and_its_test_must_pass_in_another_run(tmp_path, skipping):
    (tmp_path / "test_sample.py").write_text(f"import os, pytest\n{SOURCES[skipping]}\n")

    def python(*arguments, **env):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)

    def report(run, reason=""):
        python("-m", "pytest", "--disable-plugin-autoload", f"--junitxml={run}.xml", REASON=reason)
        return f"{run}.xml"

    def check(*reports, ci="true"):
        ran = python(CHECK, *reports, CI=ci)
        return ran.returncode, ran.stdout

    quick, newest = report("quick", "needs the `browser` extra"), report("newest")
    assert check(quick, newest) == (0, "Each test that was skipped is one that CI expects.\n")
    status, said = check(quick)
    assert status == 1 and "No run passed test_sample" in said

    oldest = report("oldest", "needs the `browser` extra")
    status, said = check(newest, oldest)
    assert status == 1 and "The run 'oldest' skipped test_sample" in said
    assert check(newest, oldest, ci="") == (0, said)
