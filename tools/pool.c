/* kiln pool: scored candidates in the order in which a search takes them. */
#include "search/pool.h"

#include "record/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    Stream stream;
    Strings familiar, history, having;
    int64_t leaders;
    const char *output;
} Job;

static Error pass_on_if_it_has(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    const Job *job = context;
    for (int field = 0; field < job->having.count; field++)
        if (json_object_get(record, job->having.items[field]))
            return record_write_text(job->stream.text, job->stream.length);
    return success();
}

static Error filter(Arena *arena, const Command *command, Job *job)
{
    const char **fields = NEW_ARRAY(arena, const char *, job->having.count + 1);
    for (int field = 0; field < job->having.count; field++)
        fields[field] = job->having.items[field];
    job->stream.only = fields;
    job->stream.may_be_unreadable = true;
    return read_records(command, &job->stream, pass_on_if_it_has, job);
}

static Error order(Arena *arena, const Command *command, const Job *job)
{
    Pool pool = {0};
    Pool past = {0};
    Strings past_files = job->history.count > 0 ? job->history : job->familiar;
    TRY(pool_read(arena, command, job->stream.files, &pool));
    if (past_files.count > 0)
        TRY(pool_read(arena, command, past_files, &past));
    if (job->leaders >= 0)
        pool_keep_leaders(&pool, job->leaders);
    else if (job->history.count > 0)
        pool_spread(&pool, &past);
    else
        pool_order_by_score(&pool, &past);
    if (job->output && !freopen(job->output, "w", stdout))
        return failure("cannot write %s: %s", job->output, strerror(errno));
    for (int index = 0; index < pool.count; index++)
        puts(pool.items[index].line);
    return success();
}

int main(int argc, char **argv)
{
    Job job = {.leaders = -1};
    const Option options[] = {
        {"familiar", .texts = &job.familiar, .value = "FILE",
         .help = "also mark down the scores of FILE's records"},
        {"spread", .texts = &job.history, .value = "DB",
         .help = "favour the sketches that DB has tried least, for their scores"},
        {"leaders", .integer = &job.leaders,
         .help = "keep the first N, and the first of each of the next three sketches"},
        {"having", .texts = &job.having, .value = "FIELD",
         .help = "only pass on, as they come, the records that have one of these fields"},
        {"o", .text = &job.output, .value = "FILE", .help = "write to FILE, which may be an input"},
        {0},
    };
    const Command command = {
        "pool", "[FILE...]",
        "Orders scored candidates best first, marking down each repeat of a score. --spread and\n"
        "--leaders take a pool that is in that order already.",
        "kiln rank --model analytic candidates.jsonl | kiln pool | kiln pool --leaders 4", options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    bool filters = job.having.count > 0;
    int modes = (job.familiar.count > 0) + (job.history.count > 0) + (job.leaders >= 0) + filters;
    if (go_on && (modes > 1 || (filters && job.output)))
        status = usage_error(&command, "give only one of --familiar, --spread, --leaders and "
                                       "--having, and no -o with --having");
    else if (go_on)
        status = exit_status(&command, filters ? filter(&arena, &command, &job)
                                               : order(&arena, &command, &job));
    arena_free(&arena);
    return status;
}
