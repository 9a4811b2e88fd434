// Works KafkaJS by the commands in story_test.go.
const readline = require('node:readline')
const { CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } = require('kafkajs')

const kafka = new Kafka({
  brokers: [process.argv[2]],
  connectionTimeout: 30000,
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})
const admin = kafka.admin()
const type = ConfigResourceTypes.TOPIC

function parse(record) {
  const [partition, key, value, h] = record.split(',')
  return { partition: Number(partition), key, value, headers: { h } }
}

async function withProducer(settings, use) {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, idempotent: true, maxInFlightRequests: 1, ...settings })
  await producer.connect()
  await use(producer)
  await producer.disconnect()
}

const commands = {
  create: (topic, count) => admin.createTopics({ topics: [{ topic, numPartitions: Number(count), replicationFactor: 1 }] }),
  grow: (topic, count) => admin.createPartitions({ topicPartitions: [{ topic, count: Number(count) }] }),
  delete: topic => admin.deleteTopics({ topics: [topic] }),
  async topics() {
    for (const { name, partitions } of (await admin.fetchTopicMetadata({ topics: [] })).topics) console.log(`${name} ${partitions.length}`)
  },
  set: (topic, name, value) => admin.alterConfigs({ resources: [{ type, name: topic, configEntries: [{ name, value }] }] }),
  async get(name, setting) {
    const { resources } = await admin.describeConfigs({ resources: [{ type, name, configNames: [setting] }] })
    console.log(resources[0].configEntries[0].configValue)
  },
  trim: (topic, offset) => admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset }] }),
  produce: (topic, codec, ...records) =>
    withProducer({}, async producer => {
      const messages = records.map(parse)
      const compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec]
      for (const { partition, baseOffset } of await producer.send({ topic, compression, messages })) {
        messages.filter(m => m.partition === partition).forEach((_, i) => console.log(`${partition} ${Number(baseOffset) + i}`))
      }
    }),
  transact: (topic, outcome, consumerGroupId, offset, ...records) =>
    withProducer({ transactionalId: topic }, async producer => {
      const transaction = await producer.transaction()
      await transaction.send({ topic, messages: records.map(parse) })
      await transaction.sendOffsets({ consumerGroupId, topics: [{ topic, partitions: [{ partition: 0, offset }] }] })
      await transaction[outcome]()
    }),
  async consume(topic, groupId, count) {
    const consumer = kafka.consumer({ groupId, readUncommitted: false, maxWaitTimeInMs: 200 })
    await consumer.connect()
    await consumer.subscribe({ topic, fromBeginning: true })
    let left = Number(count)
    await new Promise((resolve, reject) => {
      // A batch has been committed by the time that it ends.
      consumer.on(consumer.events.END_BATCH_PROCESS, () => left <= 0 && resolve())
      consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error))
      const eachMessage = async ({ partition, message: { offset, key, value, headers } }) => {
        console.log(`${offset} ${partition},${key},${value},${headers.h}`)
        left--
      }
      consumer.run({ eachMessage, autoCommitThreshold: 1 }).catch(reject)
    })
    await consumer.disconnect()
  },
  async offsets(topic, groupId) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [topic] })
    for (const { partition, offset } of partitions) if (offset !== '-1') console.log(`${partition} ${offset}`)
  },
  async members(group) {
    for (const { clientId } of (await admin.describeGroups([group])).groups[0].members) console.log(clientId)
  },
  async groups() {
    for (const { groupId } of (await admin.listGroups()).groups) console.log(groupId)
  },
  'delete-group': group => admin.deleteGroups([group]),
}

async function main() {
  await admin.connect()
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [command, ...args] = line.split('\t')
    await commands[command](...args)
    console.log('.')
  }
  await admin.disconnect()
}

main()
