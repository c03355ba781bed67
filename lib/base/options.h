/* A command's options, described once for parsing and for --help. Man pages and completion are
 * made from the help. pipelines/options.bash does the same for shell commands. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

enum { EXIT_USAGE = 2 };

/* Exactly one of the pointers is set, and what it points to holds the default. */
typedef struct {
    const char *name; /* one letter gives -n, more give --name */
    bool *flag;
    int64_t *integer; /* a whole number, 0 or more */
    double *number;   /* a finite number above 0 */
    const char **text;
    Strings *texts;    /* repeatable */
    const char *value; /* what --help calls the argument */
    const char *help;
} Option;

typedef struct {
    const char *name;     /* "build" */
    const char *operands; /* "[FILE...]" */
    const char *summary;
    const char *example;
    const Option *options; /* ends with {0} */
} Command;

/* Returns true if the command should go on. Otherwise it has printed the help, the version or a
 * usage error, and `main` returns *status. Options and operands may be mixed. */
bool parse_options(Arena *arena, const Command *command, int argc, char **argv, Strings *operands,
                   int *status);

/* Which of `options`, written with their dashes, `typed` was meant to be; or NULL. */
const char *nearest_option(Arena *arena, const char *typed, const Strings *options);

/* Print "kiln NAME: message" on stderr and return EXIT_USAGE, or 1 if `error` failed, else 0.
 * exit_status also flushes stdout, and fails if that does. An empty message prints nothing. */
int usage_error(const Command *command, const char *format, ...) PRINTF_LIKE(2, 3);
int exit_status(const Command *command, Error error);
