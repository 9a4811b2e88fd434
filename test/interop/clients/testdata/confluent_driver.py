"""Works confluent-kafka, and so librdkafka."""

import sys

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, NewTopic

from dialogue import parse, serve, show


def result(futures):
    (future,) = futures.values()
    return future.result()


def send(producer, topic, records):
    reports = []
    for record in records:
        producer.produce(topic, on_delivery=lambda *report: reports.append(report), **parse(record))
    producer.flush()
    for error, _ in reports:
        if error:
            raise KafkaException(error)
    return [f"{message.partition()} {message.offset()}" for _, message in reports]


class Driver:
    def __init__(self, address, *settings):
        self.settings = {"bootstrap.servers": address} | dict(setting.split("=", 1) for setting in settings)
        self.admin = AdminClient(self.settings)

    def create(self, topic, partitions):
        result(self.admin.create_topics([NewTopic(topic, int(partitions), 1)]))

    def grow(self, topic, partitions):
        result(self.admin.create_partitions([NewPartitions(topic, int(partitions))]))

    def delete(self, topic):
        result(self.admin.delete_topics([topic]))

    def topics(self):
        return [f"{name} {len(topic.partitions)}" for name, topic in self.admin.list_topics().topics.items()]

    def set(self, topic, setting, value):
        entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
        result(self.admin.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])]))

    def get(self, topic, setting):
        yield result(self.admin.describe_configs([ConfigResource("topic", topic)]))[setting].value

    def trim(self, topic, offset):
        result(self.admin.delete_records([TopicPartition(topic, 0, int(offset))]))

    def produce(self, topic, codec, *records):
        return send(Producer(self.settings | {"compression.type": codec, "enable.idempotence": True}), topic, records)

    def transact(self, topic, outcome, group, offset, *records):
        producer = Producer(self.settings | {"transactional.id": topic})
        consumer = Consumer(self.settings | {"group.id": group})
        producer.init_transactions()
        producer.list_topics(topic)  # or it looks the topic up at its next scan, a second later
        producer.begin_transaction()
        send(producer, topic, records)
        producer.send_offsets_to_transaction([TopicPartition(topic, 0, int(offset))], consumer.consumer_group_metadata())
        getattr(producer, outcome + "_transaction")()
        consumer.close()

    def consume(self, topic, group, count):
        consumer = Consumer(self.settings | {
            "group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False,
            "isolation.level": "read_committed", "check.crcs": True,
        })
        consumer.subscribe([topic])
        for _ in range(int(count)):
            message = consumer.poll()
            if message.error():
                raise KafkaException(message.error())
            yield show(message.offset(), message.partition(), message.key(), message.value(), message.headers())
        consumer.commit(asynchronous=False)
        consumer.close()

    def offsets(self, _topic, group):
        committed = result(self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
        return [f"{p.partition} {p.offset}" for p in committed.topic_partitions]

    def members(self, group):
        return [member.client_id for member in result(self.admin.describe_consumer_groups([group])).members]

    def groups(self):
        return [group.group_id for group in self.admin.list_consumer_groups().result().valid]

    def delete_group(self, group):
        result(self.admin.delete_consumer_groups([group]))


serve(Driver(*sys.argv[1:]))
