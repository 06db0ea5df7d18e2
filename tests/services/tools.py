"""Programs that only the tests run."""

from pathlib import Path

from services.conda import fetch_program
from services.node import fetch_node
from services.prometheus import fetch_prometheus

_PACKAGES = {
    "docker-compose": "docker-compose=5.5",
    "etcd": "etcd=3.4",
    "helm": "kubernetes-helm=4.2",
    "kube-apiserver": "kubernetes-server=1.34",
}


def fetch_tool(name: str) -> Path:
    return fetch_program(name, _PACKAGES[name])


def fetch_all_tools() -> None:
    """Ahead of the tests, which run side by side and have time limits."""
    fetch_node()
    fetch_prometheus()
    for name in _PACKAGES:
        fetch_tool(name)
