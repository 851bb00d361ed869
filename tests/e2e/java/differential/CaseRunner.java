// Runs a reader over a file of test cases, and prints for each origin how many of its cases the
// reader decoded as the proxy did. A case is a line of three tab-separated fields: its origin, and
// the reader's two arguments.

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.TreeMap;

final class CaseRunner {
    interface Reader {
        /** Throws unless the result matches the proxy's. */
        void read(String firstField, String secondField) throws IOException;
    }

    private CaseRunner() {}

    static void runCases(String file, Reader reader) throws IOException {
        var matchCounts = new TreeMap<String, Integer>();
        try (var lines = Files.newBufferedReader(Path.of(file))) {
            for (String line; (line = lines.readLine()) != null; ) {
                var fields = line.split("\t", -1);
                try {
                    reader.read(fields[1], fields[2]);
                    matchCounts.merge(fields[0], 1, Integer::sum);
                } catch (IOException | RuntimeException | OutOfMemoryError | StackOverflowError thrown) {
                    var cause = thrown + " from " + thrown.getCause();
                    System.out.println("result differs\t" + cause.replace('\n', ' ') + "\t" + line);
                }
            }
        }
        matchCounts.forEach((origin, count) -> System.out.println("result " + origin + "\t" + count));
    }
}
