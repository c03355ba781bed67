/* kiln convert: records in, another program's log out. */
#include "base/text.h"
#include "record/output.h"
#include "record/stream.h"
#include "tvm/translate.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { MOST_WARNINGS = 100 };

typedef struct {
    const Command *command;
    Stream stream;
    const char *key;
    int64_t written, untimed, refused;
} Job;

static Error convert_one(Arena *arena, json_t *record, void *context)
{
    Job *job = context;
    const char *line = NULL;
    bool timed = false;
    Error error = ansor_line(arena, record, job->key, &line, &timed);
    if (error.failed && ++job->refused <= MOST_WARNINGS)
        fprintf(stderr, "kiln convert: %s:%" PRId64 ": skipped: %s\n", job->stream.file,
                job->stream.line, error.message);
    if (error.failed)
        return success();
    job->written++;
    job->untimed += !timed && !record_failed(record) && json_object_get(record, "schedule");
    return write_failure("write", "the output",
                         puts(line) != EOF && fflush(stdout) == 0 ? 0 : errno);
}

static Error convert(Job *job)
{
    TRY(read_records(job->command, &job->stream, convert_one, job));
    if (job->untimed > 0)
        fprintf(stderr,
                "kiln convert: records with no real time, which Ansor's log can only hold as "
                "failed: %" PRId64 "\n",
                job->untimed);
    job->stream.failed = 0; /* a failure converts like any other record */
    if (job->refused == 0)
        return success();
    Error count = failure("not converted: %" PRId64 " of %" PRId64, job->refused,
                          job->refused + job->written);
    if (job->written == 0 || job->stream.strict)
        return count;
    fprintf(stderr, "kiln convert: %s\n", count.message);
    return success();
}

int main(int argc, char **argv)
{
    Job job = {0};
    const char *format = NULL;
    const Option options[] = {
        {"to", .text = &format, .value = "FORMAT", .help = "ansor: its log, version 0.6"},
        {"workload-key", .text = &job.key, .value = "KEY",
         .help = "the key that TVM knows the computation by"},
        {"strict", .flag = &job.stream.strict, .help = "exit 1 unless every line is converted"},
        {0},
    };
    const Command command = {
        .name = "convert",
        .operands = "--to ansor [FILE...]",
        .summary = "Writes records as a log that TVM's Ansor reads. A schedule that Ansor's steps\n"
                   "cannot express is skipped, with a warning that names the step.",
        .example = "kiln rank --top 1 db.jsonl | kiln convert --to ansor > ansor.json",
        .options = options};
    job.command = &command;
    Arena arena = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &job.stream.files, &status))
        status = format && same_text(format, "ansor")
                     ? stream_status(&command, &job.stream, convert(&job))
                     : usage_error(&command, "--to must be given, and the only format is ansor");
    arena_free(&arena);
    return status;
}
