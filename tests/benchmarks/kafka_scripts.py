"""The scripts that the Kafka stage replaces: a client, `json`, a dict of sessions and pyfim.

They keep no state and use no transactions. Eclat is the fastest of pyfim's miners on their data.
"""

import json
import math
from collections import OrderedDict, deque
from fractions import Fraction

import confluent_kafka
import fim
import kafka

MAX_MESSAGE_BYTES = 2**28
"""The scripts send each snapshot as a single message."""


def read_with_kafka_python(address, topic):
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=address,
        max_poll_records=10_000,
        receive_message_max_bytes=MAX_MESSAGE_BYTES,
    )
    consumer.assign([kafka.TopicPartition(topic, 0)])
    consumer.seek(kafka.TopicPartition(topic, 0), 0)
    try:
        while True:
            for messages in consumer.poll(100).values():
                for message in messages:
                    yield json.loads(message.value)
    finally:
        consumer.close()


def read_with_confluent(address, topic):
    settings = {"group.id": "script", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": address, "receive.message.max.bytes": MAX_MESSAGE_BYTES, **settings}
    )
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    try:
        while True:
            for message in consumer.consume(10_000, 0.01):
                yield json.loads(message.value())
    finally:
        consumer.close()


def write_with_kafka_python(address, topic, values):
    with kafka.KafkaProducer(
        bootstrap_servers=address, max_request_size=MAX_MESSAGE_BYTES
    ) as producer:
        for value in values:
            producer.send(topic, value)


def write_with_confluent(address, topic, values):
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": address, "message.max.bytes": MAX_MESSAGE_BYTES}
    )
    for value in values:
        producer.produce(topic, value)
        producer.poll(0)
    producer.flush()


CLIENTS = {
    "kafka-python": (read_with_kafka_python, write_with_kafka_python),
    "confluent-kafka": (read_with_confluent, write_with_confluent),
}


def iter_sessions(events, gap_s):
    """Yield the distinct pages of each visit as it closes. `events` must be in time order."""
    visits = OrderedDict()
    for event in events:
        time, visitor = event["time"], event["visitor"]
        while visits and next(iter(visits.values()))[0] + gap_s <= time:
            yield list(visits.popitem(last=False)[1][1])
        _, pages = visits.pop(visitor, (0, set()))
        pages.add(event["page"])
        visits[visitor] = time, pages
    yield from (list(pages) for _, pages in visits.values())


def iter_snapshots(baskets, window_size, every, support):
    """Yield the closed itemsets and single-consequent rules at each slide of the full window."""
    window, count = deque(maxlen=window_size), math.ceil(Fraction(support) * window_size)
    for seen, basket in enumerate(baskets, 1):
        window.append(basket)
        if seen < window_size or seen % every:
            continue
        rows = list(window)
        closed = fim.eclat(rows, target="c", supp=-count, report="a")
        rules = fim.eclat(rows, target="r", supp=-count, conf=50, zmin=2, mode="o", report="acl")
        itemsets = [{"items": sorted(s), "count": n, "support": n / window_size} for s, n in closed]
        rule_rows = [
            {
                "antecedent": sorted(body),
                "consequent": [head],
                "count": n,
                "support": n / window_size,
            }
            | {"confidence": confidence, "lift": lift}
            for head, body, n, confidence, lift in rules
            if lift > 1 + 1e-12
        ]
        yield json.dumps({"seen": seen, "itemsets": itemsets, "rules": rule_rows}).encode()
