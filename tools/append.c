/* kiln append: adds records to a database, safely beside other writers. */
#include "base/text.h"
#include "record/output.h"
#include "record/stream.h"

#include <sys/stat.h>
#include <unistd.h>

static Error append_one(Arena *arena, json_t *record, void *database)
{
    (void)arena;
    return database_append(database, record);
}

/* Reading the file that is being appended to would go on until the disk is full. */
static Error check_not_database(const Database *database, const char *input)
{
    struct stat own;
    struct stat other;
    int problem = same_text(input, "-") ? fstat(STDIN_FILENO, &other) : stat(input, &other);
    if (problem == 0 && fstat(database->descriptor, &own) == 0 && S_ISREG(own.st_mode) &&
        own.st_dev == other.st_dev && own.st_ino == other.st_ino)
        return failure("cannot append %s to itself", database->path);
    return success();
}

static Error append_all(const Command *command, Stream *stream, Database *database)
{
    if (stream->files.count == 0)
        TRY(check_not_database(database, "-"));
    for (int index = 0; index < stream->files.count; index++)
        TRY(check_not_database(database, stream->files.items[index]));
    return read_records(command, stream, append_one, database);
}

static Error append(const Command *command, Stream *stream, const Strings *operands)
{
    stream->files = (Strings){operands->items + 1, operands->count - 1, operands->count - 1};
    Database database;
    TRY(database_open(operands->items[0], &database));
    Error error = append_all(command, stream, &database);
    Error closing = database_close(&database);
    return error.failed ? error : closing;
}

int main(int argc, char **argv)
{
    Stream stream = {0};
    const Option options[] = {STRICT_OPTION(stream), {0}};
    const Command command = {"append", "DB [FILE...]",
                             "Adds each record to the end of DB as it arrives: under a lock, as a "
                             "whole line, and never\n"
                             "onto a torn one. DB is created if need be.",
                             "kiln run built.jsonl | kiln append db.jsonl", options};
    Arena arena = {0};
    Strings operands = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &operands, &status))
        status = operands.count == 0
                     ? usage_error(&command, "name the database")
                     : stream_status(&command, &stream, append(&command, &stream, &operands));
    arena_free(&arena);
    return status;
}
