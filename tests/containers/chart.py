"""The Helm chart, and a Kubernetes API server with no nodes to install it in."""

import contextlib
import json
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path

from chaos.commands import run, succeeds
from harness.api import Json
from services.certificates import root_authority
from services.paths import ROOT
from services.ports import HOST, free_port
from services.process import Process, start_all
from services.tools import fetch_tool

CHART = ROOT / "deploy" / "helm" / "mayfly"


def helm(*words: str | Path, values: Json) -> subprocess.CompletedProcess[str]:
    command = [fetch_tool("helm"), *words, "--values=-"]
    return subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, check=False
    )


class ApiServer(Process):
    def __init__(self, folder: Path, etcd_url: str) -> None:
        program = fetch_tool("kube-apiserver")
        authority = root_authority(folder, "authority")
        identity = authority.issue("server", f"IP:{HOST}")
        self._ca, self._token, port = authority.cert, secrets.token_hex(16), free_port()
        self._url = f"https://{HOST}:{port}"
        (folder / "tokens").write_text(f"{self._token},admin,1,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "accounts.key")
        options = f"""
            --etcd-servers={etcd_url} --bind-address={HOST} --advertise-address={HOST}
            --secure-port={port} --endpoint-reconciler-type=none --allow-privileged
            --service-cluster-ip-range=192.0.2.0/24 --token-auth-file=tokens
            --tls-cert-file={identity.cert.name} --tls-private-key-file={identity.key.name}
            --service-account-issuer=mayfly --service-account-key-file=accounts.key
            --service-account-signing-key-file=accounts.key
        """
        super().__init__(folder, [program, *options.split()])
        self.helm_options = [
            *("--kubeconfig=/dev/null", f"--kube-apiserver={self._url}"),
            *(f"--kube-ca-file={self._ca}", f"--kube-token={self._token}"),
        ]

    def curl(self, path: str) -> list[str | Path]:
        trust = ["--cacert", str(self._ca), "--oauth2-bearer", self._token]
        return ["curl", "-sS", "--fail-with-body", "--noproxy", "*", *trust, self._url + path]

    def is_ready(self) -> bool:
        return succeeds(*self.curl("/readyz"))


@contextlib.contextmanager
def api_server(folder: Path) -> Iterator[ApiServer]:
    url, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
    options = [f"--{kind}-client-urls={url}" for kind in ("listen", "advertise")]
    # A busy disk would otherwise make the API server's requests time out.
    options += [f"--listen-peer-urls={peers}", "--unsafe-no-fsync"]
    etcd = Process(folder / "etcd", [fetch_tool("etcd"), *options])
    server = ApiServer(folder / "apiserver", url)
    with contextlib.ExitStack() as exits:
        exits.callback(etcd.kill)
        exits.callback(server.kill)
        start_all([etcd, server])
        yield server
