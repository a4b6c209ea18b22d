/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <fcntl.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/text.h"
#include "ctl/client.h"
#include "ctl/command.h"
#include "daemon/lease/runtime.h"
#include "model/model.h"

static json_object *load(const char *directory, const char *path, GError **error)
{
    g_autoptr(GString) text = file_read(path, MODEL_MAX_BYTES, error);
    g_autoptr(json_object) current = text ? client_ask(directory, "model", error) : NULL;
    if (!current)
        return NULL;
    const char *state_directory = json_get_text(current, "state_directory");
    g_autofree char *offered = g_build_filename(state_directory, RUNTIME_OFFERED_MODEL, NULL);
    /* Two loads at once would otherwise each be told of the other's file. */
    auto_close int lock = open(offered, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0) {
        fail_errno(error, "cannot hand the model to plbd as %s", offered);
        return NULL;
    }
    bool written =
        ftruncate(lock, 0) == 0 && write(lock, text->str, text->len) == (ssize_t)text->len && fsync(lock) == 0;
    json_object *loaded = written ? client_ask(directory, "load-model", error) : NULL;
    if (!written)
        fail_errno(error, "cannot write %s", offered);
    if (!loaded) {
        unlink(offered);
        g_prefix_error(error, "%s is not loaded, and the old model stays: ", path);
    }
    return loaded;
}

/* A card comes from a file, so its text is not to be trusted. */
static void print_card(const char *label, json_object *card, const char *key)
{
    json_object *value = json_get(card, key);
    if (!value)
        return;
    g_autoptr(GString) text = g_string_new(json_length(value) ? "" : json_object_get_string(value));
    for (size_t i = 0; i < json_length(value); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "",
                               json_object_get_string(json_object_array_get_idx(value, i)) ?: "");
    g_autofree char *safe = text_safe(text->str);
    printf("%-13s%s\n", label, safe);
}

static const char *origin_of(const json_object *model)
{
    return json_get(model, "path") ? json_get_text(model, "path") : "built-in";
}

static void print_scores(const char *label, json_object *card, const char *target)
{
    json_object *scores = json_get(json_get(card, "within_workload"), target);
    if (json_get(scores, "auc"))
        printf("%-13s%s migrations: AUC %.2f (the rule's %.2f), average precision %.2f (%.2f), within workloads\n",
               label, target, json_get_number(scores, "auc"), json_get_number(scores, "baseline_auc"),
               json_get_number(scores, "average_precision"), json_get_number(scores, "baseline_average_precision"));
}

/* A daemon from before an upgrade learns nothing. */
static void print_learned(const char *label, json_object *models, const char *target)
{
    json_object *learned = json_get(json_get(models, "learned"), target);
    if (!learned)
        return;
    printf("%-13s%s migrations: from %s outcomes", label, target, json_get_text(learned, "outcomes"));
    const char *separator = "; most from ";
    json_object_object_foreach (json_get(learned, "weights"), input, weight) {
        printf("%s%s %+.2f", separator, input, json_object_get_double(weight));
        separator = ", ";
    }
    putchar('\n');
}

static void print_models(json_object *models)
{
    json_object *card = json_get(models, "card");
    json_object *balancer = json_get(models, "balancer");
    printf("%-13s%s\n", "Model:", origin_of(models));
    print_scores("Held out:", card, "forced");
    print_scores("", card, "any");
    printf("%-13s%s for forced migrations and %s for any, on %zu inputs, with %s\n",
           "Kind:", json_get_text(json_get(models, "kinds"), "forced"), json_get_text(json_get(models, "kinds"), "any"),
           json_length(json_get(models, "features")), json_get_text(models, "instructions"));
    print_card("Traces:", card, "traces");
    print_card("Workloads:", card, "workloads");
    print_card("Kernels:", card, "kernels");
    print_card("CPU counts:", card, "cpu_counts");
    print_card("Saw IPC:", card, "saw_ipc");
    print_card("Note:", card, "note");
    print_learned("Learned:", models, "forced");
    print_learned("", models, "any");
    printf("\n%-13s%s\n", "Balancer's:", origin_of(balancer));
    print_card("Workloads:", json_get(balancer, "card"), "workloads");
    print_card("Note:", json_get(balancer, "card"), "note");
}

bool command_model(Call *call, GError **error)
{
    g_autofree char *directory = NULL;
    options_add_runtime_dir(call->context, &directory);
    if (!call_parse(call, NULL, 2, error))
        return false;
    const char *verb = call->argc > 0 ? call->argv[0] : "show";
    bool loads = g_str_equal(verb, "load");
    bool resets = g_str_equal(verb, "reset");
    if ((call->argc == 2) != loads || !(loads || resets || g_str_equal(verb, "show")))
        return fail_usage(error, "give show, load FILE or reset");
    g_autoptr(json_object) models =
        loads ? load(directory, call->argv[1], error) : client_ask(directory, resets ? "reset-model" : "model", error);
    if (models && call->json)
        puts(json_pretty(models));
    else if (models)
        print_models(models);
    return models != NULL;
}
