#include "sandbox/init/account.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/message.h"
#include "sandbox/init/child.h"
#include "sandbox/init/privilege.h"

#define TABLE_MAX_BYTES (4 * MIB)
#define NO_ID (-1)

void account_close_table(FILE **table)
{
    if (*table) {
        fclose(*table);
    }
}

/* A template may have a FIFO or a device there. */
FILE *account_open_table(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    bool is_sound = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                    status.st_size <= TABLE_MAX_BYTES;
    return is_sound ? fdopen(fd_steal(&fd), "r") : NULL;
}

static long number_in(const char *text)
{
    return *text && strspn(text, "0123456789") == strlen(text) ? strtol(text, NULL, 10) : NO_ID;
}

static long find_user(const char *name, struct account *account)
{
    long number = number_in(name);
    CLEANUP(account_close_table) FILE *table = account_open_table("/etc/passwd");
    for (const struct passwd *row; table && (row = fgetpwent(table));) {
        if (number == NO_ID ? strcmp(row->pw_name, name) == 0 : row->pw_uid == number) {
            account->gid = row->pw_gid;
            snprintf(account->name, sizeof account->name, "%s", row->pw_name);
            snprintf(account->home, sizeof account->home, "%s", row->pw_dir ?: "");
            return row->pw_uid;
        }
    }
    return strcmp(name, "root") == 0 ? 0 : number;
}

static long find_group(const char *name)
{
    long number = number_in(name);
    CLEANUP(account_close_table)
    FILE *table = number == NO_ID ? account_open_table("/etc/group") : NULL;
    for (const struct group *row; table && (row = fgetgrent(table));) {
        if (strcmp(row->gr_name, name) == 0) {
            return row->gr_gid;
        }
    }
    return strcmp(name, "root") == 0 ? 0 : number;
}

static void find_memberships(struct account *account)
{
    CLEANUP(account_close_table)
    FILE *table = *account->name ? account_open_table("/etc/group") : NULL;
    for (const struct group *row; table && (row = fgetgrent(table));) {
        for (char **member = row->gr_mem; *member; member++) {
            if (strcmp(*member, account->name) == 0 && row->gr_gid <= SANDBOX_ID_MAX &&
                account->group_count < ACCOUNT_GROUPS_MAX) {
                account->groups[account->group_count++] = row->gr_gid;
            }
        }
    }
}

bool account_find(const char *spec, struct account *account, struct error *err)
{
    if (*spec == '\0') {
        *account = (struct account){SANDBOX_USER_ID, SANDBOX_USER_ID, .group_count = 0};
        return true;
    }
    *account = (struct account){0};
    char user[sizeof account->name];
    const char *colon = strchr(spec, ':');
    snprintf(user, sizeof user, "%.*s", (int)strcspn(spec, ":"), spec);
    long uid = find_user(user, account);
    long gid = colon ? find_group(colon + 1) : account->gid;
    if (uid < 0 || uid > SANDBOX_ID_MAX || gid < 0 || gid > SANDBOX_ID_MAX) {
        error_record(err, ERROR_INVALID, "the template has no user \"%s\"", spec);
        err->errnum = START_NO_USER;
        return false;
    }
    account->uid = (uid_t)uid;
    account->gid = (gid_t)gid;
    if (!colon) {
        find_memberships(account);
    }
    return true;
}

static bool hand_over(const struct account *account, bool is_for_job)
{
    bool done = true;
    /* See pipes.h. */
    for (int fd = STDIN_FILENO; done && fd <= STDERR_FILENO; fd++) {
        done =
            fchown(fd, account->uid, account->gid) == 0 || (fd == STDIN_FILENO && errno == EPERM);
    }
    /* Root can write there as it is, and a root that nothing was written to serves again. */
    return done && (!is_for_job || account->uid == 0 || account->uid == SANDBOX_USER_ID ||
                    (lchown("/job", account->uid, account->gid) == 0 &&
                     lchown("/job/out", account->uid, account->gid) == 0));
}

static bool become(const char *spec, struct account *account, bool is_for_job, struct error *err)
{
    /* From here on, paths are a job's choice, and /proc/self/fd must lead to nothing of init's. */
    if (close_range(CHILD_CONTROL_FD + 1, LAST_FD, 0) < 0) {
        return error_from_errno(err, "close init's descriptors");
    }
    if (!privilege_renounce(err) || !account_find(spec, account, err)) {
        return false;
    }
    uid_t uid = account->uid;
    gid_t gid = account->gid;
    if (!hand_over(account, is_for_job) ||
        (account->group_count > 0 && setgroups(account->group_count, account->groups) < 0) ||
        setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0) {
        return error_from_errno(err, "become user %u", uid);
    }
    return true;
}

bool account_become(const char *spec, struct account *account, struct error *err)
{
    return become(spec, account, false, err);
}

bool account_assume(const char *spec, struct account *account, struct error *err)
{
    return become(spec, account, true, err);
}
