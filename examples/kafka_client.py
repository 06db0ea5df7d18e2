"""Runs a job without HTTP: produces it to Kafka, and reads its result from the events topic.

Needs `pip install confluent-kafka msgpack`, and the brokers in MAYFLY_KAFKA_BROKERS.
"""

import json
import os
import sys
import time
import uuid
from typing import Any

import msgpack
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

BROKERS = os.environ.get("MAYFLY_KAFKA_BROKERS", "127.0.0.1:9092")
PREFIX = os.environ.get("MAYFLY_KAFKA_PREFIX", "mayfly")
JOBS = f"{PREFIX}.jobs.default.default"  # the project, then the queue
EVENTS = f"{PREFIX}.events.default"
TIMEOUT_S = 30


def follow_events(consumer: Consumer) -> None:
    """Starts at the topic's present end. A real backend would join a group and commit offsets."""
    topic = consumer.list_topics(EVENTS, TIMEOUT_S).topics[EVENTS]
    if topic.error:
        raise KafkaException(topic.error)
    ends = []
    for number in topic.partitions:
        _, end = consumer.get_watermark_offsets(TopicPartition(EVENTS, number), TIMEOUT_S)
        ends.append(TopicPartition(EVENTS, number, end))
    consumer.assign(ends)


def submit(job: dict[str, Any]) -> None:
    """Returns once Kafka has the job. JSON would do as well as msgpack."""

    def check_delivery(error: KafkaError | None, _message: object) -> None:
        if error:
            raise KafkaException(error)

    producer = Producer({"bootstrap.servers": BROKERS, "enable.idempotence": True})
    producer.produce(JOBS, msgpack.packb(job), key=job["id"], on_delivery=check_delivery)
    if producer.flush(TIMEOUT_S) > 0:
        raise TimeoutError(f"Kafka did not confirm the job in {TIMEOUT_S} s")


def wait_for_event(consumer: Consumer, job_id: str) -> dict[str, Any]:
    """The job's result, or its rejection. Both have `state` and `reason`."""
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        if (message := consumer.poll(1)) is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        event: dict[str, Any] = json.loads(message.value() or b"")
        if event["id"] == job_id:
            return event
    raise TimeoutError(f"no result in {TIMEOUT_S} s; is a worker running?")


def main() -> int:
    job_id = f"example-{uuid.uuid4()}"
    consumer = Consumer({"bootstrap.servers": BROKERS, "group.id": "mayfly-example"})
    try:
        follow_events(consumer)  # First, or a quick job's event would be missed.
        submit({"id": job_id, "command": ["tr", "a-z", "A-Z"], "stdin": "hello from kafka\n"})
        event = wait_for_event(consumer, job_id)
    finally:
        consumer.close()
    print(json.dumps(event, indent=2))
    return 0 if event["state"] == "succeeded" else 1


if __name__ == "__main__":
    sys.exit(main())
