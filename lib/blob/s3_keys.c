#include "lib/blob/s3_keys.h"

#include "lib/base/clock.h"
#include "lib/base/units.h"

#define REREAD_MS SECOND_MS

struct s3_keys {
    struct kept_file *file; /* NULL if the key is fixed */
    char *profile;
    GMutex lock; /* for the rest, and for reading the file */
    struct s3_key key;
    int64_t read_ms;
    struct error trouble; /* of the last reading; its kind is 0 if there was none */
};

void s3_key_clear(struct s3_key *key)
{
    g_clear_pointer(&key->access_key, g_free);
    g_clear_pointer(&key->secret_key, g_free);
    g_clear_pointer(&key->session_token, g_free);
}

static void key_set(struct s3_key *key, const char *id, const char *secret, const char *token)
{
    s3_key_clear(key);
    *key =
        (struct s3_key){g_strdup(id), g_strdup(secret), token && *token ? g_strdup(token) : NULL};
}

static bool matches(const char *pattern, const char *text)
{
    return text && g_regex_match_simple(pattern, text, G_REGEX_DOLLAR_ENDONLY, 0);
}

/* The id and the token go into headers. */
static bool is_sound(const char *id, const char *secret, const char *token)
{
    return matches("^[!-~]+$", id) && matches("^.+$", secret) && matches("^[!-~]*$", token ?: "");
}

static char *entry(GKeyFile *file, const char *profile, const char *name)
{
    char *value = g_key_file_get_value(file, profile, name, NULL);
    return value ? g_strstrip(value) : NULL;
}

static bool read_file(struct s3_keys *keys, struct error *err)
{
    keys->read_ms = clock_boot_ms();
    g_autofree char *text = kept_file_read(keys->file, err);
    if (!text) {
        return false;
    }
    /* GLib's own complaint is not passed on, since it quotes the line. */
    g_autoptr(GKeyFile) file = g_key_file_new();
    if (!g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_NONE, NULL)) {
        return error_set(err, ERROR_INVALID, "it is not made of [PROFILE] and NAME = VALUE lines");
    }
    g_autofree char *id = entry(file, keys->profile, "aws_access_key_id");
    g_autofree char *secret = entry(file, keys->profile, "aws_secret_access_key");
    g_autofree char *token = entry(file, keys->profile, "aws_session_token");
    if (!is_sound(id, secret, token)) {
        return error_set(err, ERROR_INVALID,
                         "it needs aws_access_key_id and aws_secret_access_key under [%s], which "
                         "is s3.profile",
                         keys->profile);
    }
    key_set(&keys->key, id, secret, token);
    return true;
}

static bool take_first(struct s3_keys *keys, const struct s3_options *options, struct error *err)
{
    if (keys->file) {
        return read_file(keys, err) || error_wrap(err, "s3.credentials_file");
    }
    key_set(&keys->key, options->access_key, options->secret_key, options->session_token);
    bool is_usable = is_sound(options->access_key, options->secret_key, options->session_token);
    if (!is_usable && options->egress) {
        return error_set(err, ERROR_INVALID, "each of the bucket's secrets must hold one word");
    }
    return is_usable ||
           error_set(err, ERROR_INVALID,
                     "S3 needs an access key and a secret key, each on one line as a session token "
                     "is: check s3.access_key, s3.secret_key and s3.session_token");
}

struct s3_keys *s3_keys_new(const struct s3_options *options, struct error *err)
{
    struct s3_keys *keys = g_new0(struct s3_keys, 1);
    keys->file = options->credentials;
    keys->profile = g_strdup(options->profile ?: "default");
    g_mutex_init(&keys->lock);
    if (!take_first(keys, options, err)) {
        g_clear_pointer(&keys, s3_keys_free);
    }
    return keys;
}

void s3_keys_free(struct s3_keys *keys)
{
    if (keys) {
        s3_key_clear(&keys->key);
        g_mutex_clear(&keys->lock);
        g_free(keys->profile);
        g_free(keys);
    }
}

static void refresh(struct s3_keys *keys, int64_t older_than_ms)
{
    if (keys->file && clock_boot_ms() - keys->read_ms >= older_than_ms &&
        read_file(keys, &keys->trouble)) {
        keys->trouble.kind = 0;
    }
}

void s3_keys_get(struct s3_keys *keys, struct s3_key *key)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&keys->lock);
    refresh(keys, REREAD_MS);
    key_set(key, keys->key.access_key, keys->key.secret_key, keys->key.session_token);
}

bool s3_keys_replace(struct s3_keys *keys, const struct s3_key *key, struct error *err)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&keys->lock);
    refresh(keys, 0);
    if (g_strcmp0(key->access_key, keys->key.access_key) != 0 ||
        g_strcmp0(key->secret_key, keys->key.secret_key) != 0 ||
        g_strcmp0(key->session_token, keys->key.session_token) != 0) {
        return true;
    }
    if (keys->trouble.kind) {
        return error_wrap(err, "s3.credentials_file gives no new key (%s)", keys->trouble.message);
    }
    return error_wrap(err, "check %s",
                      keys->file ? "s3.credentials_file"
                                 : "s3.access_key, s3.secret_key and s3.session_token");
}
