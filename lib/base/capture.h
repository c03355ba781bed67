/* Running another program for what it prints. */
#pragma once

#include "base/arena.h"

/* Runs `arguments`, which end with NULL, with `input` as its stdin. Unless it exits with 0, the
 * error quotes its stderr. A program named without a slash is looked for on PATH. */
Error capture_output(Arena *arena, const char *const *arguments, const char *input, char **output);
