// SPDX-License-Identifier: GPL-2.0-or-later

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Usage: Service PORT
 *
 * <p>An HTTP service on loopback, with a thread for each connection and a pool of a worker for each CPU. A request is
 * one small job for the pool, and /parallel is a job of some milliseconds for every worker.
 */
public final class Service {
    private static final int WORKERS = Runtime.getRuntime().availableProcessors();
    private static final ExecutorService POOL = Executors.newFixedThreadPool(WORKERS);
    private static final int SMALL_STEPS = 1000;
    private static final int PARALLEL_STEPS = 4_000_000;
    // Libraries ask for the number of CPUs all the time, and plbd makes each such read wait.
    private static final int REQUESTS_PER_LOOK = 1000;

    private static long work(long seed, int steps, boolean looks) {
        seed += looks ? Runtime.getRuntime().availableProcessors() : 0;
        for (int i = 0; i < steps; i++) {
            seed = (seed ^ (seed >>> 29)) * 0x9e3779b97f4a7c15L + i;
        }
        return seed;
    }

    private static String answer(boolean isParallel, long number) throws InterruptedException, ExecutionException {
        List<Future<Long>> jobs = new ArrayList<>();
        int steps = isParallel ? PARALLEL_STEPS : SMALL_STEPS;
        while (jobs.size() < (isParallel ? WORKERS : 1)) {
            jobs.add(POOL.submit(() -> work(number, steps, number % REQUESTS_PER_LOOK == 0)));
        }
        long sum = 0;
        for (Future<Long> job : jobs) {
            sum += job.get();
        }
        return sum + ".\n";
    }

    private static void serve(Socket socket) {
        try (socket) {
            socket.setTcpNoDelay(true);
            var input = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.US_ASCII));
            String request = null;
            long number = 0;
            for (String line; (line = input.readLine()) != null; ) {
                request = request == null ? line : request;
                if (line.isEmpty()) {
                    String body = answer(request.startsWith("GET /parallel"), ++number);
                    String reply = "HTTP/1.1 200 OK\r\nContent-Length: " + body.length() + "\r\n\r\n" + body;
                    socket.getOutputStream().write(reply.getBytes(StandardCharsets.US_ASCII));
                    request = null;
                }
            }
        } catch (IOException gone) {
            // A client that has gone needs no answer.
        } catch (InterruptedException | ExecutionException error) {
            throw new IllegalStateException(error);
        }
    }

    public static void main(String[] arguments) throws IOException {
        try (var listener = new ServerSocket(Integer.parseInt(arguments[0]), 128, InetAddress.getLoopbackAddress())) {
            while (true) {
                Socket socket = listener.accept();
                new Thread(() -> serve(socket)).start();
            }
        }
    }
}
