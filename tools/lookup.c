/* kiln lookup: the record to use for each task, from several databases and programs. */
#include "database/lookup.h"

#include "base/text.h"

static int count_stdin(const Strings *paths)
{
    int count = 0;
    for (int i = 0; i < paths->count; i++)
        count += same_text(paths->items[i], "-");
    return count;
}

static Error check_usage(const Lookup *job)
{
    const Strings *files = &job->stream.files;
    if (job->preferred.count + job->databases.count + job->fallbacks.count == 0)
        return failure("name a source, with --prefer, --db or --fallback");
    TRY(check_kind_option(job->kind));
    if (job->listing && (job->misses || files->count > 0))
        return failure("--list takes its tasks from the sources: give no FILE, and no --misses");
    if (count_stdin(&job->preferred) + count_stdin(&job->databases) + count_stdin(&job->fallbacks) +
            count_stdin(files) + (files->count == 0 && !job->listing) >
        1)
        return failure("stdin can be read only once: as one source, or as the tasks");
    return check_sources(job);
}

int main(int argc, char **argv)
{
    Lookup job = {0};
    const Option options[] = {
        {"prefer", .texts = &job.preferred, .value = "SOURCE",
         .help = "take the first of these that has the task, however slow"},
        {"db", .texts = &job.databases, .value = "DB",
         .help = "else the fastest record in all of these"},
        {"fallback", .texts = &job.fallbacks, .value = "SOURCE",
         .help = "else the first of these that has the task"},
        {"kind", .text = &job.kind, .value = "KIND",
         .help = "take from files only results of this kind (measured, fake, ...)"},
        {"misses", .flag = &job.misses, .help = "write the tasks that have no answer, instead"},
        {"list", .flag = &job.listing, .help = "answer for every task that the sources have"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "lookup", "[FILE...]",
        "Writes the record to use for each task. Its `lookup` field says where it came from, and\n"
        "a miss is exit 1. A SOURCE is a file of records; or a program that reads a task and\n"
        "prints a schedule or nothing; or `analytic`, the built-in cost model's choice.\n"
        "--prefer, --db and --fallback may be repeated.",
        "kiln task matmul.kiln | kiln lookup --db db.jsonl --fallback analytic | kiln export -o "
        "out",
        options};
    SCOPED_ARENA(arena);
    int status = 0;
    if (!parse_options(&arena, &command, argc, argv, &job.stream.files, &status))
        return status;
    Error misuse = check_usage(&job);
    return misuse.failed ? usage_error(&command, "%s", misuse.message)
                         : stream_status(&command, &job.stream, look_up(&arena, &command, &job));
}
