/* Running another program for what it prints. */
#pragma once

#include "base/arena.h"

/* Runs `arguments`, which end with NULL, in the C locale and with `input` as its stdin. Unless it
 * exits with 0, the error quotes its stderr. A program named without a slash is looked for on PATH,
 * and if it is missing the error names its Debian package. */
Error capture_output(Arena *arena, const char *package, const char *const *arguments,
                     const char *input, char **output);
