"""`make install` and `make deb` from a fresh clone, and what they install."""

import os
import re
import shutil
import subprocess

import pytest

from harness.checkout import clone, output_of
from harness.cli import Cli
from harness.terminal import Terminal
from probe import roots
from services.paths import ROOT

# The first test waits for a whole build.
pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def made(site):
    """A prefix, the package, and a root that it is unpacked in. The clone itself is gone."""
    folder = site.new_folder("install")
    source = clone(folder)
    output_of("make", "install", "deb", f"PREFIX={folder}/prefix", cwd=source)
    (package,) = source.glob("build/mayfly_*.deb")
    output_of("dpkg-deb", "--extract", shutil.copy(package, folder), folder / "root")
    shutil.rmtree(source)
    return folder


@pytest.fixture
def prefix(made):
    return made / "prefix"


@pytest.fixture
def package(made):
    return next(made.glob("*.deb"))


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("where", ["prefix", "root/usr"], ids=["install", "deb"])
def test_an_installed_mayfly_serves_and_runs_a_job(made, where, site, make_serve, tmp_path):
    assert files_in(made / where / "bin") == {"mayfly"}
    program = made / where / "bin/mayfly"
    serve = make_serve(start=False, worker_runtimes="namespace,gvisor")
    serve.command[0] = program
    serve.start()
    cli = Cli(program, tmp_path, site.sanitizers).at(serve.url, serve.api_key)
    for runtime in ("namespace", "gvisor"):
        outcome = cli("run", "--runtime", runtime, "--", "python3", "-c", "print(6 * 7)")
        assert outcome.expect(0).out == "42\n"


def test_an_installed_mayfly_makes_a_guest(prefix, tmp_path):
    roots.fetch()
    output_of(prefix / "libexec/mayfly/make-guest", "guest", roots.KERNEL, cwd=tmp_path)
    assert files_in(tmp_path / "guest") == {"kernel", "initramfs"}


def test_settings_outlive_installing_again_and_uninstalling(tmp_path):
    places = [f"DESTDIR={tmp_path}", "PREFIX=/usr/local"]
    output_of("env", *places, ROOT / "scripts/install")
    settings = tmp_path / "etc/mayfly/mayfly.yaml"
    assert settings.stat().st_mode & 0o777 == 0o600
    assert "usr/local/share/mayfly/templates/code-interpreter/Dockerfile" in files_in(tmp_path)
    settings.write_text("retention: 1d\n")
    output_of("env", *places, ROOT / "scripts/install")
    output_of("make", "uninstall", *places, cwd=ROOT)
    assert files_in(tmp_path) == {"etc/mayfly/mayfly.yaml"}
    assert settings.read_text() == "retention: 1d\n"


def test_lintian_finds_no_error(package):
    output_of("lintian", "--allow-root", "--fail-on=error", package)


def test_the_package_has_the_programs_version_and_brings_no_server(package, prefix):
    version = output_of("dpkg-deb", "--field", package, "Version")
    assert output_of(prefix / "bin/mayfly", "--version") == f"mayfly {version}"
    needs = output_of("dpkg-deb", "--field", package, "Depends", "Recommends")
    assert "redis-tools" in needs
    assert "redis-server" not in needs


@pytest.mark.parametrize("role", ["serve", "dispatcher", "worker"])
def test_systemd_has_nothing_to_say_of_a_unit(prefix, role):
    unit = prefix / f"lib/systemd/system/mayfly-{role}.service"
    assert f"{prefix}/etc/mayfly/mayfly.yaml" in unit.read_text()
    verify = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
    assert output_of("env", f"MANPATH={prefix}/share/man", *verify) == ""


def test_the_manual_page_has_every_line_of_help(prefix):
    man = ["env", "MANWIDTH=500", "LC_ALL=C.UTF-8", "man", "--warnings", "--local-file"]
    shown = output_of(*man, prefix / "share/man/man1/mayfly.1")
    assert "warning:" not in shown
    page = " ".join(shown.replace("‘", "`").replace("’", "'").split())
    seen = []

    def check(*words):
        usage, summary, rows = output_of(prefix / "bin/mayfly", *words, "--help").split("\n\n", 2)
        lines = [line for line in rows.splitlines() if line.startswith("  ")]
        options = [line for line in lines if re.match(" +-", line) and "--help" not in line]
        section = " ".join([usage.removeprefix("Usage:"), summary, *options])
        assert not words or " ".join(section.split()) in page
        seen.append(words)
        for line in lines:
            if not re.match(" +-", line):
                check(*words, line.split()[0])

    check()
    assert ("sandbox", "exec") in seen


SHELLS = {
    "bash": (
        ["bash", "--noprofile", "--rcfile", "rc"],
        "source /usr/share/bash-completion/bash_completion",
    ),
    "zsh": (
        ["zsh", "--no-globalrcs"],
        "fpath+=$XDG_DATA_DIRS/zsh/site-functions; autoload compinit; compinit -u -D",
    ),
    "fish": (["fish", "--init-command", "source rc"], "set fish_autosuggestion_enabled 0"),
}
# What is typed, with a Tab for each ^, and what that runs.
COMPLETIONS = {
    "sandb^exe^--workd^": "sandbox exec --workdir",
    "help sched^": "help schedule",
    "schema pipel^": "schema pipeline",
    "run -t base --memo^1GiB --input not^": "run -t base --memory 1GiB --input notes.txt",
    "run -- ls --memo^": "run -- ls --memo",
    "submit not^": "submit notes.txt",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_verbs_options_and_files(prefix, shell, tmp_path):
    command, setup = SHELLS[shell]
    for name in ("rc", ".zshrc"):
        (tmp_path / name).write_text(setup)
    (tmp_path / "notes.txt").touch()
    # It prints its arguments, unless a completion is asking.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mayfly").write_text(
        f'#!/bin/sh\n[ "$1" = complete ] && exec {prefix}/bin/mayfly "$@"\necho "<$*>"\n'
    )
    (tmp_path / "bin/mayfly").chmod(0o755)
    # Or fish would start to read every manual page of the machine, in the background.
    (tmp_path / ".local/share/fish/generated_completions").mkdir(parents=True)
    env = {
        "HOME": str(tmp_path),
        "PATH": f"{tmp_path}/bin:{os.defpath}",
        "TERM": "dumb",
        "XDG_DATA_DIRS": f"{prefix}/share",
    }
    with Terminal() as terminal:
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal.fd)
        with subprocess.Popen(
            ["setsid", "--ctty", *command], cwd=tmp_path, env=env, **streams
        ) as child:
            try:
                for typed, ran in COMPLETIONS.items():
                    terminal.type(f"mayfly {typed}\n".replace("^", "\t").encode())
                    terminal.wait_for(f"<{ran}>".encode())
            finally:
                child.kill()
