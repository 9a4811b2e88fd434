import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

/** Works the Java client, of either release, by the commands in story_test.go. Its arguments are the address and any settings. */
public class Driver {
    static final Map<String, String> common = new HashMap<>();

    public static void main(String[] args) throws Exception {
        common.put("bootstrap.servers", args[0]);
        Arrays.stream(args).skip(1).map(setting -> setting.split("=", 2)).forEach(pair -> common.put(pair[0], pair[1]));
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var admin = Admin.create(settings(Map.of()))) {
            for (String line; (line = input.readLine()) != null; System.out.println(".")) {
                var words = List.of(line.split("\t"));
                run(admin, words.get(0), words.subList(1, words.size()));
            }
        }
    }

    static void run(Admin admin, String command, List<String> args) throws Exception {
        var name = args.isEmpty() ? "" : args.get(0);
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
        switch (command) {
            case "create" -> admin.createTopics(List.of(new NewTopic(name, Integer.parseInt(args.get(1)), (short) 1))).all().get();
            case "grow" -> admin.createPartitions(Map.of(name, NewPartitions.increaseTo(Integer.parseInt(args.get(1))))).all().get();
            case "delete" -> admin.deleteTopics(List.of(name)).all().get();
            case "topics" -> {
                try (var consumer = consumer(Map.of())) {
                    consumer.listTopics().forEach((topic, partitions) -> System.out.println(topic + " " + partitions.size()));
                }
            }
            case "set" -> admin.incrementalAlterConfigs(Map.of(resource,
                List.of(new AlterConfigOp(new ConfigEntry(args.get(1), args.get(2)), AlterConfigOp.OpType.SET)))).all().get();
            case "get" -> System.out.println(admin.describeConfigs(List.of(resource)).all().get().get(resource).get(args.get(1)).value());
            case "trim" -> admin.deleteRecords(Map.of(new TopicPartition(name, 0), RecordsToDelete.beforeOffset(Long.parseLong(args.get(1))))).all().get();
            case "produce" -> produce(name, args.get(1), args.subList(2, args.size()));
            case "transact" -> transact(name, args.get(1), args.get(2), Long.parseLong(args.get(3)), args.subList(4, args.size()));
            case "consume" -> consume(name, args.get(1), Integer.parseInt(args.get(2)));
            case "offsets" -> admin.listConsumerGroupOffsets(args.get(1)).partitionsToOffsetAndMetadata().get()
                .forEach((partition, offset) -> System.out.println(partition.partition() + " " + offset.offset()));
            case "members" -> admin.describeConsumerGroups(List.of(name)).all().get().get(name).members()
                .forEach(member -> System.out.println(member.clientId()));
            case "groups" -> admin.listConsumerGroups().all().get().forEach(group -> System.out.println(group.groupId()));
            case "delete-group" -> admin.deleteConsumerGroups(List.of(name)).all().get();
            case "metric" -> admin.metrics().values().stream().filter(metric -> metric.metricName().name().equals(name))
                .forEach(metric -> System.out.println(((Number) metric.metricValue()).longValue()));
            default -> throw new IllegalArgumentException("unknown command " + command);
        }
    }

    static Map<String, Object> settings(Map<String, String> own) {
        var all = new HashMap<String, Object>(own);
        all.putAll(common);
        return all;
    }

    static KafkaProducer<String, String> producer(Map<String, String> own) {
        return new KafkaProducer<>(settings(own), new StringSerializer(), new StringSerializer());
    }

    static KafkaConsumer<String, String> consumer(Map<String, String> own) {
        return new KafkaConsumer<>(settings(own), new StringDeserializer(), new StringDeserializer());
    }

    static List<RecordMetadata> send(KafkaProducer<String, String> producer, String topic, List<String> records) throws Exception {
        var pending = new ArrayList<Future<RecordMetadata>>();
        for (var text : records) {
            var fields = text.split(",");
            var record = new ProducerRecord<>(topic, Integer.valueOf(fields[0]), fields[1], fields[2]);
            record.headers().add("h", fields[3].getBytes());
            pending.add(producer.send(record));
        }
        var places = new ArrayList<RecordMetadata>();
        for (var future : pending) {
            places.add(future.get());
        }
        return places;
    }

    static void produce(String topic, String codec, List<String> records) throws Exception {
        try (var producer = producer(Map.of("compression.type", codec))) {
            send(producer, topic, records).forEach(place -> System.out.println(place.partition() + " " + place.offset()));
        }
    }

    static void transact(String topic, String outcome, String group, long offset, List<String> records) throws Exception {
        try (var producer = producer(Map.of("transactional.id", topic)); var consumer = consumer(Map.of("group.id", group))) {
            producer.initTransactions();
            producer.beginTransaction();
            send(producer, topic, records);
            producer.sendOffsetsToTransaction(Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(offset)), consumer.groupMetadata());
            if (outcome.equals("commit")) {
                producer.commitTransaction();
            } else {
                producer.abortTransaction();
            }
        }
    }

    static void consume(String topic, String group, int count) {
        try (var consumer = consumer(Map.of(
            "group.id", group, "auto.offset.reset", "earliest", "enable.auto.commit", "false", "isolation.level", "read_committed"))) {
            consumer.subscribe(List.of(topic));
            while (count > 0) {
                for (var r : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.printf("%d %d,%s,%s,%s%n", r.offset(), r.partition(), r.key(), r.value(), new String(r.headers().lastHeader("h").value()));
                    count--;
                }
            }
            consumer.commitSync();
        }
    }
}
