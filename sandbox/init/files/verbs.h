/* The errands. Each order's `path` is absolute by now. "Facts" are FILE_FRAME_FACTS. */
#pragma once

#include "sandbox/init/files/talk.h"

typedef bool errand_verb(struct talk *talk, const struct file_order *order, struct error *err);

/* Gives its facts. */
errand_verb errand_stat;

/* Gives a folder's facts, and those of what it holds to `depth`: by name, each folder first. */
errand_verb errand_list;

/* Gives a regular file's facts, waits for a second order, and gives the data that it asks for. */
errand_verb errand_read;

/* Gives a folder's facts, and then its files, folders and links under their relative paths. */
errand_verb errand_pack;

/* Takes regular files, each with a path of its own, and gives the facts of each. */
errand_verb errand_write;

/* Takes what errand_pack() gives after its first frame, and gives the folder's facts. */
errand_verb errand_unpack;

/* These two make missing parents, and give the facts of the result. */
errand_verb errand_make_folder, errand_move;

/* Gives the facts of what it removes, with all that is in it. */
errand_verb errand_remove;

/* Gives the folder's facts once it is watched, and then changes until it is killed. */
errand_verb errand_watch;

/* Leaves a process that collects changes. Gives facts whose `path` is the id of that watcher. */
errand_verb errand_start_watcher;

/* The first gives the changes since it last asked the watcher `other`. The second ends that. */
errand_verb errand_poll_watcher, errand_stop_watcher;
