#include <signal.h>

#include "tests/unit/sandbox_rig.h"
#include "worker/sandbox/check.h"

#define DIGEST(last) "000000000000000000000000000000000000000000000000000000000000000" last

/* The host's id of the user of a sandbox that now sleeps. No other process on the host has it. */
static int64_t start_sleeping(struct box *box)
{
    box_start(box,
              SH("read _ first _ </proc/self/uid_map; echo $((first + 1000)); exec sleep 987"));
    box_await_output(box);
    return strtoll(box->out->str, NULL, 10);
}

static bool is_sleeping(int64_t user)
{
    g_autofree char *script =
        g_strdup_printf("grep -ls '^Uid:.%" G_GINT64_FORMAT "' /proc/[0-9]*/status |\n"
                        "sed s/status/cmdline/ | xargs -r cat | grep -aq 987",
                        user);
    return host_succeeds(script);
}

/* Without running the loop: the worker might be frozen. */
static void assert_dies(int64_t user)
{
    int64_t deadline_ms = clock_boot_ms() + 20 * SECOND_MS;
    while (is_sleeping(user)) {
        assert_true(clock_boot_ms() < deadline_ms);
    }
}

TEST(the_host_passes_its_check)
{
    struct error err;
    assert_ok(sandbox_check_host(rig.launcher, &err));
    assert_true(launcher_capacity(rig.launcher).cpu_millis >= 10);
    assert_in_range(launcher_capacity(rig.launcher).memory_bytes, 64 * MIB,
                    sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    assert_contains(launcher_cgroup_version(rig.launcher), "cgroup v");
}

TEST(a_launcher_that_cannot_start_says_why)
{
    struct error err;
    assert_fails(launcher_start_from("/nowhere", rig.data_dir, &err), ERROR_SYSTEM,
                 "/nowhere/mayfly-launcher");
    rig_stop_launcher();
    assert_true(host_succeeds("mkdir -p open/sandbox; chmod 777 open/sandbox"));
    g_autofree char *open_dir = g_build_filename(rig.data_dir, "open", NULL);
    assert_fails(launcher_start_from(getenv("MAYFLY_TEST_BIN"), open_dir, &err), ERROR_INVALID,
                 "must be root's alone");
    rig_start_launcher();
}

TEST(layers_stack_with_their_owners_and_modes)
{
    struct error err;
    assert_false(launcher_has_layer(rig.launcher, DIGEST("1")));
    const char *script = "mkdir -p one/etc; echo above >one/etc/issue; chmod 640 one/etc/issue\n"
                         "ln -sfn /etc one/job; tar -C one --owner=1000 --group=42 -c etc job";
    assert_ok(rig_import(DIGEST("1"), script, &err));
    assert_ok(rig_import(DIGEST("1"), script, &err));
    assert_true(launcher_has_layer(rig.launcher, DIGEST("1")));

    struct layer_list layers = {WORDS(DIGEST("1"), BASE_DIGEST, DIGEST("1")), .count = 3};
    AUTO_BOX box = box_take(layers, &usual_limits);
    box_await(box, &box->ready);
    assert_string_equal(box_output(box, SH("cat /etc/issue; stat -c %u:%g:%a /etc/issue; ls")),
                        "above\n1000:42:640\nout\n");
}

TEST(a_layer_that_is_broken_or_not_vouched_for_never_appears)
{
    struct error err;
    assert_fails(rig_import(DIGEST("2"), "seq 100000", &err), ERROR_INVALID, "tar");
    assert_fails(rig_import(DIGEST("2"), "seq 9999 >f; tar c f | head -c 9000", &err),
                 ERROR_INVALID, "Unexpected EOF");
    assert_fails(rig_import("../up", "true", &err), ERROR_INVALID, "hex digits");

    struct outcome outcome = {0};
    int fd;
    struct layer_import *import =
        layer_import_start(rig.pool, DIGEST("2"), &fd, outcome_record, &outcome, &err);
    pid_t writer = host_start("tar c f", fd);
    close(fd);
    rig_idle(500);
    layer_import_free(import);
    waitpid(writer, NULL, 0);
    assert_false(outcome.over);

    rig_stop_launcher();
    assert_true(host_succeeds("test -z \"$(ls sandbox/imports)\""));
    rig_start_launcher();
    assert_false(launcher_has_layer(rig.launcher, DIGEST("2")));
}

TEST(a_sandbox_that_cannot_be_made_is_lost_but_not_from_inside_the_call)
{
    static const struct {
        const char *digest;
        size_t count;
        const char *words;
    } cases[] = {
        {DIGEST("f"), 1, "has not been imported"},
        {"../../etc", 1, "hex digits"},
        {BASE_DIGEST, 0, "1 to 128 layers"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        AUTO_BOX box =
            box_take((struct layer_list){&cases[i].digest, .count = cases[i].count}, &usual_limits);
        assert_false(box->lost);
        rig_await(&box->lost);
        assert_false(box->ready || box->lease_expired);
        assert_contains(box->loss.message, cases[i].words);
    }
}

TEST(a_sandbox_dies_at_its_deadline_though_the_worker_is_frozen)
{
    AUTO_BOX box = box_new(&usual_limits);
    int64_t user = start_sleeping(box);
    sandbox_renew(box->sandbox, clock_boot_ms() + 200);
    sandbox_renew(box->sandbox, clock_boot_ms() + HOUR_MS);
    rig_idle(400);
    assert_true(is_sleeping(user));

    sandbox_renew(box->sandbox, clock_boot_ms() + 100);
    assert_dies(user);
    rig_await(&box->lost);
    assert_true(box->lease_expired);
    assert_false(box->exited);
}

TEST(a_deadline_that_passes_before_the_start_runs_nothing)
{
    AUTO_BOX box = box_take(BASE_LAYERS, &usual_limits);
    sandbox_renew(box->sandbox, clock_boot_ms() - 1);
    rig_await(&box->lost);
    assert_true(box->lease_expired);
    assert_false(box->ready);
}

TEST(one_that_is_handed_over_has_its_new_holders_deadline)
{
    static const struct sandbox_events events = {box_on_ready, box_on_out_of_memory, box_on_lost};
    AUTO_BOX box = box_new(&usual_limits);
    box->ready = false;
    sandbox_hand_over(box->sandbox, clock_boot_ms() + HOUR_MS, &events, box);
    box_await(box, &box->ready);

    box->ready = false;
    sandbox_hand_over(box->sandbox, clock_boot_ms() - 1, &events, box);
    rig_await(&box->lost);
    assert_true(box->lease_expired);
    assert_false(box->ready);
}

TEST(a_release_kills_and_is_safe_at_any_moment)
{
    struct box *box = box_new(&usual_limits);
    int64_t user = start_sleeping(box);
    box_drop(&box);
    assert_dies(user);

    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        struct limits limits = usual_limits;
        limits.memory_bytes -= g_rand_int_range(dice, 0, 2) * MIB;
        box = box_take(BASE_LAYERS, &limits);
        int steps = g_rand_int_range(dice, 0, 5);
        if (steps >= 1) {
            box_await(box, &box->ready);
        }
        if (steps >= 2) {
            box_start(box, (struct command){.argv = WORDS("yes")});
        }
        if (steps >= 3) {
            box_await_output(box);
        }
        if (steps >= 4) {
            sandbox_measure(box->sandbox, box_on_measured, box);
            sandbox_renew(box->sandbox, 0);
        }
        box_drop(&box);
    }
    box = box_new(&usual_limits);
    assert_string_equal(box_output(box, SH("echo well")), "well\n");
    box_drop(&box);
}

static void release_at_once(void *context, G_GNUC_UNUSED enum output_stream stream,
                            G_GNUC_UNUSED const void *data, G_GNUC_UNUSED size_t size)
{
    struct box *box = context;
    assert_non_null(box->sandbox);
    g_clear_pointer(&box->sandbox, sandbox_release);
    box->lost = true;
}

TEST(no_callback_follows_a_release_from_inside_one)
{
    static const struct command_events events = {release_at_once, box_on_exited, NULL};
    AUTO_BOX box = box_new(&usual_limits);
    struct command command = {WORDS("sh", "-c", "echo a; echo b >&2"), .env = usual_env};
    struct error err;
    assert_ok(sandbox_exec(box->sandbox, &command, &events, box, &err));
    /* So that its output and its exit are read together. */
    g_usleep(200000);
    rig_await(&box->lost);
    rig_idle(50);
    assert_false(box->exited);
}

static GStrv children_of(const char *pid)
{
    g_autofree char *script = g_strdup_printf(
        "grep -ls '^PPid:.%s$' /proc/[0-9]*/status | cut -d/ -f3 | grep -vx $$ >children || :",
        pid);
    g_autofree char *path = g_build_filename(rig.data_dir, "children", NULL);
    g_autofree char *text = NULL;
    assert_true(host_succeeds(script) && g_file_get_contents(path, &text, NULL, NULL));
    return g_strsplit(g_strchomp(text), "\n", -1);
}

static char *launcher_pid(void)
{
    g_autofree char *self = g_strdup_printf("%d", getpid());
    g_auto(GStrv) children = children_of(self);
    assert_int_equal(g_strv_length(children), 1);
    return g_strdup(children[0]);
}

static void await_keepers(guint count)
{
    g_autofree char *launcher = launcher_pid();
    for (int64_t deadline_ms = clock_boot_ms() + MINUTE_MS; clock_boot_ms() < deadline_ms;) {
        rig_idle(50);
        g_auto(GStrv) keepers = children_of(launcher);
        if (g_strv_length(keepers) == count) {
            return;
        }
    }
    fail_msg("there never were %u keepers", count);
}

TEST(the_pool_replaces_what_is_taken_and_keeps_to_its_bound)
{
    rig_stop_launcher();
    rig_start_launcher();
    sandbox_pool_keep_warm(rig.pool, BASE_LAYERS, &usual_limits, 3);
    await_keepers(3);
    struct box *boxes[RIG_IDLE_MAX];
    for (size_t i = 0; i < RIG_IDLE_MAX; i++) {
        boxes[i] = box_new(&usual_limits);
    }
    await_keepers(RIG_IDLE_MAX + 3);
    for (size_t i = 0; i < RIG_IDLE_MAX; i++) {
        box_drop(&boxes[i]);
    }
    await_keepers(RIG_IDLE_MAX + 3);
}

TEST(sandboxes_die_with_their_launcher_and_the_next_one_carries_on)
{
    struct box *box = box_new(&usual_limits);
    int64_t user = start_sleeping(box);
    g_autofree char *launcher = launcher_pid();
    assert_int_equal(kill((pid_t)strtol(launcher, NULL, 10), SIGKILL), 0);
    assert_dies(user);
    rig_await(&rig.launcher_lost);
    rig_await(&box->lost);
    assert_false(box->lease_expired);
    box_drop(&box);

    rig_stop_launcher();
    rig_start_launcher();
    box = box_new(&usual_limits);
    assert_string_equal(box_output(box, SH("echo well")), "well\n");
    box_drop(&box);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_passes_its_check),
        cmocka_unit_test(a_launcher_that_cannot_start_says_why),
        cmocka_unit_test(layers_stack_with_their_owners_and_modes),
        cmocka_unit_test(a_layer_that_is_broken_or_not_vouched_for_never_appears),
        cmocka_unit_test(a_sandbox_that_cannot_be_made_is_lost_but_not_from_inside_the_call),
        cmocka_unit_test(a_sandbox_dies_at_its_deadline_though_the_worker_is_frozen),
        cmocka_unit_test(a_deadline_that_passes_before_the_start_runs_nothing),
        cmocka_unit_test(one_that_is_handed_over_has_its_new_holders_deadline),
        cmocka_unit_test(a_release_kills_and_is_safe_at_any_moment),
        cmocka_unit_test(no_callback_follows_a_release_from_inside_one),
        cmocka_unit_test(the_pool_replaces_what_is_taken_and_keeps_to_its_bound),
        cmocka_unit_test(sandboxes_die_with_their_launcher_and_the_next_one_carries_on),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
