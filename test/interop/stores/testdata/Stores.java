import java.io.*;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.security.*;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.*;
import javax.crypto.spec.SecretKeySpec;
import javax.net.ssl.*;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.security.ssl.DefaultSslEngineFactory;

/** Writes stores, and shakes hands with the stores that Kafka loads. A command is a line of words between tabs. */
public class Stores {
    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    static final Map<List<String>, SSLContext> contexts = new HashMap<>();

    public static void main(String[] args) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            List<String> words = List.of(line.split("\t", -1));
            List<String> rest = words.subList(1, words.size());
            try {
                System.out.println("ok " + switch (words.get(0)) {
                    case "write" -> write(rest);
                    case "serve" -> serve(rest);
                    case "dial" -> dial(rest);
                    default -> throw new IllegalArgumentException(line);
                });
            } catch (Exception e) {
                System.out.println((e + ": " + e.getCause()).replace('\n', ' '));
            }
            System.out.println(".");
        }
    }

    /** Takes a path, a type, a password, and entries. Each entry is a kind and its arguments between commas. */
    static String write(List<String> words) throws Exception {
        KeyStore store = KeyStore.getInstance(words.get(1));
        store.load(null, null);
        char[] password = words.get(2).toCharArray();
        try (OutputStream out = new FileOutputStream(words.get(0))) {
            for (String entry : words.subList(3, words.size())) {
                String[] f = entry.split(",", -1);
                switch (f[0]) {
                    case "set" -> System.setProperty("keystore.pkcs12." + f[1], f[2]);
                    case "trust" -> store.setCertificateEntry(f[1], certificates(f[2])[0]);
                    case "secret" -> store.setKeyEntry(f[1], new SecretKeySpec(new byte[16], "AES"), password, null);
                    default -> {
                        Certificate[] chain = certificates(f[4]);
                        store.setKeyEntry(f[1], key(f[3], chain[0]), f[2].toCharArray(), chain);
                    }
                }
            }
            store.store(out, password);
        } finally {
            System.getProperties().keySet().removeIf(name -> name.toString().startsWith("keystore.pkcs12."));
        }
        return "";
    }

    static Certificate[] certificates(String path) throws Exception {
        try (InputStream in = new FileInputStream(path)) {
            return CertificateFactory.getInstance("X.509").generateCertificates(in).toArray(new Certificate[0]);
        }
    }

    static PrivateKey key(String path, Certificate own) throws Exception {
        byte[] der = Base64.getMimeDecoder().decode(Files.readString(Path.of(path)).replaceAll("-----.*-----", ""));
        return KeyFactory.getInstance(own.getPublicKey().getAlgorithm()).generatePrivate(new PKCS8EncodedKeySpec(der));
    }

    static SSLContext context(List<String> settings) {
        return contexts.computeIfAbsent(settings, unused -> {
            Map<String, String> given = new HashMap<>();
            settings.forEach(setting -> given.put(setting.split("=", 2)[0], setting.split("=", 2)[1]));
            var factory = new DefaultSslEngineFactory();
            factory.configure(new ConfigDef().withClientSslSupport().parse(given));
            return factory.sslContext();
        });
    }

    /** Takes settings, and returns a port. It sends one byte to the first client, if that has a good certificate. */
    static String serve(List<String> settings) throws IOException {
        var listener = (SSLServerSocket) context(settings).getServerSocketFactory().createServerSocket(0, 1, LOOPBACK);
        listener.setNeedClientAuth(true);
        listener.setSoTimeout(60_000);
        Thread server = new Thread(() -> {
            try (listener; Socket socket = listener.accept()) {
                socket.setTcpNoDelay(true);
                socket.getOutputStream().write(1);
            } catch (IOException refused) {
                // The client misses its byte.
            }
        });
        server.setDaemon(true);
        server.start();
        return Integer.toString(listener.getLocalPort());
    }

    /** Takes a port on loopback, the host that its certificate must name, and settings. */
    static String dial(List<String> words) throws IOException {
        int port = Integer.parseInt(words.get(0));
        try (Socket plain = new Socket(LOOPBACK, port)) {
            plain.setTcpNoDelay(true);
            SSLSocketFactory factory = context(words.subList(2, words.size())).getSocketFactory();
            var socket = (SSLSocket) factory.createSocket(plain, words.get(1), port, true);
            SSLParameters parameters = socket.getSSLParameters();
            parameters.setEndpointIdentificationAlgorithm("https");
            socket.setSSLParameters(parameters);
            if (socket.getInputStream().read() != 1) {
                throw new EOFException();
            }
            socket.getSession().invalidate(); // the port may come up again
        }
        return "";
    }
}
