/*
 * The folder of `mayfly serve`:
 *
 *   client.env         the URL and the key, for whoever started it
 *   private/           closed to all but root, and so to others of the worker's account
 *   private/key
 *   private/secrets_key
 *   private/redis/
 *   private/objects/
 *   worker/            caches
 */
#pragma once

#include "lib/blob/blob.h"
#include "worker/host.h"

/* Everything here needs root, but for data_folder_write_client_env(). */
struct data_folder {
    char *path, *worker_path;
    int private_fd; /* holds the lock that keeps a second server out */
    int redis_fd, client_env_fd;
};

/* Makes what is missing. Close the folder whether or not this succeeds. */
bool data_folder_open(struct data_folder *folder, const char *path, struct error *err);
void data_folder_close(struct data_folder *folder);

/* Gives Redis's and the store's folders to the account, and opens them and client.env. */
struct blob_store *data_folder_hand_over(struct data_folder *folder, struct account account,
                                         struct error *err);

/* The key in private/NAME, made the first time. To be freed. */
char *data_folder_key(const struct data_folder *folder, const char *name, struct error *err);

bool data_folder_write_client_env(const struct data_folder *folder, const char *url,
                                  const char *key, struct error *err);
