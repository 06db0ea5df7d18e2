"""A job's network. The worker is on an island: see tests/island/."""

import contextlib
import hashlib
import os
import signal
import subprocess
import textwrap
import types
import urllib.parse
from pathlib import Path

import pytest

from harness.switchboard import Switchboard
from harness.waiting import wait_until
from island import land, servers, visitor
from island.land import OTHER_V4, OTHER_V6, PRIVATE_V4, PRIVATE_V6, PUBLIC_V4, PUBLIC_V6
from island.servers import CLOSED_PORT, OTHER_PORT, PORT
from services.ports import HOST

REFUSED = "ECONNREFUSED"
MANY = [f"192.0.2.{number}" for number in range(1, 200)]
ZONE = {
    "www.example.com": [PUBLIC_V4, PUBLIC_V6],
    "six.example.com": [PUBLIC_V6],
    "alias.example.com": "edge.example.net",
    "edge.example.net": [OTHER_V4],
    "many.example.com": [*MANY, PUBLIC_V4],
    "inside.example.com": [PRIVATE_V4],
    "example.com": [OTHER_V4],
    "example.org": [OTHER_V4, OTHER_V6],
}


def _bring_services(stack, ground, worker):
    """To the worker, the fleet's services are at a public address."""
    ports = []
    for setting in ("MAYFLY_KAFKA_BROKERS", "MAYFLY_REDIS_URL", "MAYFLY_S3_ENDPOINT"):
        address = worker.env[setting]
        ports.append(urllib.parse.urlsplit("//" + address.split("//")[-1]).port)
        worker.env[setting] = address.replace(HOST, land.SERVICES)
    places = [(ground.world, land.SERVICES, port) for port in ports]
    # Kafka tells its clients to go on at its own address.
    for namespace, address, port in [*places, (ground.host, "0.0.0.0", ports[0])]:
        with namespace.entered():
            listener = servers.listen(stack, address, port)
        stack.enter_context(Switchboard(port, listener))
    return ports


def _bring_dispatcher(stack, ground, worker):
    """The worker's port for live sandboxes is at the same address off the island."""
    listener = servers.listen(stack, HOST, 0)
    port = listener.getsockname()[1]
    worker.env |= {"MAYFLY_WORKER_LIVE_HOST": HOST, "MAYFLY_WORKER_LIVE_PORT": str(port)}
    with ground.host.entered():
        stack.enter_context(Switchboard(port, listener))


@contextlib.contextmanager
def settled_island(site, **settings):
    with contextlib.ExitStack() as stack:
        ground = land.Land(site.new_folder("island"), stack)
        with ground.world.entered():
            public = (PUBLIC_V4, PUBLIC_V6, OTHER_V4, OTHER_V6)
            station = servers.Station(stack, *public, PRIVATE_V4, PRIVATE_V6, land.LINK_LOCAL)
            names = servers.NameServer(stack, land.NAME_SERVER, ZONE)
        with ground.host.entered():
            home = servers.Station(stack, land.HOST_V4, land.HOST_V6)
        fleet = site.fleet(1, **settings)
        stack.callback(fleet.stop)
        worker = fleet.workers[0]
        worker.command[:0] = ground.entry_command
        ports = _bring_services(stack, ground, worker)
        _bring_dispatcher(stack, ground, worker)
        before = host_network(ground)
        fleet.start()
        yield types.SimpleNamespace(
            ground=ground,
            station=station,
            names=names,
            home=home,
            fleet=fleet,
            api=fleet.api,
            worker=worker,
            service_ports=ports,
            before=before,
        )


@pytest.fixture(scope="module")
def island(site):
    with settled_island(site, worker_cancel_grace="0s") as island:
        yield island


def host_network(ground):
    commands = "ip -o link | cut -d' ' -f2; ip -4 rule; nft list ruleset; cat $0/ipv4/ip_forward"
    with ground.host.entered():
        return subprocess.check_output(["sh", "-ec", commands, "/proc/sys/net"])


def script(code, network="internet", **fields):
    code = "from visitor import *\nimport hashlib, os, time\n" + textwrap.dedent(code)
    inputs = {"visitor.py": {"text": Path(visitor.__file__).read_text()}}
    return {"command": ["python3", "-uc", code], "inputs": inputs, "network": network, **fields}


def run(api, code, network="internet", **fields):
    result = api.run(**script(code, network, **fields))
    assert (result["state"], result["attempt"]) == ("succeeded", 1), result
    return result


def expect(api, outcomes, network="internet", **fields):
    """Tries each (kind, host, port), and returns the job's message."""
    result = run(api, f"for each in {list(outcomes)}: print(attempt(*each))", network, **fields)
    assert dict(zip(outcomes, result["stdout"].splitlines(), strict=True)) == outcomes
    return result["message"]


def both(outcome, *hosts, port=PORT):
    return {(kind, host, port): outcome for host in hosts for kind in ("tcp", "udp")}


def gateways(worker):
    """The processes of that name on the worker's host."""
    found, host = [], os.readlink(f"/proc/{worker.pid}/ns/net")
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cmdline").read_text() == "mayfly-gateway\0":
                found += [process] * (os.readlink(process / "ns/net") == host)
    return found


def gateway_of(worker, sandbox):
    """A live sandbox's is in the cgroup of its commands."""
    sandbox.call("POST", "/commands", {"command": ["sh", "-c", "sleep 600; :", sandbox.id]})
    groups = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            groups[process] = (process / "cgroup").read_text()
            if (process / "cmdline").read_bytes().endswith(f":\0{sandbox.id}\0".encode()):
                wanted = groups[process]
    return next(each for each in gateways(worker) if groups.get(each) == wanted)


def test_there_is_no_network_by_default(island):
    assert expect(island.api, both("ENETUNREACH", PUBLIC_V4), "none") is None
    assert island.api.run("tail -n +3 /proc/net/dev | cut -d: -f1")["stdout"].split() == ["lo"]


def test_internet_reaches_public_hosts_by_name_and_address(island):
    hosts = (PUBLIC_V4, PUBLIC_V6, "www.example.com", "six.example.com", "alias.example.com")
    assert expect(island.api, both("ok", *hosts)) is None


def test_on_a_host_without_ipv6_names_are_reached_by_ipv4(island):
    outcomes = {("tcp", "www.example.com", PORT): "ok", ("udp", PUBLIC_V6, PORT): REFUSED}
    with island.ground.without_ipv6():
        expect(island.api, outcomes | both("ok", PUBLIC_V4))


def test_failures_are_those_that_the_host_would_see(island):
    outcomes = both(REFUSED, PUBLIC_V4, PUBLIC_V6, port=CLOSED_PORT)
    outcomes |= both("no name", "nowhere.example.com")
    outcomes["udp", land.UNROUTED, PORT] = REFUSED
    assert expect(island.api, outcomes) is None
    code = f"""
        assert attempt("tcp", "{land.UNROUTED}", 80) in ("EHOSTUNREACH", "ECONNREFUSED")
        silent = socket.socket()
        silent.settimeout(0.3)
        print(silent.connect_ex(("{land.SILENT}", 80)) == errno.EAGAIN)
        for size in (10, 900000):
            peer, got = dial("{PUBLIC_V4}", 80, f"reset {{size}}"), 0
            time.sleep(0.1)
            try:
                while chunk := peer.recv(9999): got += len(chunk)
            except ConnectionResetError: print(got)
    """
    assert run(island.api, code)["stdout"].splitlines() == ["True", "10", "900000"]


@pytest.mark.parametrize("host", [PUBLIC_V4, PUBLIC_V6])
def test_bytes_arrive_whole_in_both_directions(island, host):
    code = f"""
        data = dial("{host}", 80, "download 24").makefile("rb").read()
        peer = dial("{host}", 80, "upload 0.2")
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        print(peer.makefile().read())
        udp = socket.socket(peer.family, socket.SOCK_DGRAM)
        udp.settimeout(10)
        for size in (0, 1, 1473, 65000):
            udp.sendto(data[:size], ("{host}", 80))
            assert udp.recv(65535) == data[:size]
    """
    result = run(island.api, code, limits={"memory": "128MiB"})
    assert result["stdout"].strip() == hashlib.sha256(servers.BLOCK * 24).hexdigest()


def test_what_a_job_sent_just_before_its_end_still_arrives(island):
    code = f"""
        peer = dial("{PUBLIC_V4}", 80, "upload 0.5")
        peer.setblocking(False)
        sent = 0
        for _ in range(20):
            time.sleep(0.005)
            try:
                while True: sent += peer.send(bytes(65536))
            except BlockingIOError: pass
        print(sent)
    """
    sent = int(run(island.api, code)["stdout"])
    digest = hashlib.sha256(bytes(sent)).hexdigest()
    wait_until(lambda: digest in island.station.uploads, f"all {sent} bytes", 10)


@pytest.mark.parametrize("user", ["user", "root"])
def test_private_ranges_and_the_host_are_refused(island, user):
    visits = island.station.visits
    private = (PRIVATE_V4, PRIVATE_V6, land.LINK_LOCAL, land.CARRIER, f"::ffff:{PRIVATE_V4}")
    hosts = (*private, f"64:ff9b::{PRIVATE_V4}", land.HOST_V4, land.HOST_V6)
    message = expect(island.api, both(REFUSED, *hosts), user=user)
    assert message.startswith(f"{PRIVATE_V4}:80 is a private address")
    assert "`allow_private`" in message
    assert message.endswith("and more")
    assert (island.station.visits, island.home.visits) == (visits, 0)


def test_an_address_is_refused_from_the_moment_that_it_leads_to_the_host(island):
    assert expect(island.api, both("ok", OTHER_V4)) is None
    island.ground.host.ip(f"route add local {OTHER_V4} dev lo")
    try:
        assert "allow_private" in expect(island.api, both(REFUSED, OTHER_V4))
    finally:
        island.ground.host.ip(f"route del local {OTHER_V4} dev lo")


def test_a_running_job_loses_a_connection_that_a_new_policy_bars(island):
    code = f"""
        kept, barred = (dial(host, 80, "echo") for host in ("{PUBLIC_V4}", "{land.FLOATING}"))
        print("connected")
        try: barred.recv(9)
        except ConnectionResetError: kept.send(b"kept"); print(kept.recv(9).decode())
    """
    job = island.api.submit(**script(code))
    island.api.wait_log(job, "connected")
    island.ground.host.ip(f"address add {land.FLOATING} dev lo")
    result = island.api.wait(job)
    assert result["stdout"].split() == ["connected", "kept"]
    assert result["message"].startswith(f"{land.FLOATING}:80 is the fleet's own address")


def test_the_fleets_services_are_refused_at_a_public_address(island):
    outcomes = {("tcp", land.SERVICES, port): REFUSED for port in island.service_ports}
    message = expect(island.api, outcomes | {("tcp", land.SERVICES, PORT): "ok"})
    assert all(f"{land.SERVICES}:{port} " in message for port in island.service_ports)


def test_allow_private_opens_what_it_names_to_its_own_project(island):
    named = ["inside.example.com:81", "fd00:1::/64", land.HOST_V4]
    api = island.api.apply_project("trusted", allow_private=named)
    outcomes = both("ok", PRIVATE_V6, land.HOST_V4) | both(REFUSED, PRIVATE_V4, land.HOST_V6)
    outcomes["tcp", "inside.example.com", OTHER_PORT] = "ok"
    outcomes["tcp", "inside.example.com", PORT] = REFUSED
    outcomes["tcp", land.HOST_V4, island.service_ports[0]] = REFUSED
    expect(api, outcomes)
    expect(island.api, dict.fromkeys(outcomes, REFUSED))
    assert "network.allow" in expect(api, both(REFUSED, PRIVATE_V6), {"allow": [PUBLIC_V4]})
    island.home.visits = 0


def test_no_setting_lets_a_job_reach_another(island):
    api = island.api.apply_project("wide", allow_private=["0.0.0.0/0", "::/0"])
    code = f"""
        server = socket.create_server(("::", 8000), family=socket.AF_INET6, dualstack_ipv6=True)
        print(dial("{PUBLIC_V4}").getsockname()[0], dial("{PUBLIC_V6}").getsockname()[0])
        server.accept()
    """
    neighbour = api.submit(**script(code))
    api.wait_log(neighbour, "\n")
    addresses = [*api.logs(neighbour).decode().split(), land.HOST_V4]
    expect(api, both(REFUSED, *addresses, port=8000))
    assert api.job(neighbour)["state"] == "running"
    api.cancel(neighbour)


def test_a_list_allows_its_names_wildcards_ports_and_ranges(island):
    network = {"allow": ["*.example.com:80", "2001:db8:1::11/128"]}
    outcomes = both(REFUSED, PUBLIC_V4)  # No listed name has led there yet.
    outcomes |= both("ok", "www.example.com", "six.example.com", "ALIAS.example.com.", OTHER_V6)
    outcomes["tcp", OTHER_V6, OTHER_PORT] = "ok"
    outcomes |= both(REFUSED, "www.example.com", port=OTHER_PORT)
    outcomes |= both("no name", "example.com", "example.org", "edge.example.net")
    message = expect(island.api, outcomes, network)
    assert message.startswith(f"{PUBLIC_V4}:80 is not in the job's `network.allow`; ")
    assert "www.example.com:81 is not in the job's `network.allow`" in message


def test_a_listed_name_of_a_private_address_stays_refused(island):
    network = {"allow": ["inside.example.com", "10.0.0.0/8"]}
    message = expect(island.api, both(REFUSED, "inside.example.com"), network)
    assert message.startswith("inside.example.com:80 is a private address")
    assert "`allow_private`" in message


def test_a_large_answer_comes_over_tcp_and_opens_its_addresses(island):
    code = f"""
        print(len({{found[4] for found in socket.getaddrinfo("many.example.com", 80)}}))
        print(attempt("tcp", "{PUBLIC_V4}", 80))
    """
    result = run(island.api, code, {"allow": ["many.example.com"]})
    assert result["stdout"].split() == [str(len(MANY) + 1), "ok"]


def test_a_silent_name_server_is_passed_over_and_dead_ones_are_named(island):
    settings = island.ground.resolv_conf
    usual = settings.read_bytes()
    try:
        settings.write_text(f"nameserver {land.SILENT}\nnameserver {land.NAME_SERVER}\n")
        assert expect(island.api, both("ok", "www.example.com")) is None
        settings.write_text(f"nameserver {land.DEAD_NAME_SERVER}\n")
        result = island.api.run("getent hosts www.example.com", network="internet")
        assert "/etc/resolv.conf did not answer" in result["message"]
    finally:
        settings.write_bytes(usual)


def test_with_a_list_dns_carries_nothing_out(island):
    island.names.queries.clear()
    code = f"""
        server = name_server()
        for asked in (
            query(b"secret", b"example", b"org"),
            query(b"www.example", b"com"),
            query(b"www", b"example", b"com\\0secret"),
            query(b"WwW", b"eXamPle", b"com") + b"secret",
        ):
            server.send(asked)
            answer = server.recv(999)
            print(answer[3] & 15, answer[:2] == asked[:2] and answer[12:20] == asked[12:20])
        print(attempt("udp", "{land.NAME_SERVER}", 53), attempt("tcp", "{OTHER_V4}", 53))
    """
    result = run(island.api, code, {"allow": ["www.example.com"]})
    assert result["stdout"].split() == [*["3", "True"] * 3, "0", "True", REFUSED, REFUSED]
    assert result["message"].startswith("secret.example.org is not in the job's `network.allow`")
    sent = [query[2:] for query in island.names.queries]
    assert sent == [visitor.query(b"www", b"example", b"com")[2:]]


def test_root_cannot_change_the_link_or_slip_past_it(island):
    code = f"""
        import fcntl, struct
        try: fcntl.ioctl(socket.socket(), 0x8922, struct.pack("16si20x", b"eth0", 1280))
        except PermissionError: print("no change")
        try: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
        except PermissionError: print("no raw socket")
        open("/etc/hosts", "a").write("{OTHER_V4} www.example.com\\n")
        print(attempt("tcp", "www.example.com", 80))
    """
    result = run(island.api, code, {"allow": ["www.example.com"]}, user="root")
    assert result["stdout"].splitlines() == ["no change", "no raw socket", REFUSED]


def test_a_job_inherits_nothing_that_the_one_before_it_was_allowed(island):
    for _ in range(2):
        expect(island.api, both("ok", "www.example.com"), {"allow": ["www.example.com"]})
        expect(island.api, both(REFUSED, PUBLIC_V4), {"allow": ["www.example.com"]})


def test_a_flood_is_held_to_its_bounds_and_spares_a_neighbour(island):
    code = f"""
        held, server = [], name_server()
        try:
            while True: held.append(dial("{PUBLIC_V4}"))
        except ConnectionRefusedError: print(len(held))
        began = time.monotonic()
        for port in range(1 << 30):
            server.send(query(b"www", b"example", b"com"))
            with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
                udp.sendto(bytes(9000), ("{land.SILENT}", 1 + port % 60000))
            if time.monotonic() > began + 2: break
        print(port)
    """
    island.names.queries.clear()
    flood = island.api.submit(**script(code, limits={"memory": "64MiB"}))
    island.api.wait_log(flood, "\n")
    assert expect(island.api, both("ok", "www.example.com")) is None
    assert max(len(list((each / "fd").iterdir())) for each in gateways(island.worker)) < 2600
    result = island.api.wait(flood)
    held, queries = map(int, result["stdout"].split())
    assert (result["state"], held) == ("succeeded", 1024)
    assert len(island.names.queries) < 2000 + 200 * result["usage"]["wall_ms"] / 1000 + 10 < queries
    assert "more than 1024 connections at once" in result["message"]


def test_the_gateway_is_confined_and_charged_to_its_job(island):
    job = island.api.submit(["sleep", "600"], network="internet", limits={"processes": 1})
    island.api.wait_running(job)
    wait_until(lambda: gateways(island.worker), "a gateway")
    for gateway in gateways(island.worker):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = dict(line.split(":") for line in (gateway / "status").read_text().splitlines())
            assert min(map(int, status["Uid"].split())) > 65535
            assert (int(status["CapPrm"], 16), int(status["Seccomp"])) == (0, 2)
            assert (gateway / "environ").read_text() == ""
            assert list((gateway / "root").iterdir()) == []
            groups = (gateway / "cgroup").read_text().splitlines()
            assert {line.rpartition("/")[2] for line in groups if "mayfly-slot" in line} == {"work"}
    assert island.api.job(job)["state"] == "running"
    island.api.cancel(job)


def test_a_projects_warm_pool_has_its_gateways_before_any_job(island):
    pool = {"size": 8, "network": True, "limits": {"disk": "16MiB"}}
    earlier = set(gateways(island.worker))
    api = island.api.apply_project("warm", warm=[pool])
    wait_until(lambda: len(set(gateways(island.worker)) - earlier) >= 8, "eight more gateways")
    assert expect(api, both("ok", "www.example.com"), limits=pool["limits"]) is None
    api.apply_project("warm")


def test_a_job_whose_gateway_dies_is_run_again(island):
    code = f"""
        peer = dial("{PUBLIC_V4}", 80, "echo")
        print("connected")
        if os.environ["MAYFLY_ATTEMPT"] == "1": time.sleep(600)
    """
    job = island.api.submit(**script(code))
    island.api.wait_log(job, "connected")
    for gateway in gateways(island.worker):
        os.kill(int(gateway.name), signal.SIGKILL)
    result = island.api.wait(job)
    assert (result["state"], result["attempt"]) == ("succeeded", 2)


def test_a_live_sandboxs_policy_can_be_replaced_and_lasts_through_a_pause(island, make_sandbox):
    def reaches():
        return [
            sandbox.run(["curl", "-s", host])["exit_code"] == 0
            for host in ("www.example.com", "example.org")
        ]

    sandbox = make_sandbox(island.api, network="internet")
    assert reaches() == [True, True]
    sandbox.call("PUT", "/network", {"network": {"allow": ["example.org"]}})
    assert reaches() == [False, True]
    sandbox.call("POST", "/pause")
    assert sandbox.call("POST", "/resume")["network"] == {"allow": ["example.org"]}
    assert reaches() == [False, True]
    closed = make_sandbox(island.api)
    island.api.request("PUT", f"{closed.path}/network", {"network": "internet"}).expect(409)


def test_a_live_sandbox_whose_gateway_dies_says_so_until_it_is_resumed(island, make_sandbox):
    sandbox = make_sandbox(island.api, network="internet")
    os.kill(int(gateway_of(island.worker, sandbox).name), signal.SIGKILL)
    record = wait_until(lambda: (now := sandbox.status())["reason"] and now, "a reason")
    assert (record["state"], record["reason"]) == ("running", "network_lost")
    refusal = island.api.request("PUT", f"{sandbox.path}/network", {"network": "internet"})
    assert refusal.error(409)["message"] == record["message"]
    sandbox.call("POST", "/pause")
    assert sandbox.call("POST", "/resume")["reason"] is None
    assert sandbox.sh("curl -s www.example.com") == "hello\n"


def test_the_command_line_takes_internet_or_a_list_and_tells_of_refusals(island, bare_cli):
    cli = bare_cli.at(island.fleet.url, island.fleet.api_key)
    curl = ("--", "curl", "-s", "www.example.com")
    for network in ("internet", "example.org, www.example.com:80", "*.example.com"):
        assert cli("run", "--network", network, *curl).expect(0).out == "hello\n"
    refused = cli("run", "--network", f"example.org,{PUBLIC_V4}", *curl).expect(6)
    assert "www.example.com is not in the job's `network.allow`" in refused.err
    assert "--network" in cli("run", "--network", "intrenet", *curl).expect(2).err
    assert "leave out the scheme" in cli("run", "--network", "https://a.com", *curl).expect(2).err


def test_a_builds_run_has_the_network_that_is_asked_for(island, bare_cli, tmp_path):
    cli = bare_cli.at(island.fleet.url, island.fleet.api_key)
    steps = ["RUN curl -s www.example.com >/page", "RUN --network=none ! curl -s www.example.com"]
    (tmp_path / "Dockerfile").write_text("\n".join(["FROM base", *steps]))
    assert "had no network" in cli("template", "build", "page", ".").expect(1).err
    cli("template", "build", "--network", "*.example.com", "page", ".").expect(0)
    assert island.api.run("cat /page /etc/resolv.conf", template="page")["stdout"] == "hello\n"


def test_a_killed_worker_leaves_nothing_and_the_host_was_never_changed(island):
    job = island.api.submit(**script(f'peer = dial("{PUBLIC_V4}"); print(); time.sleep(600)'))
    island.api.wait_log(job, "\n")
    assert host_network(island.ground) == island.before
    running = gateways(island.worker)
    assert running
    island.worker.kill()
    wait_until(lambda: not any(each.exists() for each in running), "the gateways to end")
    with island.ground.host.entered():
        assert subprocess.check_output(["ss", "-Htn", "state", "established", "dport", "80"]) == b""
