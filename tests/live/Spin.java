// SPDX-License-Identifier: GPL-2.0-or-later

/** Prints its count of CPUs, and asks again until that changes. Now and then a new thread asks too. */
public final class Spin {
    private static final int FIRST = Runtime.getRuntime().availableProcessors();

    private static void ask() {
        if (Runtime.getRuntime().availableProcessors() != FIRST) {
            System.exit(0);
        }
    }

    public static void main(String[] arguments) {
        System.out.println(FIRST);
        for (long nextThread = 0; ; ask()) {
            if (System.currentTimeMillis() > nextThread) {
                nextThread = System.currentTimeMillis() + 500;
                new Thread(Spin::ask).start();
            }
        }
    }
}
