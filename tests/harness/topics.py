"""A fleet's Kafka topics, as a backend that skips HTTP sees them."""

import contextlib
import json
import time
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

from harness.api import Json
from harness.waiting import wait_until

_TIMEOUT_S = 30


class Topics:
    """Events are read from the topic's start, in no group, and kept.

    So nothing is consumed or purged, and it makes no difference when a test starts to look.
    """

    def __init__(self, brokers: str, prefix: str, project: str = "default") -> None:
        self.brokers = brokers
        self.prefix = prefix
        self.project = project
        self.events_topic = f"{prefix}.events.{project}"
        self.events: list[Json] = []
        self._common = {"bootstrap.servers": brokers, "log_level": 3}
        self._consumer: Consumer | None = None

    def jobs_topic(self, queue: str = "default") -> str:
        return f"{self.prefix}.jobs.{self.project}.{queue}"

    def produce(
        self,
        *values: bytes | None,
        queue: str = "default",
        key: str | None = None,
        headers: dict[str, str | bytes | None] | None = None,
    ) -> list[Json]:
        """Writes the messages, in order, to one partition. Returns each one's `origin`."""
        topic = self.jobs_topic(queue)
        producer = Producer(self._common | {"linger.ms": 0, "message.max.bytes": 8 << 20})
        partition = min(self._partitions(producer, topic)) if key is None else -1
        reports = []
        for value in values:
            producer.produce(
                topic, value, key, partition, lambda *it: reports.append(it), headers=headers or {}
            )
        assert producer.flush(_TIMEOUT_S) == 0, f"Kafka did not take the messages for {topic}"
        for error, _ in reports:
            if error:
                raise KafkaException(error)
        return [
            {"topic": topic, "partition": message.partition(), "offset": message.offset()}
            for _, message in reports
        ]

    def wait_event(self, matches: Callable[[Json], bool], timeout_s: float = 60) -> Json:
        """The first event, old or new, that `matches`."""
        deadline = time.monotonic() + timeout_s
        seen = 0
        while True:
            for event in self.events[seen:]:
                if matches(event):
                    return event
            seen = len(self.events)
            assert time.monotonic() < deadline, f"no such event; the last: {self.events[-3:]}"
            self._read()

    def wait_finished(self, job_id: str, timeout_s: float = 60) -> Json:
        return self.wait_event(lambda e: e["type"] == "finished" and e["id"] == job_id, timeout_s)

    def wait_rejected(self, origin: Json, timeout_s: float = 60) -> Json:
        return self.wait_event(lambda e: e.get("origin") == origin, timeout_s)

    def all_bytes(self) -> list[bytes]:
        """The value and headers of every message that the default queue and the events have."""
        options = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True}
        with contextlib.closing(Consumer(self._common | options)) as consumer:
            partitions = [
                TopicPartition(topic, number, OFFSET_BEGINNING)
                for topic in (self.jobs_topic(), self.events_topic)
                for number in self._partitions(consumer, topic)
            ]
            consumer.assign(partitions)
            found, unread = [], len(partitions)
            while unread:
                message = consumer.poll(_TIMEOUT_S)
                assert message is not None, "Kafka did not answer"
                unread -= bool(message.error())
                found.append((message.value() or b"") + repr(message.headers()).encode())
        return found

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def _read(self) -> None:
        if self._consumer is None:
            # The client insists on a group's name, though assign() joins none.
            options = {"group.id": "tests", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
            self._consumer = Consumer(self._common | options)
            numbers = self._partitions(self._consumer, self.events_topic)
            self._consumer.assign(
                [TopicPartition(self.events_topic, n, OFFSET_BEGINNING) for n in numbers]
            )
        for message in self._consumer.consume(1000, 0.05):
            if message.error():
                raise KafkaException(message.error())
            self.events.append(json.loads(message.value() or b""))

    @staticmethod
    def _partitions(client: Consumer | Producer, topic: str) -> list[int]:
        return wait_until(
            lambda: list(client.list_topics(topic, _TIMEOUT_S).topics[topic].partitions),
            f"the topic {topic} to exist",
        )
