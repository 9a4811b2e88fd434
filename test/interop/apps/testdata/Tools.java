import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.Arrays;

/** Runs many of Kafka's tools in one JVM. A command is a main class and its arguments; an answer, its output and exit status. */
public class Tools {
    static class Exited extends Error {}

    /** The first status that the running tool asked to exit with. Some catch Exited and ask again. */
    static Integer status;

    /** Has the tools throw Exited where they would exit. Kafka's hook for that is in another package in each release. */
    static void catchExits() throws Exception {
        Class<?> exit;
        try {
            exit = Class.forName("org.apache.kafka.common.utils.Exit");
        } catch (ClassNotFoundException e) {
            exit = Class.forName("org.apache.kafka.common.utils.internals.Exit");
        }
        var procedure = Class.forName(exit.getName() + "$Procedure");
        exit.getMethod("setExitProcedure", procedure).invoke(null,
            Proxy.newProxyInstance(exit.getClassLoader(), new Class<?>[] {procedure}, (proxy, method, args) -> {
                status = status == null ? (Integer) args[0] : status;
                throw new Exited();
            }));
    }

    public static void main(String[] args) throws Exception {
        catchExits();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var words = line.split("\t");
            status = null;
            try {
                Class.forName(words[0]).getMethod("main", String[].class).invoke(null, (Object) Arrays.copyOfRange(words, 1, words.length));
            } catch (InvocationTargetException e) {
                if (status == null) {
                    e.getCause().printStackTrace(System.out);
                    status = 1;
                }
            }
            System.out.printf("%nexit %d%n.%n", status == null ? 0 : status);
        }
    }
}
