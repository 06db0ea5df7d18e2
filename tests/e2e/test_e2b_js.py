"""E2B's npm package, unmodified. The cases are in tests/e2b_js."""

import re
import subprocess

import pytest

from services.node import fetch_node
from services.paths import ROOT

CASES = ROOT / "tests/e2b_js/sdk.test.mjs"


@pytest.mark.parametrize("name", re.findall(r'^test\("(.+?)"', CASES.read_text(), re.MULTILINE))
def test_the_npm_package(e2b_env, name):
    command = [fetch_node(), "--test-reporter=tap", f"--test-name-pattern=^{name}$", CASES]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 1\n" in done.stdout
