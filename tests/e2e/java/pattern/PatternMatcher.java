// Prints the results of java.util.regex for each line of FILE: a pattern, a tab, and comma-separated
// texts, all in hexadecimal. A result is 1 or 0 for a match or none, or E for an exception.
// Usage: PatternMatcher FILE

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.regex.Pattern;

public final class PatternMatcher {
    private PatternMatcher() {}

    public static void main(String[] args) throws IOException {
        for (var line : Files.readAllLines(Path.of(args[0]))) {
            var fields = line.split("\t", -1);
            var results = new StringBuilder("result ");
            for (var text : fields[1].split(",", -1)) {
                results.append(searchText(decodeHex(fields[0]), decodeHex(text)));
            }
            System.out.println(results);
        }
    }

    private static char searchText(String pattern, String text) {
        try {
            return Pattern.compile(pattern).matcher(text).find() ? '1' : '0';
        } catch (RuntimeException thrown) {
            return 'E';
        }
    }

    private static String decodeHex(String hex) {
        return new String(HexFormat.of().parseHex(hex), StandardCharsets.UTF_8);
    }
}
