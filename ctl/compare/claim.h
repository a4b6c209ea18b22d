/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeping a running service off the processes and cgroups that a plbd of our own is to balance. */
#pragma once

#include "base/scope.h"

typedef struct {
    const char *directory;
    Scope scope;
    bool is_filed;
} Claim;

/* Does nothing if the scope has no root, or no service runs. */
bool claim_file(Claim *claim, const char *directory, const Scope *scope, bool *service_runs, GError **error);
/* Fails if one of the processes has exited. */
bool claim_is_alive(const Claim *claim, GError **error);
/* Call every second or so, or it lapses. Fails too unless it is alive. */
bool claim_renew(const Claim *claim, GError **error);
void claim_withdraw(Claim *claim);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Claim, claim_withdraw)
