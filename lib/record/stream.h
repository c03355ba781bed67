/* Reading records, written once for every tool. */
#pragma once

#include "base/options.h"
#include "record/record.h"

/* Is given text that is no record, with no NUL after it, and the visitor's context. */
typedef Error DamageVisitor(const char *text, size_t length, void *context);

DamageVisitor ignore_damage;

typedef struct {
    Strings files;          /* none means stdin */
    bool strict;            /* --strict */
    bool may_be_unreadable; /* nothing but damaged lines is then no error */
    /* For speed: if set, a visited record need hold only these fields (see record/skim.h). */
    const char *const *only;
    /* For other programs' logs: every top-level object or array is visited as it is, `v` means
     * nothing, and lines that start with `#`, or with a space and no value, are comments. */
    bool foreign;
    int64_t limit;            /* if above 0, only this many bytes of each file are read */
    DamageVisitor *on_damage; /* if set, it is called in place of each warning */
    /* Set by read_records. */
    const char *file; /* where the record being visited came from */
    int64_t line;
    const char *text; /* its JSON, with no NUL after it */
    size_t length;
    int64_t offset; /* of that text in the file, or -1 if it cannot be read from there again */
    bool indented;  /* whether the line on which it starts begins with a space */
    int64_t records, damaged;
    int64_t failed; /* records that had `error` once visited */
} Stream;

#define STRICT_OPTION(stream)                                                                      \
    {"strict", .flag = &(stream).strict, .help = "exit 1 on a damaged line or a failed candidate"}

/* Borrows the record (json_incref keeps it). The arena is freed after each call. An error means
 * that the job cannot be done, and ends the reading. */
typedef Error RecordVisitor(Arena *arena, json_t *record, void *context);

/* Visits each record as soon as its line arrives. A damaged line is skipped with a warning that
 * names file and line; input with nothing but damaged lines is an error. */
Error read_records(const Command *command, Stream *stream, RecordVisitor *visit, void *context);

/* Whether one of the stream's files, or its stdin, is the regular file at `path`. */
bool stream_reads_file(const Stream *stream, const char *path);

/* For a visitor: warns that the current record is damaged, counts it, and returns success. */
Error skip_record(const Command *command, Stream *stream, const char *reason);

/* The exit status once all is done: that of `error`, or 1 for what --strict forbids. */
int stream_status(const Command *command, const Stream *stream, Error error);
