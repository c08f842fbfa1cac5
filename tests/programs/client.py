"""Runs one job with kafka-python, old or new; tests/src/real/job.rs describes the fields."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic

Job = dict[str, Any]

PATIENCE_SECONDS = 120


def config(job: Job) -> dict[str, Any]:
    transport = "SSL" if job["ca_file"] else "PLAINTEXT"
    result = {
        "bootstrap_servers": job["broker"],
        "client_id": job["id"],
        "security_protocol": transport,
        "ssl_cafile": job["ca_file"],
    }
    if login := job["login"]:
        result["security_protocol"] = f"SASL_{transport}"
        result["sasl_mechanism"] = login["mechanism"]
        result["sasl_plain_username"] = login["user"]
        result["sasl_plain_password"] = login["secret"]
    for name, text in job["settings"].items():
        value = json.loads(text)
        result[name] = tuple(value) if isinstance(value, list) else value
    return result


def new_consumer(job: Job) -> KafkaConsumer:
    return KafkaConsumer(
        *job["topics"],
        group_id=job["group"],
        auto_offset_reset="earliest",
        **config(job),
    )


def connect(job: Job) -> None:
    consumer = KafkaConsumer(**config(job))
    consumer.topics()
    consumer.close()


def produce(job: Job) -> None:
    producer = KafkaProducer(**config(job))
    for _ in range(job["count"]):
        producer.send(job["topics"][0], job["value"].encode()).get(PATIENCE_SECONDS)
    producer.close()


def consume(job: Job) -> None:
    consumer = new_consumer(job)
    deadline = time.monotonic() + PATIENCE_SECONDS
    received = 0
    while received < job["count"]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"only {received} records came")
        received += sum(map(len, consumer.poll(timeout_ms=1000).values()))
    consumer.commit()
    consumer.close()


def administer(job: Job) -> None:
    admin = KafkaAdminClient(**config(job))
    admin.create_topics([NewTopic(job["topics"][0], 1, 1)])
    admin.list_topics()
    admin.describe_cluster()
    admin.delete_topics(job["topics"])
    admin.close()


def stream(job: Job) -> None:
    producer, consumer = KafkaProducer(**config(job)), new_consumer(job)
    for _ in range(job["count"]):
        if Path(job["folder"], "stop").exists():
            break
        producer.send(job["topics"][0], job["value"].encode())
        consumer.poll(timeout_ms=100)
        time.sleep(0.1)
    producer.close()
    consumer.close()


def main() -> None:
    job: Job = json.loads(sys.argv[1])
    actions = {
        action.__name__: action
        for action in (connect, produce, consume, administer, stream)
    }
    actions[job["action"]](job)


if __name__ == "__main__":
    main()
