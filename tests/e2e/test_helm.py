"""The Helm chart: what it refuses, and that Kubernetes, Prometheus and mayfly take the rest."""

import contextlib
import json
import re
import signal

import pytest
import yaml

from chaos.commands import run
from containers.chart import CHART, api_server, helm
from harness.api import Api, ending
from harness.sandboxes import LiveSandbox
from harness.waiting import wait_until
from services.ports import HOST, free_port
from services.probe import answers_ok
from services.process import start_all, stop_all
from services.programs import Program
from services.prometheus import fetch_prometheus

SERVICES = {"kafka": {"brokers": "kafka:9092"}, "s3": {"endpoint": "https://s3.example.com"}}
LEAST = {"image": {"registry": "registry.example.com"}, "secret": "keys", "settings": SERVICES}
PLACED = {
    "podAnnotations": {"a": "b"},
    "podLabels": {"team": "media"},
    "nodeSelector": {"pool": "jobs"},
    "tolerations": [{"key": "jobs", "operator": "Exists"}],
    "priorityClassName": "high",
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Gi"}}}
MOST = LEAST | {
    "image": {"registry": "registry.example.com:5000/a", "tag": "7", "pullSecrets": ["pull"]},
    "filesSecret": "files",
    "listenHost": "[::]",
    "settings": SERVICES
    | {
        "public_url": "https://mayfly.example.com",
        "preview_domain": "example.net",
        "tls": {"cert_file": "/etc/mayfly/files/tls.crt", "key_file": "/etc/mayfly/files/tls.key"},
        "worker": {"drain": "unlimited"},
    },
    "dispatcher": PLACED,
    "worker": PLACED | {"dataVolume": {"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}},
    "service": {"type": "LoadBalancer", "port": 443, "annotations": {"a": "b"}},
    "ingress": {"enabled": True, "className": "edge", "tlsSecret": "a", "previewTlsSecret": "b"},
}
WATCHED = {
    "monitoring": {"enabled": True, "labels": {"release": "stack"}, "caKey": "ca.crt"},
    "autoscaling": {"enabled": True, "prometheus": "http://prometheus", "authentication": "a"},
}


def render(values, *options):
    """The objects of a release `mayfly`, by kind and name."""
    done = helm("template", "mayfly", CHART, "--namespace=jobs", *options, values=values)
    assert done.returncode == 0, done.stderr
    objects = filter(None, yaml.safe_load_all(done.stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def pod(objects, role):
    return objects["Deployment", f"mayfly-{role}"]["spec"]["template"]


def scaling_query(objects):
    return objects["ScaledObject", "mayfly-worker"]["spec"]["triggers"][0]["metadata"]["query"]


@pytest.mark.parametrize("values", [LEAST, LEAST | WATCHED, MOST | WATCHED])
def test_the_chart_passes_lint(values):
    done = helm("lint", "--strict", CHART, values=values)
    assert done.returncode == 0, done.stdout
    # Lint passes over a template that refuses its values.
    assert ("Service", "mayfly") in render(values)


def test_the_chart_has_the_programs_version(bin_dir):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert run(bin_dir / "mayfly", "--version") == f"mayfly {chart['appVersion']}\n"


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("secret=", "/secret"),
        ("workers.replicas=3", "'workers' not allowed"),
        ("worker.replica=3", "'replica' not allowed"),
        ("worker.resources.limits.memory=null", "missing property 'memory'"),
        ("settings.worker.live.maximum=3", "settings.worker.live.maximum is no setting"),
        ("settings.worker.drain=soon", "/settings/worker/drain"),
        ("settings.listen=0.0.0.0:80", "/settings/listen"),
        ("settings.s3.secret_key=hunter2", "put it in the Secret, as MAYFLY_S3_SECRET_KEY"),
        ("settings.redis.url=redis://:hunter2@redis", "put it in the Secret, as MAYFLY_REDIS_URL"),
        ("ingress.enabled=true", "needs settings.public_url"),
        ("autoscaling.enabled=true", "needs autoscaling.prometheus"),
    ],
)
def test_a_mistake_is_refused_by_name(mistake, words):
    done = helm("template", CHART, "--set", mistake, values=LEAST)
    assert done.returncode != 0 and words in done.stderr and "hunter2" not in done.stderr


@pytest.mark.parametrize(("drain", "seconds"), [("090s", 90), ("2h", 7200), ("unlimited", 93600)])
def test_a_workers_grace_period_outlasts_its_drain(drain, seconds):
    objects = render(LEAST, "--set", f"settings.worker.drain={drain}")
    assert pod(objects, "worker")["spec"]["terminationGracePeriodSeconds"] == seconds + 120


def test_pods_restart_for_a_change_of_settings_and_not_for_one_of_scale():
    changes = ("worker.replicas=2", "worker.replicas=5", "settings.retention=1d")
    first, scaled, changed = (render(LEAST, "--set", change) for change in changes)
    for role in ("dispatcher", "worker"):
        assert pod(first, role) == pod(scaled, role) != pod(changed, role)


def test_an_ingress_has_the_api_and_the_previews_with_a_certificate_each():
    ingress = render(MOST)["Ingress", "mayfly"]["spec"]
    assert {rule["host"] for rule in ingress["rules"]} == {"mayfly.example.com", "*.example.net"}
    certificates = {each["secretName"]: each["hosts"] for each in ingress["tls"]}
    assert certificates == {"a": ["mayfly.example.com"], "b": ["*.example.net"]}


def test_kubernetes_takes_an_install_and_an_upgrade(site):
    with api_server(site.new_folder("kubernetes")) as server:
        labels = {"pod-security.kubernetes.io/warn": "restricted"}
        namespace = json.dumps({"metadata": {"name": "jobs", "labels": labels}})
        run(*server.curl("/api/v1/namespaces"), "--json", namespace)
        install = ["upgrade", "--install", "a" * 53, CHART, "--namespace=jobs"]
        for values in (LEAST, MOST):
            done = helm(*install, *server.helm_options, values=values)
            assert done.returncode == 0, done.stderr
            # Of the two roles, the worker alone is more than `restricted` allows.
            (warning,) = [line for line in done.stderr.splitlines() if "Warning" in line]
            assert "privileged (container" in warning
        wrong = helm(*install, *server.helm_options, "--set=worker.affinity.a=1", values=MOST)
        assert "field not declared in schema" in wrong.stderr


@pytest.mark.parametrize(("queues", "demand"), [("", 3 + 20 + 2 + 1 + 9), (r"a.b\, held", 34)])
def test_scaling_counts_each_job_that_can_run_and_each_sandbox_once(tmp_path, queues, demand):
    query = scaling_query(render(LEAST | WATCHED, f"--set=settings.worker.queues={queues}"))
    ours = 'namespace="jobs",release="mayfly"'
    gauges = {"a.b": (3, 20, 0), "held": (2, 500, 1), "a-b": (1, 0, 0)}
    series = {
        f'mayfly_queue_{name}{{{release},pod="{pod}",project="p",queue="{queue}"}}': value
        for release in (ours, 'namespace="jobs",release="other"')
        for pod in (1, 2)
        for queue, values in gauges.items()
        for name, value in zip(("running_jobs", "waiting_jobs", "paused"), values, strict=True)
    } | {f'mayfly_live_sandboxes{{{ours},pod="{count}"}}': count for count in (4, 5)}
    case = {
        "input_series": [{"series": name, "values": str(value)} for name, value in series.items()],
        "promql_expr_test": [{"expr": query, "exp_samples": [{"labels": "{}", "value": demand}]}],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    run(fetch_prometheus() / "promtool", "test", "rules", tmp_path / "test.yaml")


class Pod(Program):
    """A pod's container, on loopback: each of its ports is moved to a free one."""

    def __init__(self, site, objects, role, secret):
        (self.container,) = pod(objects, role)["spec"]["containers"]
        ports = {port["containerPort"]: free_port() for port in self.container["ports"]}
        self.address = f"{HOST}:{next(iter(ports.values()))}"
        folder = site.new_folder(role)
        folder.mkdir()
        for name, text in objects["ConfigMap", "mayfly"]["data"].items():
            (folder / name).write_text(text)
        env = secret | {"MAYFLY_WORKER_DATA": str(folder / "data")}
        for variable in self.container["env"]:
            value = variable.get("value", HOST).replace("0.0.0.0", HOST)
            env[variable["name"]] = re.sub(r"\d{4}$", lambda at: str(ports[int(at[0])]), value)
        mount = self.container["volumeMounts"][0]["mountPath"]
        words = [word.replace(mount, str(folder)) for word in self.container["args"]]
        super().__init__(folder, [site.bin_dir / "mayfly", *words], env)
        site.sanitizers.watch(self.log_path)

    def passes(self, probe):
        return answers_ok(self.address, self.container[f"{probe}Probe"]["httpGet"]["path"])

    def is_ready(self):
        return all(map(self.passes, ("startup", "liveness", "readiness")))


def test_mayfly_runs_with_the_rendered_settings_probes_and_monitors(site):
    private = site.fleet(0).env
    secret = {name: value for name, value in private.items() if re.search("KEY|URL|TAR", name)}
    secret["MAYFLY_METRICS_KEY"] = "a-key-for-the-metrics"
    plain = ("kafka.brokers", "kafka.prefix", "s3.endpoint", "s3.bucket")
    options = [
        f"--set=settings.{n}={private['MAYFLY_' + n.upper().replace('.', '_')]}" for n in plain
    ]
    # Helm reads a number from a file as a float.
    values = LEAST | WATCHED | {"settings": {"worker": {"ready_jobs": 1_000_000}}}
    objects = render(values, *options)
    pods = {role: Pod(site, objects, role, secret) for role in ("dispatcher", "worker")}
    with contextlib.ExitStack() as exits:
        exits.callback(stop_all, list(pods.values()))
        start_all(list(pods.values()))
        api = Api(f"http://{pods['dispatcher'].address}", secret["MAYFLY_API_KEY"])
        assert api.run("echo hello")["stdout"] == "hello\n"
        sandbox = LiveSandbox(api)
        assert sandbox.sh("echo there") == "there\n"
        sandbox.kill()

        def scrape(role):
            (monitor,) = objects["PodMonitor", f"mayfly-{role}"]["spec"]["podMetricsEndpoints"]
            key = secret[monitor["authorization"]["credentials"]["key"]]
            return Api(f"http://{pods[role].address}", key).get(monitor["path"]).expect(200).body

        needed = set(re.findall(rb"mayfly_\w+", scaling_query(objects).encode()))
        scraped = re.compile(rb"^mayfly_\w+", re.MULTILINE)
        wait_until(lambda: needed <= set(scraped.findall(b"".join(map(scrape, pods)))), "metrics")

        job_id = api.submit("sleep 600")
        api.wait_running(job_id)
        worker = pods["worker"]
        worker.send_signal(signal.SIGTERM)
        wait_until(lambda: not worker.passes("readiness"), "the worker to drain")
        assert worker.passes("liveness")
        api.cancel(job_id)
        assert ending(api.wait(job_id)) == ("cancelled", None, 1)
        assert worker.wait() == 0
