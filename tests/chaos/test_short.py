"""The short form of the chaos run, on the programs under test."""

import subprocess

from services.paths import ROOT


def test_every_promise_holds_under_every_fault():
    command = [ROOT / "scripts" / "chaos", "--short", "--seed", "1"]
    assert subprocess.run(command, check=False).returncode == 0
