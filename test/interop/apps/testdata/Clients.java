import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/**
 * Kafka 4's clients, which live on between the commands that Tools passes to main. A command is the brokers, a verb, a
 * client's name and further words, of which those with = are settings.
 */
public class Clients {
    static final Duration POLL = Duration.ofMillis(100);
    static final Map<String, Member> members = new HashMap<>();
    static final Map<String, Worker> workers = new HashMap<>();

    public static void main(String[] args) throws Exception {
        var name = args[2];
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", args[0], "client.id", name,
            "key.deserializer", StringDeserializer.class, "value.deserializer", StringDeserializer.class));
        var words = new ArrayList<String>();
        for (var word : List.of(args).subList(3, args.length)) {
            var pair = word.split("=", 2);
            if (pair.length == 2) {
                settings.put(pair[0], pair[1]);
            } else {
                words.add(word);
            }
        }
        switch (args[1]) {
            case "join" -> members.put(name, new Member(settings, words.get(0)));
            case "show" -> members.get(name).show();
            case "leave" -> members.get(name).leave();
            case "hire" -> workers.put(name, new Worker(settings, words.get(0)));
            case "take" -> workers.get(name).take(Integer.parseInt(words.get(0)));
            case "answer" -> workers.get(name).answer(words);
            case "dismiss" -> workers.remove(name).consumer.close();
            case "copy" -> copy(settings, name, words.get(0), words.get(1), words.subList(2, words.size()));
            default -> throw new IllegalArgumentException("unknown command " + args[1]);
        }
    }

    /** A consumer that polls and commits on a thread of its own. A subscription between slashes is matched by the broker. */
    static class Member implements ConsumerRebalanceListener {
        final Set<String> owned = new ConcurrentSkipListSet<>();
        final Queue<String> read = new ConcurrentLinkedQueue<>(), revoked = new ConcurrentLinkedQueue<>();
        final FutureTask<Void> life;
        volatile boolean leaving;

        Member(Map<String, Object> settings, String subscription) {
            settings.putAll(Map.of("auto.offset.reset", "earliest", "enable.auto.commit", false));
            life = new FutureTask<>(() -> live(settings, subscription), null);
            new Thread(life).start();
        }

        void live(Map<String, Object> settings, String subscription) {
            try (var consumer = new KafkaConsumer<String, String>(settings)) {
                if (subscription.startsWith("/")) {
                    consumer.subscribe(new SubscriptionPattern(subscription.replace("/", "")), this);
                } else {
                    consumer.subscribe(List.of(subscription), this);
                }
                while (!leaving) {
                    var records = consumer.poll(POLL);
                    if (!records.isEmpty()) {
                        consumer.commitSync();
                        records.forEach(record -> read.add(record.value()));
                    }
                }
            }
        }

        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            partitions.forEach(partition -> owned.add(partition.toString()));
        }

        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            for (var partition : partitions) {
                owned.remove(partition.toString());
                revoked.add(partition.toString());
            }
        }

        void show() throws Exception {
            if (life.isDone()) {
                life.get(); // throws what ended it
            }
            owned.forEach(partition -> System.out.println("owns " + partition));
            revoked.forEach(partition -> System.out.println("revoked " + partition));
            read.forEach(value -> System.out.println("read " + value));
        }

        void leave() throws Exception {
            leaving = true;
            life.get();
        }
    }

    /** A share consumer. It shows a record as OFFSET#DELIVERY. */
    static class Worker {
        final KafkaShareConsumer<String, String> consumer;
        final List<ConsumerRecord<String, String>> held = new ArrayList<>();

        Worker(Map<String, Object> settings, String topic) {
            consumer = new KafkaShareConsumer<>(settings);
            consumer.subscribe(List.of(topic));
        }

        void take(int count) {
            held.clear();
            while (held.size() < count) {
                consumer.poll(POLL).forEach(held::add);
            }
            System.out.println(String.join(" ", held.stream().map(r -> r.offset() + "#" + r.deliveryCount().orElseThrow()).toList()));
        }

        /** Commits an acknowledgement of each type for the records that were last taken, or with none the implicit ones. */
        void answer(List<String> types) {
            for (int i = 0; i < types.size(); i++) {
                consumer.acknowledge(held.get(i), AcknowledgeType.valueOf(types.get(i).toUpperCase(Locale.ROOT)));
            }
            consumer.commitSync().values().forEach(failure -> failure.ifPresent(e -> { throw e; }));
        }
    }

    /** Copies one record in a transaction for each outcome. After an abort a new member finds where the group is. */
    static void copy(Map<String, Object> settings, String id, String from, String to, List<String> outcomes) throws Exception {
        settings.putAll(Map.of("auto.offset.reset", "earliest", "enable.auto.commit", false, "max.poll.records", 1));
        try (var producer = new KafkaProducer<>(Map.of("bootstrap.servers", settings.get("bootstrap.servers"), "transactional.id", id),
            new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            for (var left = outcomes.iterator(); left.hasNext(); ) {
                try (var consumer = new KafkaConsumer<String, String>(settings)) {
                    consumer.subscribe(List.of(from));
                    while (left.hasNext() && copyOne(consumer, producer, to, left.next().equals("commit"))) {}
                }
            }
        }
    }

    static boolean copyOne(Consumer<String, String> consumer, Producer<String, String> producer, String to, boolean commit) throws Exception {
        var records = consumer.poll(POLL);
        while (records.isEmpty()) {
            records = consumer.poll(POLL);
        }
        producer.beginTransaction();
        producer.send(new ProducerRecord<>(to, records.iterator().next().value())).get();
        producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
        if (commit) {
            producer.commitTransaction();
        } else {
            producer.abortTransaction();
        }
        return commit;
    }
}
