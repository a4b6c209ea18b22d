/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Usage: closed_loop PORT REQUEST CONNECTIONS SECONDS [CONNECTIONS SECONDS]...
 * Keeps one request under way on each connection to loopback, and prints the throughput of the last phase. A phase may
 * have more connections than the one before, but not fewer. */
#include "bench/loopback.h"

int main(int argc, char **argv)
{
    need(argc >= 5 && argc % 2 == 1, "usage: closed_loop PORT REQUEST CONNECTIONS SECONDS [CONNECTIONS SECONDS]...");
    struct pollfd streams[MAX_CONNECTIONS];
    long connections = 0;
    double per_second = 0;
    for (int phase = 3; phase < argc; phase += 2) {
        long wanted = strtol(argv[phase], NULL, 10);
        need(wanted > 0 && wanted >= connections && wanted <= MAX_CONNECTIONS, "connections");
        double began = now_seconds();
        for (; connections < wanted; connections++) {
            streams[connections] = connect_to(argv[1]);
            send_request(&streams[connections], argv[2]);
        }
        long answered = 0;
        for (double end = began + strtod(argv[phase + 1], NULL); now_seconds() < end;) {
            need(poll(streams, (nfds_t)connections, REPLY_PATIENCE_SECONDS * 1000) > 0, "no reply");
            for (const struct pollfd *stream = streams; stream < streams + connections; stream++) {
                if (!stream->revents)
                    continue;
                take_reply(stream);
                send_request(stream, argv[2]);
                answered++;
            }
        }
        per_second = (double)answered / (now_seconds() - began);
    }
    printf("per_second=%.0f\n", per_second);
    return 0;
}
