"""The commands of the README, the examples and the guides, run as they stand in those files.

A block is known here by a piece of its text. One that is in neither table must just succeed.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness.clients import run
from harness.manual import blocks
from services.fleet import client_env
from services.paths import ROOT

PAGES = ["README.md", "examples/README.md"]
PAGES += [f"docs/from-{other}.md" for other in ("celery", "bullmq", "cron")]
INTERPRETERS = {
    "sh": ["bash", "-euo", "pipefail", "-c"],
    "python": ["python3", "-Bc"],
    "js": ["node", "--input-type=module", "--eval"],
}
BLOCKS = [block for page in PAGES for block in blocks(page, *INTERPRETERS)]

NOT_RUN = {
    "make install": "installs system packages; test_install.py installs below a prefix",
    "make fleet": "starts the services that these tests are given",
    "template build media": "reaches Debian's mirror",
    "examples/campaign.yaml": "needs that template; test_programs.py runs its steps",
}

# A pattern for what the block prints, followed by the files that it leaves below build/.
SHOWS = {
    "wc -w README.md": r"\A42\n\d+ README.md\n\Z",
    "order-4711": r'"state": ?"succeeded".*"path": ?"name.txt", ?"size": ?8\b',
    '"print(6 * 7)"]': r"\A42\n\n\Z",
    "name: clock": r"succeeded +\S+, by hand",
    "from e2b import": r"\A42\n\n\Z",
    "/metrics": r"\A\w+\n.*# TYPE mayfly_jobs_finished_total",
    "-o build/words": r"words.csv:\nword,count\nriver,4\nmayfly,3\n",
    "examples/job.yaml": r"""(?=.*greetings.txt)(?=.*"greeted": ?3)""",
    "examples/batch.jsonl": r"(succeeded.*){3}",
    "examples/nightly-report.yaml": r"2027-03-13.txt.*12650.*succeeded +\S+, by hand",
    "examples/sandbox.yaml": r"word,count\nriver,4\n",
    "kafka_client.py": r'"stdout": "HELLO FROM KAFKA\\n"',
    "TASK =": r"\AHELLO\n\Z",
    'stdin: "hello"': r"\AHELLO\n\Z",
    "my.crontab": r"NEXT.*cron-date.*Europe/Berlin",
}


@pytest.fixture(scope="module")
def own(make_module_fleet):
    """The examples name their own ids and schedules."""
    return make_module_fleet()


@pytest.fixture
def folder(own, tmp_path):
    """As much of a checkout, after `make fleet`, as the blocks use."""
    shutil.copy(ROOT / "README.md", tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "build/fleet").mkdir(parents=True)
    for name, variables in {
        "client": client_env(own.url, own.api_key),
        "services": own.env,
    }.items():
        lines = [f"{variable}={value}\n" for variable, value in variables.items()]
        (tmp_path / f"build/fleet/{name}.env").write_text("".join(lines))
    return tmp_path


@pytest.fixture
def env(own, site):
    return {
        **site.sanitizers.env,
        **client_env(own.url, own.api_key),
        "E2B_DOMAIN": "localhost",
        "MAYFLY_KAFKA_PREFIX": own.kafka_prefix,
        "PATH": f"{site.bin_dir}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "clients/python"),
    }


def test_each_piece_of_text_names_one_block():
    for piece in [*NOT_RUN, *SHOWS]:
        assert sum(piece in block.code for block in BLOCKS) == 1, piece


@pytest.mark.parametrize(
    "block", [each for each in BLOCKS if not any(piece in each.code for piece in NOT_RUN)], ids=str
)
def test_a_block_does_what_its_page_says(block, folder, env, request):
    code = block.code.replace("/var/lib/mayfly/client.env", "build/fleet/client.env")
    cwd = request.getfixturevalue("npm_project") if block.language == "js" else folder
    shown = run(*INTERPRETERS[block.language], code, cwd=cwd, env=env)
    for file in sorted(folder.glob("build/*/*")):
        if file.parent.name != "fleet":
            shown += f"{file.name}:\n{file.read_text()}"
    for piece, pattern in SHOWS.items():
        if piece in block.code:
            assert re.search(pattern, shown, re.DOTALL), shown
