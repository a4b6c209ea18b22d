/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What plbd reads of a kubelet's doings, and the totals that it keeps for containers. */
#include "tests/unit/check.h"

#include <glib/gstdio.h>

#include "base/clock.h"
#include "base/pod.h"
#include "daemon/service/cpu_manager.h"
#include "daemon/service/unit_stats.h"

#define UID "0b6c9f2e-51d4-4a7b-9c3e-7d20f1a8e655"
#define SLICE_UID "0b6c9f2e_51d4_4a7b_9c3e_7d20f1a8e655"
#define HASH "8f1d0c7e5b3a49d2a6c4e0f97b215d38"
#define ID "3fa85f6457174562b3fc2c963f66afa63fa85f6457174562b3fc2c963f66afa6"
#define OTHER_ID "9e107d9d372bb6826bd81d3542a419d69e107d9d372bb6826bd81d3542a419d6"

static int make_directory(void **state)
{
    *state = g_dir_make_tmp(NULL, NULL);
    return *state ? 0 : -1;
}

static int remove_directory(void **state)
{
    g_autofree char *directory = *state;
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        g_unlink(path);
    }
    return g_rmdir(directory);
}

static void test_the_cgroups_of_each_driver_and_runtime(void **state)
{
    static const char *const cases[][3] = {
        {"/kubepods/burstable/pod" UID "/" ID, UID, ID},
        {"/kubepods/pod" HASH "/crio-" ID, HASH, ID},
        {"/kubelet/kubepods/besteffort/pod" UID "/" ID "/init.scope", UID, ID},
        {"/kubepods.slice/kubepods-pod" SLICE_UID ".slice/cri-containerd-" ID ".scope", UID, ID},
        {"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" HASH ".slice/docker-" ID ".scope", HASH, ID},
        {"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" SLICE_UID ".slice/crio-" ID ".scope/container",
         UID, ID},
        {"/system.slice/containerd.service/kubepods-besteffort-pod" SLICE_UID ".slice:cri-containerd:" ID, UID, ID},
        {"/kubepods.slice/kubepods-pod" SLICE_UID ".slice/crio-conmon-" ID ".scope", UID, ""},
        {"/kubepods/burstable/pod" UID, UID, ""},
        /* A cluster inside a pod belongs to that pod. */
        {"/kubepods/pod" UID "/" ID "/kubepods/pod" HASH "/" OTHER_ID, UID, ID},
        {"/docker/" OTHER_ID "/kubelet/kubepods/pod" UID "/" ID, UID, ID},
        {"/kubepods/pod" UID "/unheard-of_" ID, UID, ID},
        /* Without cgroupsPerQOS, and in layouts that we do not know. */
        {"/k8s.io/" ID, "", ID},
        {"/system.slice/docker-" ID ".scope", "", ID},
        {"/kubepods/offline/pod" UID "/" ID, "", ID},
        {"/kubepods.slice/kubepods-burstable.slice", "", ""},
    };
    static const char *const layouts[][2] = {
        {"0::", "\n"},
        {"4:cpuset:/\n3:memory:",
         "\n1:name=systemd:/system.slice/containerd.service\n0::/system.slice/containerd.service\n"},
    };
    PodIds ids;
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat(layouts[i % 2][0], cases[i / 2][0], layouts[i % 2][1], NULL);
        g_autofree char *path = pod_find_cgroup(text, &ids);
        assert_string_equal(path, cases[i / 2][0]);
        assert_string_equal(ids.pod, cases[i / 2][1]);
        assert_string_equal(ids.container, cases[i / 2][2]);
    }
    g_free(
        pod_find_cgroup("5:pids:/kubepods/pod" UID "\n4:cpu:/kubepods/pod" UID "/" ID "\n3:blkio:/kubepods\n", &ids));
    assert_string_equal(ids.container, ID);
    assert_null(pod_find_cgroup("1:cpu:/\n0::/system.slice/sshd.service\n", &ids));
}

static void test_a_damaged_cgroup_gives_only_ids_that_it_has(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(PROPERTY_SEED);
    int parsed = 0;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        g_autoptr(GString) path = mutated(random, "/kubepods/burstable/pod" HASH "/crio-" ID);
        PodIds ids;
        g_free(pod_find_cgroup(path->str, &ids));
        parsed += *ids.container != '\0';
        assert_true(!*ids.container || (strlen(ids.container) == strlen(ID) && strstr(path->str, ids.container)));
    }
    assert_true(parsed > 0);
}

/* As the kubelet does. */
static void add_link(const char *directory, const char *pod, const char *uid, const char *container, const char *id)
{
    g_autofree char *name = g_strdup_printf("%s_shop_%s-%s", pod, container, id);
    g_autofree char *path = g_strdup_printf("%s/%.251s.log", directory, name);
    g_autofree char *target = g_strdup_printf("/mnt/moved/shop_%s_%s/%s/0.log", pod, uid, container);
    assert_int_equal(symlink(target, path), 0);
}

static void assert_named(const char *directory, const PodIds *ids, bool is_whole, const char *expected)
{
    g_autoptr(PodIndex) index = pod_index_read(directory);
    PodNames names = {0};
    assert_int_equal(pod_index_find(index, ids, &names), is_whole);
    g_autoptr(json_object) object = json_object_new_object();
    pod_describe(&names, object);
    g_autofree char *text = pod_format(object);
    assert_string_equal(text ?: "", expected);
}

static void test_names_come_from_the_links_as_they_appear(void **state)
{
    assert_named("/no/such/directory", &(PodIds){UID, ID}, false, "");
    add_link(*state, "other", HASH, "app", OTHER_ID);
    add_link(*state, "Not a name", UID, "app", ID);
    assert_named(*state, &(PodIds){UID, ID}, false, "");
    add_link(*state, "cart-0.eu", UID, "istio-proxy", OTHER_ID);
    assert_named(*state, &(PodIds){UID, ID}, false, "shop/cart-0.eu");
    assert_named(*state, &(PodIds){UID, ""}, false, "shop/cart-0.eu");
    add_link(*state, "cart-0.eu", UID, "app", ID);
    assert_named(*state, &(PodIds){UID, ID}, true, "shop/cart-0.eu/app");
    assert_named(*state, &(PodIds){"", ID}, true, "shop/cart-0.eu/app");
    assert_named(*state, &(PodIds){"", ""}, false, "");
    assert_named(*state, &(PodIds){UID, OTHER_ID}, true, "shop/cart-0.eu/istio-proxy");
}

static void test_a_link_whose_name_was_cut(void **state)
{
    g_autofree char *pod = g_strnfill(200, 'p');
    g_autofree char *long_name = g_strnfill(50, 'c');
    add_link(*state, pod, UID, "app", ID);
    add_link(*state, pod, UID, long_name, OTHER_ID);
    g_autofree char *whole = g_strconcat("shop/", pod, "/app", NULL);
    g_autofree char *without_container = g_strconcat("shop/", pod, NULL);
    assert_named(*state, &(PodIds){UID, ID}, true, whole);
    assert_named(*state, &(PodIds){UID, OTHER_ID}, false, without_container);
}

static void test_the_cpu_managers_state(void **state)
{
    /* With ' for each quotation mark. */
    static const struct {
        const char *text;
        const char *cpus; /* NULL if it is refused */
    } cases[] = {
        {"{'policyName':'none','defaultCpuSet':'','checksum':1353318690}", ""},
        {"{'policyName':'static','defaultCpuSet':'0-7'}", ""},
        {"{'policyName':'static','defaultCpuSet':'0-5','entries':{'" ID "':'6-7'}}", "6-7"},
        {"{'policyName':'static','defaultCpuSet':'0-1,5','entries':{'a':{'b':'2-3','c':'4'},'d':{'e':'6-7'}}}",
         "2-4,6-7"},
        {"{'policyName':'static','defaultCpuSet':'0-3','podEntries':{'a':{'cpuSet':'4-7'}}}", "4-7"},
        {"{'data':'{\\'policyName\\':\\'static\\',\\'defaultCpuSet\\':\\'0-6\\'}','dataChecksum':1}", "7"},
        {"{'policyName':'enhanced-static','defaultCpuSet':'0','entries':{'a':{'b':'1-7','c':'0,10000'}}}", "1-7"},
        {"{'policyName':'static','defaultCpuSet':'','entries':{'a':{'b':'1-7'}}}", "0-7"},
        {"", NULL},
        {"{'policyName':'static','defaultCpuSet':'0-", NULL},
        {"{'policyName':'static','defaultCpuSet':'3-2'}", NULL},
        {"{'policyName':'static','entries':{'a':{'b':'2'}}}", NULL},
        {"{'policyName':'none','data':'{'}", NULL},
        {"{}", NULL},
    };
    g_autofree char *path = g_build_filename(*state, "cpu_manager_state", NULL);
    const CpuSet online = cpus_of("0-7");
    CpuSet exclusive;
    assert_false(cpu_manager_read(path, &online, &exclusive, NULL));
    assert_cpus(&exclusive, "0-7");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdelimit(g_strdup(cases[i].text), "'", '"');
        assert_true(g_file_set_contents(path, text, -1, NULL));
        g_autoptr(GError) error = NULL;
        assert_int_equal(cpu_manager_read(path, &online, &exclusive, &error), cases[i].cpus != NULL);
        assert_cpus(&exclusive, cases[i].cpus ?: "0-7");
        if (error)
            assert_mentions(error->message, path);
    }
}

static json_object *run_containers(UnitStats *stats, int first, int count, uint64_t time_usec)
{
    g_autoptr(Snapshot) snapshot = snapshot_new(1);
    g_autofree PodNames *names = g_new0(PodNames, count);
    snapshot->time_usec = time_usec;
    snapshot->span_usec = USEC_PER_SEC;
    for (int i = 0; i < count; i++) {
        names[i] = (PodNames){.namespace_name = "ci", .container = "build"};
        g_snprintf(names[i].pod, sizeof names[i].pod, "job-%d", first + i);
        g_array_append_vals(snapshot->threads, &(ThreadSample){.run_ns = 500000000, .pod = &names[i]}, 1);
    }
    g_autoptr(GArray) outcomes = g_array_set_size(array_new(Outcome), (guint)count);
    unit_stats_add(stats, snapshot, &(Decision){.outcomes = outcomes});
    json_object *status = json_object_new_object();
    unit_stats_describe_totals(stats, status);
    return status;
}

static void test_the_number_of_containers_with_totals_is_bounded(void **state)
{
    UnitStats *stats = unit_stats_new();
    g_autoptr(json_object) none = run_containers(stats, 0, 0, USEC_PER_SEC);
    assert_int_equal(json_length(json_get(none, "containers")), 0);

    g_autoptr(json_object) crowded = run_containers(stats, 0, 1000, 2 * USEC_PER_SEC);
    assert_int_equal(json_length(json_get(crowded, "containers")), 101);
    const json_object *rest = json_at(json_get(crowded, "containers"), 100);
    assert_string_equal(json_get_text(rest, "pod"), "_other");
    assert_int_equal(json_get_int(rest, "run_ns"), 900 * INT64_C(500000000));

    g_autoptr(json_object) later = run_containers(stats, 1000, 1, 3600 * USEC_PER_SEC);
    assert_int_equal(json_length(json_get(later, "containers")), 2);
    assert_string_equal(json_get_text(json_at(json_get(later, "containers"), 0), "pod"), "job-1000");
    unit_stats_free(stats);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_cgroups_of_each_driver_and_runtime),
        cmocka_unit_test(test_a_damaged_cgroup_gives_only_ids_that_it_has),
        cmocka_unit_test_setup_teardown(test_names_come_from_the_links_as_they_appear, make_directory,
                                        remove_directory),
        cmocka_unit_test_setup_teardown(test_a_link_whose_name_was_cut, make_directory, remove_directory),
        cmocka_unit_test_setup_teardown(test_the_cpu_managers_state, make_directory, remove_directory),
        cmocka_unit_test(test_the_number_of_containers_with_totals_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
