/* A workload's text, and the first error found in it. After an error the lexer, parser and typer
 * go on with harmless stand-ins, so that their recursion needs no check at every call. */
#pragma once

#include "workload/workload.h"

typedef struct {
    Arena *arena;
    const char *path, *text;
    Error error;
    Strings warnings;
} Source;

/* Records the cause with its place, the line and a caret, unless there is an error already. */
void source_fail(Source *source, Position position, const char *format, ...) PRINTF_LIKE(3, 4);

/* The same for what is legal, but almost never meant. A place is warned of once. */
void source_warn(Source *source, Position position, const char *format, ...) PRINTF_LIKE(3, 4);

/* "; did you mean `NAME`?" for the closest of `names`, or "" if none is close. */
const char *source_suggestion(Arena *arena, const char *name, const Strings *names);
