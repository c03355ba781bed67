/* kiln pool: scored candidates in the order in which a search takes them. */
#include "search/pool.h"

int main(int argc, char **argv)
{
    Pooling job = {.leaders = -1};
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
        "kiln rank --model builtin candidates.jsonl | kiln pool | kiln pool --leaders 4", options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    bool filters = job.having.count > 0;
    int modes = (job.familiar.count > 0) + (job.history.count > 0) + (job.leaders >= 0) + filters;
    if (go_on && (modes > 1 || (filters && job.output)))
        status = usage_error(&command, "give only one of --familiar, --spread, --leaders and "
                                       "--having, and no -o with --having");
    else if (go_on)
        status = exit_status(&command, pool_records(&arena, &command, &job));
    arena_free(&arena);
    return status;
}
