#include <signal.h>

#include "tests/unit/sandbox_rig.h"

TEST(a_command_has_its_own_streams_and_exit_code)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_run(box, SH("echo out; echo errors >/dev/stderr; echo more >>/dev/stdout; exit 7"));
    assert_string_equal(box->out->str, "out\nmore\n");
    assert_string_equal(box->errors->str, "errors\n");
    assert_int_equal(box->exit.code, 7);
    assert_int_equal(box->exit.signal, 0);
    assert_true(box->exit.nothing_to_collect);
    assert_false(box->exit.disk_full);
}

TEST(a_command_starts_in_job_as_the_user_with_only_its_own_variables)
{
    AUTO_BOX box = box_new(&usual_limits);
    assert_string_equal(box_output(box, SH("pwd; id -u; id -G; umask; stat -c %u:%a . out /tmp /")),
                        "/job\n1000\n1000\n0022\n1000:755\n1000:755\n0:1777\n0:755\n");
    struct command env = {.argv = WORDS("env"), .env = WORDS("PATH=/usr/bin", "A=b c")};
    assert_string_equal(box_output(box, env), "PATH=/usr/bin\nA=b c\n");
    assert_string_equal(box_output(box, ROOT_SH("id -u; touch /etc/new; stat -c %u /etc/passwd")),
                        "0\n0\n");
}

TEST(a_command_that_cannot_start_gives_the_errno)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_run(box, (struct command){.argv = WORDS("no-such-program")});
    assert_int_equal(box->exit.start_errno, ENOENT);
    box_run(box, (struct command){.argv = WORDS("/etc/passwd")});
    assert_int_equal(box->exit.start_errno, EACCES);
    box_run(box, (struct command){.argv = WORDS("true"), .env = WORDS("PATH=/nowhere")});
    assert_int_equal(box->exit.start_errno, ENOENT);
}

TEST(a_long_command_runs_and_a_longer_one_is_refused)
{
    AUTO_BOX box = box_new(&usual_limits);
    g_autofree char *word = g_strnfill(100000, 'x');
    const char *argv[24] = {"sh", "-c", "echo $# ${#1}"};
    for (size_t i = 3; i < 18; i++) {
        argv[i] = word;
    }
    assert_string_equal(box_output(box, (struct command){.argv = argv}), "14 100000\n");
    argv[18] = word;
    struct error err;
    struct command longer = {.argv = argv, .env = usual_env};
    assert_fails(sandbox_exec(box->sandbox, &longer, NULL, NULL, &err), ERROR_TOO_LARGE, "1.5MiB");
}

TEST(input_and_output_are_exact_beyond_any_window)
{
    AUTO_BOX box = box_new(&usual_limits);
    const size_t size = 5 * MIB + 3;
    g_autofree char *noise = noise_new(size);
    box_output(box,
               (struct command){WORDS("tee", "/dev/stderr"), .input = noise, .input_size = size});
    assert_int_equal(box->out->len, size);
    assert_memory_equal(box->out->str, noise, size);
    assert_true(g_string_equal(box->out, box->errors));

    struct command unread = {WORDS("head", "-c1"), .input = noise, .input_size = size};
    box_output(box, unread);
    assert_int_equal(box->out->len, 1);
    assert_string_equal(box_output(box, SH("wc -c")), "0\n");
}

TEST(input_can_be_streamed_and_is_hung_up_at_the_exit)
{
    AUTO_BOX box = box_new(&usual_limits);
    AUTO_CLOSE int fd = -1;
    box_start(box, (struct command){WORDS("head", "-n1"), .input_fd = &fd});
    assert_int_equal(write(fd, "hello\n", 6), 6);
    box_await(box, &box->exited);
    assert_string_equal(box->out->str, "hello\n");
    assert_int_equal(write(fd, "x", 1), -1);
    assert_int_equal(errno, EPIPE);
}

TEST(paused_output_holds_back_the_command_and_its_exit)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_start(box, SH("head -c 1000000 /dev/zero >&2 & sleep 0.2; echo still here; wait"));
    task_pause_output(box->task, true);
    box_await_output(box);
    rig_idle(100);
    assert_in_range(box->errors->len, 0, 256 * KIB);
    assert_false(box->exited);
    task_pause_output(box->task, false);
    box_await(box, &box->exited);
    assert_int_equal(box->errors->len, 1000000);
}

TEST(a_kill_ends_the_command_with_its_output_kept)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_start(box, SH("trap '' TERM; echo started; sleep 1000"));
    box_await_output(box);
    sandbox_kill(box->sandbox);
    box_await(box, &box->exited);
    assert_int_equal(box->exit.signal, SIGKILL);
    assert_int_equal(box->exit.code, -1);
    assert_string_equal(box->out->str, "started\n");
    assert_int_equal(box_measure(box).oom_kills, 0);
}

TEST(a_disk_of_a_terabyte_costs_the_host_little)
{
    struct limits limits = usual_limits;
    limits.disk_bytes = TIB;
    AUTO_BOX box = box_new(&limits);
    int64_t free_kib = strtoll(box_output(box, SH("df --output=avail / | tail -1")), NULL, 10);
    assert_in_range(free_kib * KIB, TIB - 16 * MIB, TIB + MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_has_its_own_streams_and_exit_code),
        cmocka_unit_test(a_command_starts_in_job_as_the_user_with_only_its_own_variables),
        cmocka_unit_test(a_command_that_cannot_start_gives_the_errno),
        cmocka_unit_test(a_long_command_runs_and_a_longer_one_is_refused),
        cmocka_unit_test(input_and_output_are_exact_beyond_any_window),
        cmocka_unit_test(input_can_be_streamed_and_is_hung_up_at_the_exit),
        cmocka_unit_test(paused_output_holds_back_the_command_and_its_exit),
        cmocka_unit_test(a_kill_ends_the_command_with_its_output_kept),
        cmocka_unit_test(a_disk_of_a_terabyte_costs_the_host_little),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
