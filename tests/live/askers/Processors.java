// SPDX-License-Identifier: GPL-2.0-or-later

import java.nio.file.Files;
import java.nio.file.Path;

public final class Processors {
    private static boolean isHeld() throws Exception {
        return Files.readAllLines(Path.of("/proc/thread-self/status")).stream()
                .anyMatch(line -> line.matches("Cpus_allowed_list:\t\\d+"));
    }

    public static void main(String[] arguments) throws Exception {
        while (!isHeld()) {
            for (long end = System.nanoTime() + 30_000_000; System.nanoTime() < end; ) {}
        }
        System.out.println(Runtime.getRuntime().availableProcessors());
        while (true) {}
    }
}
