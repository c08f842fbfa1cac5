import com.fasterxml.jackson.annotation.JsonProperty;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What a client is to do; tests/src/real/job.rs describes the fields. */
record Job(
        String action,
        String broker,
        String id,
        List<String> topics,
        String group,
        int count,
        String value,
        List<Long> offsets,
        @JsonProperty("ca_file") String caFile,
        Login login,
        Map<String, String> settings,
        String folder) {

    record Login(String mechanism, String user, String secret) {
        String jaas() {
            String kafka = "org.apache.kafka.common.security.";
            String password = " required username=\"%s\" password=\"%s\";".formatted(user, secret);
            return switch (mechanism) {
                case "PLAIN" -> kafka + "plain.PlainLoginModule" + password;
                case "GSSAPI" -> "com.sun.security.auth.module.Krb5LoginModule required"
                        + " useKeyTab=true principal=\"%s\" keyTab=\"%s\";".formatted(user, secret);
                case "OAUTHBEARER" -> kafka + "oauthbearer.OAuthBearerLoginModule required"
                        + " unsecuredLoginStringClaim_sub=\"%s\"".formatted(user)
                        + " unsecuredLoginStringClaim_scope=\"%s\";".formatted(secret);
                default -> kafka + "scram.ScramLoginModule" + password;
            };
        }
    }

    String topic() {
        return topics.get(0);
    }

    boolean stopped() {
        return Files.exists(Path.of(folder, "stop")) || !Files.exists(Path.of(folder));
    }

    /** The client's configuration. The job's own settings override {@code defaults}. */
    Map<String, Object> config(Map<String, ?> defaults) {
        Map<String, Object> config = new HashMap<>(defaults);
        config.put("bootstrap.servers", broker);
        if (id != null) {
            config.put("client.id", id);
        }
        String transport = caFile == null ? "PLAINTEXT" : "SSL";
        config.put("security.protocol", login == null ? transport : "SASL_" + transport);
        if (caFile != null) {
            config.put("ssl.truststore.type", "PEM");
            config.put("ssl.truststore.location", caFile);
        }
        if (login != null) {
            config.put("sasl.mechanism", login.mechanism());
            config.put("sasl.jaas.config", login.jaas());
            config.put("sasl.kerberos.service.name", "kafka");
        }
        config.putAll(settings);
        return config;
    }
}
