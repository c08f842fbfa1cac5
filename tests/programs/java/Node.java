import java.util.ArrayList;
import java.util.List;

/** Formats a node's storage and runs the node, in one JVM: PROPERTIES [FORMAT OPTIONS]. */
public final class Node {
    private Node() {}

    public static void main(String[] arguments) {
        List<String> format = new ArrayList<>(List.of("format", "--ignore-formatted", "--config"));
        format.addAll(List.of(arguments));
        int status = kafka.tools.StorageTool.execute(format.toArray(String[]::new), System.out);
        if (status != 0) {
            System.exit(status);
        }
        kafka.Kafka.main(new String[] {arguments[0]});
    }
}
