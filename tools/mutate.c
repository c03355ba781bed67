/* kiln mutate: neighbours of the candidates given, for each task. */
#include "search/mutation.h"

int main(int argc, char **argv)
{
    Mutating job = {.wanted = -1};
    bool list = false;
    const Option options[] = {
        {"n", .integer = &job.wanted, .value = "N",
         .help = "write up to N candidates for each task (default 64)"},
        {"seed", .integer = &job.seed, .value = "S", .help = "the seed of the draws (default 0)"},
        {"only", .text = &job.only, .value = "NAME", .help = "use this mutator alone"},
        {"neighbours", .flag = &job.neighbours,
         .help = "move one knob by up to 12 values, the nearest first"},
        {"list", .flag = &list, .help = "list the mutators"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "mutate", "[FILE...]",
        "Writes distinct neighbours of the candidates, more often of the earlier ones.",
        "kiln rank --top 5 db.jsonl | kiln mutate -n 100 | kiln postproc | kiln build | kiln run",
        options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    if (go_on && list)
        print_mutators();
    else if (go_on && job.only && !is_mutator(job.only))
        status = usage_error(&command, "unknown mutator %s; --list names them", job.only);
    else if (go_on && job.only && job.neighbours)
        status = usage_error(&command, "give only one of --only and --neighbours");
    else if (go_on)
        status = stream_status(&command, &job.stream, mutate_records(&arena, &command, &job));
    arena_free(&arena);
    return status;
}
