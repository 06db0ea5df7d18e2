"""Fleets and `mayfly serve`s that share one set of services and cannot see each other's data."""

import contextlib
import itertools
import secrets
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import redis

from harness.api import Api
from harness.sanitizers import Sanitizers
from harness.topics import Topics
from services.backends import Services
from services.fleet import Fleet, settings_env
from services.programs import Dispatcher, Serve, Worker

# The ones below are left to unit tests.
_DATABASES = range(16, 1024)

# Room for several default jobs, and the same on every machine, so that tests can count on it.
WORKER_SIZE = {"worker_cpu": 2, "worker_memory": "4GiB", "worker_disk": "12GiB"}


class WatchedFleet(Fleet):
    """A fleet with clients for it, whose logs are searched for sanitizer reports."""

    def __init__(self, site: "Site", workers: int, settings: dict[str, object]) -> None:
        self._sanitizers = site.sanitizers
        super().__init__(site.new_folder("fleet"), site.bin_dir, site.services, workers, **settings)
        self._sanitizers.watch(self.dispatcher.log_path)
        self.api = Api(self.url, self.api_key)
        self._topics: dict[str, Topics] = {}
        self.topics = self.topics_of("default")
        self.redis = redis.Redis.from_url(self.env["MAYFLY_REDIS_URL"])

    def topics_of(self, project: str) -> Topics:
        if project not in self._topics:
            brokers = self.env["MAYFLY_KAFKA_BROKERS"]
            self._topics[project] = Topics(brokers, self.kafka_prefix, project)
        return self._topics[project]

    def new_worker(self, **settings: object) -> Worker:
        worker = super().new_worker(**settings)
        self._sanitizers.watch(worker.log_path)
        return worker

    @contextlib.contextmanager
    def another_dispatcher(self) -> Iterator[Api]:
        dispatcher = Dispatcher(self.folder / "another-dispatcher", self.bin_dir, self.env)
        self._sanitizers.watch(dispatcher.log_path)
        dispatcher.start()
        try:
            yield Api(dispatcher.url, self.api_key)
        finally:
            dispatcher.stop()

    def stop(self) -> None:
        for topics in self._topics.values():
            topics.close()
        self.redis.close()
        super().stop()


class WatchedServe(Serve):
    @property
    def api(self) -> Api:
        return Api(self.url, self.api_key)


class Site:
    """Makes deployments beneath `folder`. They are not started."""

    def __init__(self, folder: Path, bin_dir: Path, base_tar: Path, services: Services) -> None:
        self.bin_dir = bin_dir
        self.services = services
        self.sanitizers = Sanitizers(folder / "sanitizers")
        self._folder = folder
        self._defaults = {"worker_base_tar": base_tar, **WORKER_SIZE}
        self._numbers = itertools.count(1)

    def new_folder(self, kind: str) -> Path:
        return self._folder / f"{kind}-{next(self._numbers)}"

    def fleet(self, workers: int, **settings: object) -> WatchedFleet:
        name = f"test-{secrets.token_hex(4)}"
        private = {"kafka_prefix": name, "s3_bucket": name, "redis_url": self._empty_database()}
        return WatchedFleet(self, workers, self._defaults | private | settings)

    def serve(self, **settings: object) -> WatchedServe:
        env = settings_env(self._defaults | settings)
        serve = WatchedServe(self.new_folder("serve"), self.bin_dir, env)
        self.sanitizers.watch(serve.log_path)
        return serve

    def _empty_database(self) -> str:
        """Counted in Redis, so that several test runs can share it."""
        with redis.Redis.from_url(self.services.redis_url) as shared:
            number = _DATABASES[shared.incr("tests:databases") % len(_DATABASES)]
        url = urllib.parse.urlsplit(self.services.redis_url)._replace(path=f"/{number}").geturl()
        with redis.Redis.from_url(url) as database:
            database.flushdb()
        return url
