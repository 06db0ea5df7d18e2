/* The tasks of a live sandbox, at the channel. tests/e2e/test_sandbox_commands.py has the rest. */

#include "tests/unit/sandbox_rig.h"
#include "worker/sandbox/live_task.h"

/* A task, and all that it has reported. */
struct watch {
    struct task *task;
    GString *out;
    bool has_started, has_output, has_output_ended, has_room, is_over;
    struct command_exit exit;
    struct error failure;
};

static void on_output(void *context, G_GNUC_UNUSED enum output_stream stream, const void *data,
                      size_t size)
{
    struct watch *watch = context;
    g_string_append_len(watch->out, data, (gssize)size);
    watch->has_output = true;
}

static void on_exited(void *context, const struct command_exit *exit)
{
    struct watch *watch = context;
    watch->exit = *exit;
    watch->is_over = true;
}

static void on_started(void *watch, G_GNUC_UNUSED int pid)
{
    ((struct watch *)watch)->has_started = true;
}

static void on_room(void *watch)
{
    ((struct watch *)watch)->has_room = true;
}

static void on_output_ended(void *watch)
{
    ((struct watch *)watch)->has_output_ended = true;
}

static void on_done(void *context, const struct error *err)
{
    struct watch *watch = context;
    watch->failure = err ? *err : watch->failure;
    watch->is_over = true;
}

static const struct live_task_events events = {
    {on_output, on_exited, NULL}, on_started, on_room, on_output_ended, on_done};

static struct watch *watch_new(void)
{
    struct watch *watch = g_new0(struct watch, 1);
    watch->out = g_string_new("");
    return watch;
}

static void watch_drop(struct watch **watch)
{
    if (!(*watch)->is_over) {
        task_abandon((*watch)->task);
    }
    g_string_free((*watch)->out, true);
    g_free(*watch);
}

#define AUTO_WATCH CLEANUP(watch_drop) struct watch *

static struct box *live_box_new(void)
{
    struct layer_list layers = BASE_LAYERS;
    layers.is_live = true;
    struct box *box = box_take(layers, &usual_limits);
    box_await(box, &box->ready);
    return box;
}

static struct watch *spawn(struct box *box, const char *const *argv)
{
    struct spawn_message message = {.exec = {"user", "", argv, .env = usual_env}};
    struct watch *watch = watch_new();
    struct error err;
    assert_ok(watch->task = sandbox_spawn(box->sandbox, &message, &events, watch, &err));
    return watch;
}

static struct watch *connect_to(struct box *box, uint16_t port)
{
    struct watch *watch = watch_new();
    struct error err;
    assert_ok(watch->task = sandbox_connect(box->sandbox, port, &events, watch, &err));
    return watch;
}

/* Serves one connection, to which `answer`, in Python, has `peer` for a socket. */
static struct watch *serve(struct box *box, const char *host, const char *answer)
{
    g_autofree char *program =
        g_strdup_printf("from socket import *\n"
                        "server = create_server(('%s', 8000), family=%s, backlog=1024)\n"
                        "print(flush=True)\n"
                        "peer = server.accept()[0]\n%s",
                        host, strchr(host, ':') ? "AF_INET6" : "AF_INET", answer);
    struct watch *server = spawn(box, WORDS("python3", "-c", program));
    box_await(box, &server->has_output);
    return server;
}

static void write_all(struct box *box, struct watch *watch, const char *data, size_t size)
{
    for (size_t sent = 0; sent < size; sent += 100000) {
        task_write(watch->task, data + sent, MIN(size - sent, 100000));
        watch->has_room = task_has_room(watch->task);
        box_await(box, &watch->has_room);
    }
    task_end_input(watch->task);
}

TEST(streamed_input_and_output_are_exact_beside_a_task_that_is_stuck)
{
    AUTO_BOX box = live_box_new();
    const size_t size = 5 * MIB + 3;
    g_autofree char *noise = noise_new(size);
    AUTO_WATCH stuck = spawn(box, WORDS("yes"));
    task_pause_output(stuck->task, true);
    task_write(stuck->task, noise, MIB);
    AUTO_WATCH copy = spawn(box, WORDS("cat"));
    write_all(box, copy, noise, size);
    box_await(box, &copy->is_over);
    assert_int_equal(copy->out->len, size);
    assert_memory_equal(copy->out->str, noise, size);
    assert_false(task_has_room(stuck->task));
    assert_true(stuck->out->len <= 256 * KIB);
}

TEST(input_that_nobody_will_read_is_dropped)
{
    AUTO_BOX box = live_box_new();
    g_autofree char *noise = noise_new(2 * MIB);
    AUTO_WATCH deaf = spawn(box, WORDS("sh", "-c", "exec sleep 1000 <&-"));
    write_all(box, deaf, noise, 2 * MIB);
    assert_false(deaf->is_over);
}

TEST(a_task_that_cannot_start_fails_alone)
{
    AUTO_BOX box = live_box_new();
    AUTO_WATCH missing = spawn(box, WORDS("no-such-program"));
    AUTO_WATCH errand = watch_new();
    struct exec_message message = {"nobody-at-all", "", .argv = WORDS("mayfly:read")};
    struct error err;
    assert_ok(errand->task = sandbox_errand(box->sandbox, &message, &events, errand, &err));
    AUTO_WATCH sound = spawn(box, WORDS("pwd"));
    box_await(box, &missing->is_over);
    box_await(box, &errand->is_over);
    box_await(box, &sound->is_over);
    assert_false(missing->has_started);
    assert_int_equal(missing->failure.errnum, ENOENT);
    assert_int_equal(errand->failure.kind, ERROR_INVALID);
    assert_non_null(strstr(errand->failure.message, "nobody-at-all"));
    assert_string_equal(sound->out->str, "/home/user\n");
}

TEST(errands_are_bounded_and_start_while_commands_have_every_process)
{
    AUTO_BOX box = live_box_new();
    AUTO_WATCH bomb = spawn(box, WORDS("bash", "-c", "while :; do sleep 1000 & done"));
    box_await(box, &bomb->has_output);
    struct exec_message message = {"user", "", .argv = WORDS("mayfly:read")};
    struct watch *errands[ERRANDS_MAX];
    struct error err;
    for (size_t i = 0; i < ERRANDS_MAX; i++) {
        errands[i] = watch_new();
        assert_ok(errands[i]->task =
                      sandbox_errand(box->sandbox, &message, &events, errands[i], &err));
    }
    assert_fails(sandbox_errand(box->sandbox, &message, &events, NULL, &err), ERROR_OVER_QUOTA,
                 "128");
    for (size_t i = 0; i < ERRANDS_MAX; i++) {
        AUTO_WATCH errand = errands[i];
        task_end_input(errand->task);
        box_await(box, &errand->is_over);
        /* It ran, and found no order. */
        assert_int_equal(errand->failure.kind, ERROR_INVALID);
    }
}

TEST(a_connection_ends_each_way_by_itself)
{
    AUTO_BOX box = live_box_new();
    const size_t size = 3 * MIB + 1;
    g_autofree char *noise = noise_new(size);
    const char *const hosts[] = {"127.0.0.1", "::1"};
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++) {
        AUTO_WATCH server = serve(box, hosts[i], "peer.sendall(peer.makefile('rb').read())");
        AUTO_WATCH client = connect_to(box, 8000);
        write_all(box, client, noise, size);
        box_await(box, &client->is_over);
        box_await(box, &server->is_over);
        assert_true(client->has_started && client->has_output_ended);
        assert_int_equal(client->failure.kind, 0);
        assert_int_equal(client->out->len, size);
        assert_memory_equal(client->out->str, noise, size);
    }
}

TEST(connections_are_bounded_and_init_outlives_all_of_them_stalling)
{
    AUTO_BOX box = live_box_new();
    g_autofree char *noise = noise_new(512 * KIB);
    AUTO_WATCH server = serve(box, "127.0.0.1", "import signal; signal.pause()");
    struct watch *clients[CONNECTIONS_MAX];
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        clients[i] = connect_to(box, 8000);
        box_await(box, &clients[i]->has_started);
        task_write(clients[i]->task, noise, 512 * KIB);
    }
    struct error err;
    assert_fails(sandbox_connect(box->sandbox, 8000, &events, NULL, &err), ERROR_OVER_QUOTA, "512");
    AUTO_WATCH beside = spawn(box, WORDS("echo", "fine"));
    box_await(box, &beside->is_over);
    assert_string_equal(beside->out->str, "fine\n");
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        watch_drop(&clients[i]);
    }
}

TEST(a_closed_port_and_a_reset_are_failures)
{
    AUTO_BOX box = live_box_new();
    AUTO_WATCH refused = connect_to(box, 8000);
    box_await(box, &refused->is_over);
    assert_false(refused->has_started);
    assert_int_equal(refused->failure.errnum, ECONNREFUSED);

    AUTO_WATCH server = serve(box, "127.0.0.1", "peer.recv(1, MSG_PEEK)");
    AUTO_WATCH reset = connect_to(box, 8000);
    task_write(reset->task, "unread", 6);
    box_await(box, &reset->is_over);
    assert_false(reset->has_output_ended);
    assert_int_equal(reset->failure.errnum, ECONNRESET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streamed_input_and_output_are_exact_beside_a_task_that_is_stuck),
        cmocka_unit_test(input_that_nobody_will_read_is_dropped),
        cmocka_unit_test(a_task_that_cannot_start_fails_alone),
        cmocka_unit_test(errands_are_bounded_and_start_while_commands_have_every_process),
        cmocka_unit_test(a_connection_ends_each_way_by_itself),
        cmocka_unit_test(connections_are_bounded_and_init_outlives_all_of_them_stalling),
        cmocka_unit_test(a_closed_port_and_a_reset_are_failures),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
