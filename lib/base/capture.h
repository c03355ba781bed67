/* Running another program for what it prints. */
#pragma once

#include "base/arena.h"

#include <sys/types.h>

/* Runs `arguments`, which end with NULL, in the C locale and with `input` as its stdin. Unless it
 * exits with 0, the error quotes its stderr. A program named without a slash is looked for on PATH,
 * and if it is missing the error names its Debian package. */
Error capture_output(Arena *arena, const char *package, const char *const *arguments,
                     const char *input, char **output);

/* A file in memory that holds these bytes, to be read from its start; or -1, with errno set. */
int memory_file(const void *bytes, size_t length);

/* Starts a program with `files` as its first `count` descriptors. Returns 0 or an errno. */
int start_process(const char *const *arguments, char *const *environment, const int *files,
                  int count, pid_t *process);
