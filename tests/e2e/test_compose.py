"""What can be told of the Compose file without running it. tests/containers runs it."""

import json
import stat

import pytest

from containers.compose import Compose
from services.fleet import client_env
from services.process import ServiceError


@pytest.fixture
def compose(tmp_path):
    return Compose(tmp_path)


def variables(path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    return dict(line.split("=") for line in path.read_text().splitlines())


def test_it_does_not_start_without_secrets(compose):
    with pytest.raises(ServiceError, match="run docker/up"):
        compose.services()


def test_up_makes_random_secrets_once_and_gives_clients_the_key(compose):
    compose.make_secrets()
    made = variables(compose.folder / ".env")
    assert len(set(made.values())) == len(made)
    assert all(secret in json.dumps(compose.services()) for secret in made.values())
    compose.make_secrets()
    assert variables(compose.folder / ".env") == made
    expected = client_env("http://127.0.0.1:7700", made["FLEET_API_KEY"])
    assert variables(compose.folder / "client.env") == expected


def test_only_the_api_is_published_and_only_the_worker_is_privileged(compose):
    compose.make_secrets()
    services = compose.services()
    ports = [(n, p["host_ip"]) for n, each in services.items() for p in each.get("ports", [])]
    assert ports == [("dispatcher", "127.0.0.1")]
    assert [name for name, each in services.items() if each.get("privileged")] == ["worker"]
