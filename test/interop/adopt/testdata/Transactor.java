import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Keeps transactional producers alive between commands. Each answer is "ok", or the innermost exception's name. */
public class Transactor {
    static final Map<String, Producer<String, String>> producers = new HashMap<>();

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; System.out.println(".")) {
            try {
                run(args[0], line.split("\t"));
                System.out.println("ok");
            } catch (Exception e) {
                Throwable cause = e;
                while (cause.getCause() != null) cause = cause.getCause();
                System.out.println(cause.getClass().getSimpleName());
            }
        }
    }

    static void run(String address, String[] words) throws Exception {
        var producer = producers.get(words[0]);
        switch (words[1]) {
            case "start" -> {
                producer = new KafkaProducer<>(
                    Map.of("bootstrap.servers", address, "transactional.id", words[0], "transaction.timeout.ms", "600000"),
                    new StringSerializer(), new StringSerializer());
                producers.put(words[0], producer);
                producer.initTransactions();
            }
            case "begin" -> producer.beginTransaction();
            case "send" -> producer.send(new ProducerRecord<>(words[2], 0, words[3], words[3])).get();
            case "commit" -> producer.commitTransaction();
            case "abort" -> producer.abortTransaction();
            default -> throw new IllegalArgumentException(words[1]);
        }
    }
}
