"""Works kafka-python."""

import logging
import sys
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

from dialogue import parse, serve, show


def send(producer, topic, records):
    pending = [producer.send(topic, **parse(record)) for record in records]
    return [f"{place.partition} {place.offset}" for place in (future.get() for future in pending)]


class Driver:
    def __init__(self, address):
        self.address = address
        self.admin = KafkaAdminClient(bootstrap_servers=address)

    def create(self, topic, partitions):
        self.admin.create_topics({topic: {"num_partitions": int(partitions), "replication_factor": 1}})

    def grow(self, topic, partitions):
        self.admin.create_partitions({topic: int(partitions)})

    def delete(self, topic):
        self.admin.delete_topics([topic])

    def topics(self):
        return [f"{topic['name']} {len(topic['partitions'])}" for topic in self.admin.describe_topics()]

    def set(self, topic, setting, value):
        self.admin.alter_configs([ConfigResource("topic", topic, {setting: value})])

    def get(self, topic, setting):
        yield self.admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic][setting]["value"]

    def trim(self, topic, offset):
        self.admin.delete_records({TopicPartition(topic, 0): int(offset)})

    def produce(self, topic, codec, *records):
        with closing(KafkaProducer(bootstrap_servers=self.address, compression_type=None if codec == "none" else codec)) as producer:
            return send(producer, topic, records)

    def transact(self, topic, outcome, group, offset, *records):
        with closing(KafkaProducer(bootstrap_servers=self.address, transactional_id=topic)) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            send(producer, topic, records)
            producer.send_offsets_to_transaction({TopicPartition(topic, 0): OffsetAndMetadata(int(offset), "", -1)}, group)
            getattr(producer, outcome + "_transaction")()

    def consume(self, topic, group, count):
        with closing(KafkaConsumer(
            topic, bootstrap_servers=self.address, group_id=group, auto_offset_reset="earliest",
            enable_auto_commit=False, isolation_level="read_committed",
        )) as consumer:
            for _, record in zip(range(int(count)), consumer):
                yield show(record.offset, record.partition, record.key, record.value, record.headers)
            consumer.commit()

    def offsets(self, _topic, group):
        return [f"{p.partition} {committed.offset}" for p, committed in self.admin.list_group_offsets(group)[group].items()]

    def members(self, group):
        return [member["client_id"] for member in self.admin.describe_groups([group])[group]["members"]]

    def groups(self):
        return [group["group_id"] for group in self.admin.list_groups()]

    def delete_group(self, group):
        self.admin.delete_groups([group])


logging.basicConfig(level=logging.WARNING)
serve(Driver(sys.argv[1]))
