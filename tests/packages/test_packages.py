"""The slow proofs of `make test-packages`: the package, built and run on each Debian release."""

import json
import secrets
import shlex

import pytest

from harness.deployments import Site
from harness.waiting import wait_until
from packages.debian import Builder, SystemdGuest
from probe import roots
from services.backends import Services
from services.paths import BASE_TAR, RELEASE_BIN
from services.scratch import scratch_folder

pytestmark = pytest.mark.timeout(3600)

# The guest has little memory, and no way to Debian for the base template.
WORKER = {"base_tar": "/srv/probe.tar.zst", "memory": "4GiB", "disk": "12GiB", "warm": 1}
CLIENT_ENV = "/var/lib/mayfly/client.env"


@pytest.fixture(scope="module")
def site():
    with scratch_folder("packages") as folder:
        yield Site(folder, RELEASE_BIN, BASE_TAR, Services.from_env("MAYFLY_TEST_"))


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def builder(request):
    return Builder(request.param)


@pytest.fixture(scope="module")
def package(builder):
    builder.sh("make deb")
    return next(builder.source.glob("build/mayfly_*.deb"))


@pytest.fixture(scope="module")
def booted(site, builder, package):
    roots.fetch()
    guest = SystemdGuest(site.new_folder("guest"), builder.release, package, site.services)
    try:
        guest.start()
        guest.sh("busybox insmod /srv/tun.ko")
        yield guest
    finally:
        guest.kill()


@pytest.fixture
def guest(booted):
    configure(booted)
    yield booted
    booted.sh("systemctl stop 'mayfly-*'; rm -rf /var/lib/mayfly")


def configure(guest, worker=None, **settings):
    text = json.dumps({"worker": WORKER | (worker or {}), **settings})
    guest.sh(f"echo {shlex.quote(text)} >/etc/mayfly/mayfly.yaml")


def as_alice(script):
    return f"cd /home/alice; runuser -u alice -- sh -ec {shlex.quote(script)}"


def start_job(guest, command):
    job = secrets.token_hex(8)
    document = json.dumps({"id": job, "command": f"echo started; {command}"})
    guest.sh(f"echo {shlex.quote(document)} | mayfly submit -")
    wait_until(lambda: "started" in guest.sh(f"mayfly logs {job}"), "the job's start", 300)
    return job


def result_of(guest, job):
    return json.loads(guest.sh(f"mayfly wait --json {job}"))


def stop_cleanly(guest, unit):
    guest.sh(f"systemctl stop {unit}")
    assert guest.sh(f"systemctl show --value --property=Result {unit}") == "success"
    assert guest.sh(f"find /sys/fs/cgroup -name '{unit}*'") == ""


def test_lintian_finds_no_error_or_warning(builder, package):
    builder.sh(f"lintian --allow-root --fail-on=error,warning build/{package.name}")


@pytest.mark.parametrize("builder", ["trixie"], indirect=True)
def test_the_unit_tests_pass(builder, site):
    services = " ".join(f"{k}={v}" for k, v in site.services.env("MAYFLY_TEST_").items())
    builder.sh(f"""
        scripts/install-packages build run
        make --keep-going -j$(nproc) -f build.mk OUT=build/asan SANITIZE=1 programs unit-tests
        export {services} MAYFLY_TEST_BIN=$PWD/build/asan/bin MAYFLY_TEST_BASE_TAR=/src/base.tar.zst
        for test in build/asan/unit/*; do
            $test >log 2>&1 || {{ cat log; failed="$failed $test"; }}
        done
        echo "failed: $failed"; [ -z "$failed" ]
    """)


def test_installing_starts_nothing(guest):
    guest.sh("dpkg --purge mayfly; dpkg --install /srv/mayfly.deb")
    assert guest.sh("systemctl list-units --no-legend 'mayfly*' 'redis*'") == ""
    assert guest.sh("systemctl list-unit-files --state=enabled --no-legend 'mayfly*' || :") == ""
    assert guest.sh("ss --no-header --listening --tcp --udp") == ""
    assert "sudo mayfly serve" in guest.run(as_alice("mayfly run -- true"))[1]


def test_a_users_first_run_says_what_to_do_and_then_works(guest):
    guest.sh("systemctl start mayfly-serve")
    status, said = guest.run(as_alice("mayfly run -- true"))
    assert status == 125
    remedy = said.split("`")[1]
    assert guest.sh(as_alice(f"{remedy}; mayfly run -- echo hello")) == "hello"
    guest.sh("systemctl restart mayfly-serve")
    assert guest.sh(as_alice("mayfly run -- echo again")) == "again"
    main = "/proc/$(systemctl show --value --property=MainPID mayfly-serve)"
    assert guest.sh(f"grep ^Uid: {main}/status | cut -f 2 | xargs id -nu") == "mayfly"


def test_the_unit_lets_sandboxes_do_all_that_they_do(guest):
    guest.sh("systemctl start mayfly-serve")
    assert guest.run("mayfly run --memory 16MiB -- tail /dev/zero")[0] == 137
    assert "inet " in guest.sh("mayfly run --network internet -- ip address show scope global")
    guest.sh("""
        cd $(mktemp -d); printf 'FROM base\\nUSER root\\nRUN touch /f && chmod 4755 /f' >Dockerfile
        mayfly template build made . --disk 64MiB
    """)
    box = guest.sh("mayfly sandbox create --template made")
    guest.sh(f"mayfly sandbox exec {box} -- sh -c 'stat -c %a /f >/tmp/mode'")
    guest.sh(f"systemctl restart mayfly-serve; mayfly sandbox resume {box}")
    assert guest.sh(f"mayfly sandbox exec {box} -- cat /tmp/mode") == "4755"


def test_a_stop_waits_for_the_drain_beyond_the_units_timeout(guest):
    configure(guest, {"drain": "unlimited"})
    guest.sh("""
        mkdir /run/systemd/system/mayfly-serve.service.d; cd /run/systemd/system/mayfly-serve*.d
        printf '[Service]\\nTimeoutStopSec=10' >short.conf
        systemctl daemon-reload; systemctl start mayfly-serve
    """)
    job = start_job(guest, "sleep 40")
    stop_cleanly(guest, "mayfly-serve")
    guest.sh("systemctl revert mayfly-serve; systemctl start mayfly-serve")
    assert result_of(guest, job)["attempt"] == 1


def test_a_killed_server_comes_back(guest):
    configure(guest, {"lease": "10s"})
    guest.sh("systemctl start mayfly-serve")
    job = start_job(guest, "[ $MAYFLY_ATTEMPT -gt 1 ] || sleep 600")
    guest.sh("systemctl kill --kill-whom=main --signal=KILL mayfly-serve")
    show = "systemctl show --value --property=NRestarts,ActiveState mayfly-serve"
    wait_until(lambda: set(guest.sh(show).split()) == {"1", "active"}, "a restart", 300)
    assert result_of(guest, job)["attempt"] > 1


def test_upgrading_and_removing_keep_the_data(guest):
    guest.sh("systemctl enable --now mayfly-serve")
    job = start_job(guest, "echo kept")
    invocation = "systemctl show --value --property=InvocationID mayfly-serve"
    before = guest.sh(invocation)
    guest.sh("dpkg --install /srv/mayfly.deb")
    assert guest.sh(invocation) not in ("", before)
    assert "kept" in result_of(guest, job)["stdout"]
    guest.sh("dpkg --remove mayfly; grep base_tar /etc/mayfly/mayfly.yaml")
    assert guest.sh("find /sys/fs/cgroup -name 'mayfly-*'") == ""
    guest.sh("dpkg --purge mayfly; dpkg --install /srv/mayfly.deb")
    configure(guest)
    guest.sh("systemctl start mayfly-serve")
    assert "kept" in result_of(guest, job)["stdout"]


def test_sudo_mayfly_serve_gets_a_scope_and_stops_on_ctrl_c(guest):
    serve = "sudo mayfly serve --config /etc/mayfly/mayfly.yaml"
    # `script` is the terminal, and a named pipe its keyboard.
    terminal = f"script --flush --return --command '{serve}; exit' log <>keys; echo $? >status"
    guest.sh(as_alice(f"mkfifo keys; touch log status; (set +e; {terminal}) >/dev/null 2>&1 &"))
    wait_until(lambda: "serving at" in guest.sh("cat /home/alice/log"), "the server", 300)
    assert guest.sh(as_alice("mayfly run -- echo hello")) == "hello"
    assert ".scope/mayfly-worker" in guest.sh("find /sys/fs/cgroup -name mayfly-worker")
    guest.sh(r"printf '\003' >/home/alice/keys")
    wait_until(lambda: guest.sh("cat /home/alice/status"), "its end", 300)
    assert "stopping" in guest.sh("cat /home/alice/log")
    assert guest.sh("find /sys/fs/cgroup -name 'mayfly-*'") == ""


def test_a_fleets_units_run_a_job_and_hand_it_on_at_a_stop(guest, site):
    env = site.fleet(workers=0).env
    configure(
        guest,
        {"drain": "1s"},
        api_key=env["MAYFLY_API_KEY"],
        secrets_key=env["MAYFLY_SECRETS_KEY"],
        kafka={name: env[f"MAYFLY_KAFKA_{name.upper()}"] for name in ("brokers", "prefix")},
        redis={"url": env["MAYFLY_REDIS_URL"]},
        s3={
            name: env[f"MAYFLY_S3_{name.upper()}"]
            for name in ("endpoint", "bucket", "access_key", "secret_key")
        },
    )
    guest.reach_services()
    guest.sh(f"""
        systemctl start mayfly-dispatcher mayfly-worker
        echo MAYFLY_URL=http://127.0.0.1:7700 >{CLIENT_ENV}
        echo MAYFLY_API_KEY={env["MAYFLY_API_KEY"]} >>{CLIENT_ENV}
    """)
    assert guest.sh("cd /tmp; mayfly run -- sh -c 'echo hi >out/f' 2>log; cat out/f") == "hi"
    job = start_job(guest, "[ $MAYFLY_ATTEMPT -gt 1 ] || sleep 600")
    stop_cleanly(guest, "mayfly-worker")
    assert json.loads(guest.sh(f"mayfly status --json {job}"))["state"] == "queued"
    guest.sh("systemctl start mayfly-worker")
    assert result_of(guest, job)["attempt"] == 2
    stop_cleanly(guest, "mayfly-dispatcher")
