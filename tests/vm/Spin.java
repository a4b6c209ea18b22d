// SPDX-License-Identifier: GPL-2.0-or-later

import java.util.concurrent.locks.LockSupport;

/** Prints its count of CPUs, and asks again every 100 ms until that changes. Now and then a new thread asks for a while. */
public final class Spin {
    private static final int FIRST = Runtime.getRuntime().availableProcessors();

    private static void ask() {
        if (Runtime.getRuntime().availableProcessors() != FIRST) {
            System.exit(0);
        }
    }

    private static void askForTwoSeconds() {
        for (int round = 0; round < 3; round++) {
            ask();
            LockSupport.parkNanos(1_000_000_000L);
        }
    }

    public static void main(String[] arguments) {
        System.out.println(FIRST);
        for (long nextThread = 0; ; ask()) {
            for (long end = System.currentTimeMillis() + 100; System.currentTimeMillis() < end; ) {}
            if (System.currentTimeMillis() > nextThread) {
                nextThread = System.currentTimeMillis() + 500;
                new Thread(Spin::askForTwoSeconds).start();
            }
        }
    }
}
