// SPDX-License-Identifier: GPL-2.0-or-later

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Usage: Jobs CALLERS SECONDS JOBS_PER_LOOK [UNCOUNTED_SECONDS]
 *
 * <p>Each caller hands small jobs to a pool and waits for them. Callers and pool threads alike ask for the number of
 * CPUs once in so many jobs, and the program fails if that ever changes.
 */
public final class Jobs {
    private static final int CPUS_AT_START = Runtime.getRuntime().availableProcessors();

    private static void checkCpuCount() {
        int now = Runtime.getRuntime().availableProcessors();
        if (now != CPUS_AT_START) {
            System.err.println("availableProcessors() went from " + CPUS_AT_START + " to " + now);
            System.exit(1);
        }
    }

    private static long work(long seed, boolean looks) {
        if (looks) {
            checkCpuCount();
        }
        for (int i = 0; i < 1000; i++) {
            seed = (seed ^ (seed >>> 29)) * 0x9e3779b97f4a7c15L + i;
        }
        return seed;
    }

    private static long call(ExecutorService pool, long beginNanos, long endNanos, long jobsPerLook)
            throws Exception {
        long counted = 0;
        for (long value = 1, done = 0, now; (now = System.nanoTime()) < endNanos; done++) {
            counted += now >= beginNanos ? 1 : 0;
            boolean looks = done % jobsPerLook == jobsPerLook - 1;
            long seed = work(value, looks);
            value = pool.submit(() -> work(seed, looks)).get();
        }
        return counted;
    }

    public static void main(String[] arguments) throws Exception {
        int count = Integer.parseInt(arguments[0]);
        double seconds = Double.parseDouble(arguments[1]);
        long jobsPerLook = Long.parseLong(arguments[2]);
        long beginNanos = System.nanoTime() + (arguments.length > 3 ? Long.parseLong(arguments[3]) * 1_000_000_000 : 0);
        long endNanos = beginNanos + (long) (seconds * 1e9);
        ExecutorService pool = Executors.newFixedThreadPool(count);
        ExecutorService callers = Executors.newFixedThreadPool(count);
        List<Callable<Long>> calls = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            calls.add(() -> call(pool, beginNanos, endNanos, jobsPerLook));
        }
        long done = 0;
        for (Future<Long> result : callers.invokeAll(calls)) {
            done += result.get();
        }
        System.out.println("per_second=" + Math.round(done / seconds));
        callers.shutdown();
        pool.shutdown();
    }
}
