/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/progress.h"

#include <math.h>

#include "daemon/policy/progress.h"

void work_add(Work *sum, const Work *more)
{
    sum->seconds += more->seconds;
    sum->messages += more->messages;
    sum->user_seconds += more->user_seconds;
    sum->user_instructions += more->user_instructions;
    sum->run_seconds += more->run_seconds;
    sum->timed_requests += more->timed_requests;
    sum->untimed_requests += more->untimed_requests;
}

const char *progress_choose_signal(const Work *off)
{
    return signal_names[signal_choose(off->messages / off->seconds, !isnan(off->user_instructions), 0)];
}

double progress_per_second(const Work *work, const char *signal)
{
    double amount = signal == signal_names[SIGNAL_MESSAGES]       ? work->messages
                    : signal == signal_names[SIGNAL_INSTRUCTIONS] ? work->user_instructions
                                                                  : work->user_seconds;
    return amount / work->seconds;
}

const char *progress_describe(const char *signal)
{
    return signal == signal_names[SIGNAL_MESSAGES]       ? "the messages that the threads send"
           : signal == signal_names[SIGNAL_INSTRUCTIONS] ? "the threads' instructions in user mode"
                                                         : "the threads' CPU time in user mode";
}
