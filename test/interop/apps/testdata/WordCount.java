import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Counts the words of the topic "lines" into "counts", exactly once. Its arguments are the brokers, a directory for its
 * state, and a word after whose count it hangs with the transaction open.
 */
public class WordCount {
    public static void main(String[] args) {
        var builder = new StreamsBuilder();
        KStream<String, String> counts = builder.<String, String>stream("lines")
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word, Grouped.as("words"))
            .count(Materialized.as("totals"))
            .toStream()
            .mapValues(count -> count.toString());
        counts.to("counts");
        counts.filter((word, count) -> word.equals(args[2])).foreach((word, count) -> new Semaphore(0).acquireUninterruptibly());

        var streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
            "application.id", "wordcount",
            "bootstrap.servers", args[0],
            "state.dir", args[1],
            "processing.guarantee", "exactly_once_v2",
            "replication.factor", 3,
            "default.key.serde", Serdes.StringSerde.class,
            "default.value.serde", Serdes.StringSerde.class,
            "statestore.cache.max.bytes", 0, // so that every count is sent
            "repartition.purge.interval.ms", 500,
            "session.timeout.ms", 10000)));
        streams.setGlobalStateRestoreListener(new StateRestoreListener() {
            public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

            public void onBatchRestored(TopicPartition partition, String store, long end, long records) {
                System.out.println("restored records of " + store);
            }

            public void onRestoreEnd(TopicPartition partition, String store, long records) {}
        });
        streams.start();
    }
}
