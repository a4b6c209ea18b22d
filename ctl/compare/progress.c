/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/progress.h"

#include <math.h>

#include "daemon/policy/constants.h"
#include "daemon/policy/progress.h"

void work_add(Work *sum, const Work *more)
{
    sum->seconds += more->seconds;
    sum->messages += more->messages;
    sum->user_seconds += more->user_seconds;
    sum->user_instructions += more->user_instructions;
}

/* As much of it as fits a trial's window, in which the engine asks for a least number of messages. */
static Window shorten(const Work *work)
{
    double seconds = usec_to_seconds(WINDOW_USEC);
    return (Window){
        .seconds = seconds,
        .messages = work->messages * seconds / work->seconds,
        .run = seconds,
        .counted_run = isnan(work->user_instructions) ? 0 : seconds,
    };
}

const char *progress_choose_signal(const Work *off, const Work *on)
{
    Windows windows = {.pairs[0] = {[ARM_HELD] = shorten(on), [ARM_FREE] = shorten(off)}};
    return signal_names[windows_choose_signal(&windows, 1)];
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
