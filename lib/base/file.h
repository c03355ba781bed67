/* Whole files. */
#pragma once

#include "base/arena.h"

/* Reads at most `limit` bytes ("-" is stdin); a longer file is an error. A NUL follows them. */
Error file_read(Arena *arena, const char *path, size_t limit, char **bytes, size_t *length);

/* The same as UTF-8 with LF line ends and no BOM, however an editor saved it. */
Error file_read_text(Arena *arena, const char *path, size_t limit, char **text);
Error descriptor_read_text(Arena *arena, int descriptor, const char *name, size_t limit,
                           char **text);

/* How much of a file's start the next two look at. */
enum { SIGNATURE_BYTES = 264 };

/* "compressed with gzip" and the like if a file that starts so is known not to be text, or NULL. */
const char *foreign_file_kind(const char *start, size_t length);

/* Whether a file that starts so is a script or a binary. */
bool starts_program(const char *start, size_t length);

/* files_write, of base/draft.h, for one file. */
Error file_write(const char *path, const void *bytes, size_t length);

/* The path of what is installed as `name` in the running program's folder. */
Error file_beside_program(Arena *arena, const char *name, const char **path);

/* Like `mkdir -p`. */
Error make_folders(const char *path);
