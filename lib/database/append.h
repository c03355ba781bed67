/* Appending records to a database, safely beside other writers and after one that was killed. */
#pragma once

#include "record/stream.h"

/* If the database refuses a record, that one and the rest go to a new file in the first of the
 * folders that has room, and the error names it. With no folders, only a pipe's records are saved,
 * in $TMPDIR. */
Error append_records(Arena *arena, const Command *command, Stream *stream, const char *path,
                     Strings rescue_folders);
