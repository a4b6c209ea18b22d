/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "ctl/compare/claim.h"

#include "base/error.h"
#include "base/proc.h"
#include "ctl/client.h"

static bool send_claim(const char *directory, const Scope *scope, GError **error)
{
    g_autoptr(json_object) request = client_request("claim");
    json_set_int(request, "claimant", getpid());
    scope_describe(scope, json_set_object(request, "scope"));
    g_autoptr(json_object) reply = client_send(directory, request, error);
    return reply != NULL;
}

bool claim_file(Claim *claim, const char *directory, const Scope *scope, bool *service_runs, GError **error)
{
    g_autoptr(json_object) status = client_ask_summary(directory, NULL);
    *service_runs = status != NULL;
    *claim = (Claim){directory, *scope};
    if (!status || scope_is_system(scope))
        return true;
    claim->is_filed = send_claim(directory, scope, error);
    return claim->is_filed;
}

bool claim_is_alive(const Claim *claim, GError **error)
{
    for (int i = 0; i < claim->scope.pid_count; i++) {
        ProcStat root;
        if (!proc_read_stat(claim->scope.pids[i], &root) || root.state == 'Z')
            return fail(error, "process %d has exited, so there is no result: it must outlast the comparison",
                        claim->scope.pids[i]);
    }
    return true;
}

bool claim_renew(const Claim *claim, GError **error)
{
    return claim_is_alive(claim, error) && (!claim->is_filed || send_claim(claim->directory, &claim->scope, error));
}

void claim_withdraw(Claim *claim)
{
    if (claim->is_filed)
        send_claim(claim->directory, &(Scope){0}, NULL);
    claim->is_filed = false;
}
