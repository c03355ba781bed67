/* kiln sample: candidates for each task, from its sketches or from a template. */
#include "search/postproc.h"
#include "search/sampling.h"

int main(int argc, char **argv)
{
    Sampling job = {.wanted = 64, .index = -1, .layout = "create"};
    const Option options[] = {
        {"n", .integer = &job.wanted, .value = "N",
         .help = "write up to N candidates for each task (default 64)"},
        {"seed", .integer = &job.seed, .value = "S", .help = "the seed of the draws (default 0)"},
        {"template", .text = &job.path, .value = "F",
         .help = "use this template, not the sketches"},
        {"index", .integer = &job.index, .value = "I",
         .help = "write point I of the space, from 0"},
        {"all", .flag = &job.all, .help = "write every point, in order"},
        {"count", .flag = &job.count, .help = "print how many points there are"},
        {"sketches", .flag = &job.sketches, .help = "print the sketches, as templates"},
        {"layout", .text = &job.layout, .value = "MODE",
         .help = "when sketches lay constants out: none, run or create (default)"},
        {"like", .text = &job.like, .value = "DB",
         .help = "write the nearest point to each record of the same operator in DB"},
        {"wild", .flag = &job.wild, .help = "draw arbitrary legal steps, to test kiln"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "sample", "[FILE...]", "Writes distinct candidates for each task.",
        "kiln task matmul.kiln | kiln sample -n 200 | kiln postproc | kiln build | kiln run",
        options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    int modes = job.all + job.count + job.sketches + job.wild + (job.index >= 0) + !!job.like;
    if (go_on && (modes > 1 || (job.wild && job.path)))
        status = usage_error(&command, "give only one of --all, --count, --index, --sketches, "
                                       "--like and --wild, and no template with --wild");
    else if (go_on && !is_layout_mode(job.layout))
        status = usage_error(&command, "--layout is none, run or create");
    else if (go_on)
        status = stream_status(&command, &job.stream, sample_tasks(&arena, &command, &job));
    arena_free(&arena);
    return status ? status : job.fell_short;
}
