/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What to do about the result of a comparison. */
#pragma once

#include "ctl/compare/judgement.h"

typedef enum {
    ADVICE_ENABLE,
    ADVICE_OPTIONAL,
    ADVICE_LEAVE_OFF,
    ADVICE_MEASURE_AGAIN,
    ADVICE_COUNT,
} AdviceKind;

extern const char *const advice_names[ADVICE_COUNT];

typedef struct {
    AdviceKind kind;
    GString *text;  /* lines of safe text */
    char *settings; /* to paste; or NULL */
} Advice;

Advice advice_make(const Comparison *comparison, const Judgement *judgement);
void advice_clear(Advice *advice);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Advice, advice_clear)
