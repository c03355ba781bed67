/* How every output is written. A regular file is written beside its place and renamed over it, so
 * that no reader sees a part, a failure loses nothing, and a program that has the old one mapped
 * goes on. Symbolic links are followed, and stay. A FIFO, a device, or a descriptor of this process
 * such as /dev/stdout is written to as it is. */
#pragma once

#include "base/arena.h"

#include <sys/types.h>

typedef struct {
    const char *path;
    const void *bytes;
    size_t length;
    bool executable; /* if it is new */
} NewFile;

/* No file is replaced before all are written. */
Error files_write(const NewFile *files, int count);

/* The parts of that, for a file that is written in pieces. Each returns 0 or an errno. */
typedef struct {
    int descriptor;
    const char *target;    /* where the links lead */
    const char *temporary; /* NULL if there is nothing to rename */
} Draft;

/* The draft has the owner, group, ACL and mode of the file that it is to replace, as far as this
 * user may give them; else `mode`, less the umask. A caller that keeps other writers out says
 * `locked`: the draft is then at locked_draft_path, in place of any that a killed process left.
 * Even if it fails, end with draft_close. */
int draft_open(Arena *arena, const char *path, mode_t mode, bool locked, Draft *draft);

const char *locked_draft_path(Arena *arena, const char *path);

/* Puts it in place. The descriptor stays open. */
int draft_commit(Draft *draft);

/* Removes it, unless it was put in place. */
void draft_close(Draft *draft);

/* Returns 0 or an errno. */
int write_all(int descriptor, const void *bytes, size_t length);

/* Whether the open file is the one that the path leads to now. */
bool is_file_at(int descriptor, const char *path);
