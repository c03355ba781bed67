/* The lines of a file or pipe as they arrive, in UTF-8 however the file was saved. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef enum { ENCODING_UTF8, ENCODING_UTF16_LITTLE, ENCODING_UTF16_BIG } Encoding;

/* Judged by a file's first two bytes: a byte order mark, or the zero half of an ASCII character. */
Encoding encoding_of(const char first[2]);

/* Fails, saying what it is, if a file that starts so is known to be something else. */
Error check_holds_records(const char *name, const char *start, size_t length);

typedef struct {
    const char *text; /* without its newline, and with no NUL after it */
    size_t length;
    int64_t number;
    int64_t offset; /* in the file, or -1 if these bytes cannot be read from it again */
} Line;

typedef Error LineVisitor(const Line *line, void *context);

/* Reads the first `bytes` of the file, or all of it if that is 0. "-" is stdin. Stops at the first
 * error that `visit` returns. */
Error read_first_lines(const char *path, int64_t bytes, LineVisitor *visit, void *context);

/* What messages call that path. */
const char *input_name(const char *path);
