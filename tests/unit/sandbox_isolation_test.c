#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "tests/unit/sandbox_rig.h"

TEST(every_namespace_is_its_own)
{
    static const char *const names[] = {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"};
    AUTO_BOX box = box_new(&usual_limits);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_strconcat("/proc/self/ns/", names[i], NULL);
        g_autofree char *hosts = g_file_read_link(path, NULL);
        const char *its = box_output(box, (struct command){.argv = WORDS("readlink", "-n", path)});
        assert_contains(its, names[i]);
        assert_string_not_equal(its, hosts);
    }
    assert_string_equal(box_output(box, SH("uname -n")), "mayfly\n");
}

TEST(two_sandboxes_have_ids_of_their_own)
{
    AUTO_BOX one = box_new(&usual_limits);
    AUTO_BOX other = box_new(&usual_limits);
    struct command first_id = SH("read inside outside count </proc/self/uid_map; echo $outside");
    int64_t ones = strtoll(box_output(one, first_id), NULL, 10);
    int64_t others = strtoll(box_output(other, first_id), NULL, 10);
    assert_true(MIN(ones, others) >= 1879048192);
    assert_true(llabs(ones - others) >= 65536);
}

TEST(the_network_is_a_loopback_that_is_not_the_hosts)
{
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    g_autofree char *script = g_strdup_printf("from socket import *\n"
                                              "place = ('127.0.0.1', %u)\n"
                                              "print(socket().connect_ex(place) != 0)\n"
                                              "server = create_server(place)\n"
                                              "print(socket().connect_ex(place))\n"
                                              "print(len(open('/proc/net/route').readlines()[1:]))",
                                              ntohs(address.sin_port));
    AUTO_BOX box = box_new(&usual_limits);
    assert_string_equal(box_output(box, PYTHON(script)), "True\n0\n0\n");
}

TEST(root_has_few_capabilities_and_the_user_none)
{
    AUTO_BOX box = box_new(&usual_limits);
    const char *script =
        "grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2";
    assert_string_equal(box_output(box, SH(script)), "0000000000000000\n00000000800405fb\n1\n2\n");
    assert_string_equal(box_output(box, ROOT_SH(script)),
                        "00000000800405fb\n00000000800405fb\n1\n2\n");
}

/* The arguments make no sense, so a call that got through would fail in another way. */
TEST(the_filter_refuses_what_is_not_listed)
{
    static const struct {
        long number, first, second;
        int errnum;
    } calls[] = {
        {SYS_mount, 0, 0, ENOSYS},
        {SYS_fsopen, 0, 0, ENOSYS},
        {SYS_setns, -1, 0, ENOSYS},
        {SYS_clone3, 0, 0, ENOSYS},
        {SYS_bpf, -1, 0, ENOSYS},
        {SYS_keyctl, -1, 0, ENOSYS},
        {SYS_perf_event_open, 0, 0, ENOSYS},
        {SYS_userfaultfd, -1, 0, ENOSYS},
        {SYS_io_uring_setup, 0, 0, ENOSYS},
        {SYS_open_by_handle_at, -1, 0, ENOSYS},
        {SYS_unshare, CLONE_NEWUSER | 1, 0, ENOSYS},
        {SYS_clone, CLONE_NEWUSER | CLONE_FS, 0, ENOSYS},
        {SYS_socket, AF_VSOCK, -1, ENOSYS},
        {SYS_socket, AF_ALG, -1, ENOSYS},
        {SYS_socket, AF_PACKET, -1, ENOSYS},
        {SYS_ioctl, -1, TIOCSTI, EPERM},
        {SYS_ioctl, -1, TIOCSTI | 1L << 32, EPERM},
        {SYS_ioctl, -1, TIOCGWINSZ, EBADF},
        {SYS_socket, AF_INET, -1, EINVAL},
        {SYS_close, -1, 0, EBADF},
    };
    g_autoptr(GString) script =
        g_string_new("from ctypes import *\nc = CDLL(None, use_errno=True)");
    g_autoptr(GString) wanted = g_string_new("");
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        g_string_append_printf(
            script, "\nprint(%zu, c.syscall(%ld, c_long(%ld), c_long(%ld), 0, 0, 0), get_errno())",
            i, calls[i].number, calls[i].first, calls[i].second);
        g_string_append_printf(wanted, "%zu -1 %d\n", i, calls[i].errnum);
    }
    AUTO_BOX box = box_new(&usual_limits);
    assert_string_equal(box_output(box, ROOT_PYTHON(script->str)), wanted->str);
}

TEST(ordinary_programs_work_under_the_filter)
{
    AUTO_BOX box = box_new(&usual_limits);
    box_output(box, PYTHON("import asyncio, multiprocessing, os, ssl, threading\n"
                           "thread = threading.Thread(); thread.start(); thread.join()\n"
                           "assert multiprocessing.Pool(2).map(abs, [-1]) == [1]\n"
                           "asyncio.run(asyncio.sleep(0))\n"
                           "assert os.isatty(os.openpty()[1])"));
    box_output(box, SH("git init -q r; cd r; date >f; git add f; tar cz . | tar tz; sync"));
    box_output(box,
               ROOT_SH("useradd -m other; su other -c 'touch ~/file'; mv /etc/apt /etc/moved"));
}

TEST(the_host_is_out_of_sight)
{
    AUTO_BOX box = box_new(&usual_limits);
    assert_string_equal(
        box_output(box, ROOT_SH("echo /dev/* /sys/*")),
        "/dev/fd /dev/full /dev/null /dev/ptmx /dev/pts /dev/random /dev/shm "
        "/dev/stderr /dev/stdin /dev/stdout /dev/tty /dev/urandom /dev/zero /sys/devices\n");
    box_output(box, ROOT_SH("for f in kcore keys timer_list sysrq-trigger; do\n"
                            "    test -c /proc/$f || test ! -e /proc/$f\n"
                            "done\n"
                            "grep -q ' /proc/sys ro,' /proc/self/mountinfo\n"
                            "grep -q ' /dev ro,' /proc/self/mountinfo"));
    assert_null(strstr(box_output(box, ROOT_SH("cat /proc/self/mountinfo")), rig.data_dir));
}

TEST(root_cannot_disturb_init)
{
    AUTO_BOX box = box_new(&usual_limits);
    const char *script = "import os, resource\n"
                         "for signal in range(1, 32): os.kill(1, signal)\n"
                         "for look in (lambda: os.readlink('/proc/1/fd/3'),\n"
                         "             lambda: open('/proc/1/mem'),\n"
                         "             lambda: resource.prlimit(1, resource.RLIMIT_NOFILE)):\n"
                         "    try: look()\n"
                         "    except PermissionError: print('refused')";
    assert_string_equal(box_output(box, ROOT_PYTHON(script)), "refused\nrefused\nrefused\n");
    assert_string_equal(box_output(box, SH("echo alive")), "alive\n");
}

/* With one keeper for this disk size, each sandbox follows the last in the same slot. */
static void assert_forgotten(const char *litter)
{
    struct limits limits = usual_limits;
    limits.disk_bytes = 100 * MIB;
    limits.processes = 4;
    struct command survey = SH("cat /proc/self/uid_map /proc/sysvipc/shm /etc/passwd\n"
                               "ls -A / /job /job/out /tmp /dev/shm /dev; stat -c %a:%u / /job\n"
                               "df --output=avail,iavail /");
    struct box *box = box_new(&limits);
    g_autofree char *pristine = g_strdup(box_output(box, survey));
    box_run(box, SH("for i in 1 2 3 4; do sleep 100 & done"));
    assert_true(box_measure(box).hit_process_limit);
    box_output(box, ROOT_SH(litter));
    box_drop(&box);

    box = box_new(&limits);
    struct sandbox_usage usage = box_measure(box);
    assert_false(usage.hit_process_limit);
    assert_in_range(usage.cpu_ms, 0, 20);
    assert_in_range(usage.peak_memory_bytes, 0, 2 * MIB);
    assert_string_equal(box_output(box, survey), pristine);
    box_drop(&box);
}

/* A root that was not written to is kept, so the slightest change has to be noticed. */
TEST(no_change_passes_for_an_untouched_root)
{
    static const char *const changes[] = {"chmod 700 /",
                                          "chown 7 /",
                                          "touch -d 2001-01-01 /",
                                          "touch /f; rm /f",
                                          "chmod 600 /etc/passwd",
                                          "rmdir /job/out",
                                          "true"};
    struct limits limits = usual_limits;
    limits.disk_bytes = 200 * MIB;
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        for (int idle = 0; idle < 10; idle++) {
            struct box *box = box_new(&limits);
            assert_string_equal(box_output(box, SH("stat -c %a:%u / /etc/passwd /job/out\n"
                                                   "find / -maxdepth 0 -mtime +1")),
                                "755:0\n644:0\n755:1000\n");
            box_drop(&box);
        }
        struct box *box = box_new(&limits);
        box_output(box, ROOT_SH(changes[i]));
        box_drop(&box);
    }
}

TEST(nothing_of_a_job_is_left_for_the_next)
{
    assert_forgotten("touch /a /job/b /job/out/c /tmp/d /dev/shm/e; ipcmk -M 4096\n"
                     "echo x >>/etc/passwd; rm -r /opt; ln -s / /tmp/up; chmod 700 / /job");
    assert_forgotten("mkdir -p /tmp/$(seq -s/ 700); chmod 0 /tmp/1");
    assert_forgotten("head -c 60M /dev/zero >/tmp/big");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_namespace_is_its_own),
        cmocka_unit_test(two_sandboxes_have_ids_of_their_own),
        cmocka_unit_test(the_network_is_a_loopback_that_is_not_the_hosts),
        cmocka_unit_test(root_has_few_capabilities_and_the_user_none),
        cmocka_unit_test(the_filter_refuses_what_is_not_listed),
        cmocka_unit_test(ordinary_programs_work_under_the_filter),
        cmocka_unit_test(the_host_is_out_of_sight),
        cmocka_unit_test(root_cannot_disturb_init),
        cmocka_unit_test(no_change_passes_for_an_untouched_root),
        cmocka_unit_test(nothing_of_a_job_is_left_for_the_next),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
