/* kiln postproc: finishes candidates, drops those not worth building, and counts why. */
#include "search/postproc.h"

int main(int argc, char **argv)
{
    Postprocessing job = {.layout = "create"};
    bool list = false;
    const Option options[] = {
        {"only", .texts = &job.only, .value = "NAME",
         .help = "run just this postprocessor; may be repeated"},
        {"keep-rejected", .flag = &job.keep,
         .help = "pass rejected candidates on, with the reason in `error`"},
        {"layout", .text = &job.layout, .value = "MODE",
         .help = "when rewrite-layout lays constants out: none, run or create (default)"},
        {"deadline", .number = &job.deadline, .value = "T",
         .help = "stop at Unix time T, or later with four accepted, and drop the rest"},
        {"list", .flag = &list, .help = "list the postprocessors, in their order"},
        STRICT_OPTION(job.stream),
        {0},
    };
    const Command command = {
        "postproc", "[FILE...]",
        "Finishes candidates and writes the valid ones, with one summary on stderr.",
        "kiln task matmul.kiln | kiln sample | kiln postproc --keep-rejected | jq .error", options};
    Arena arena = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &job.stream.files, &status);
    const char *unknown = unknown_postprocessor(&job.only);
    if (go_on && list)
        print_postprocessors();
    else if (go_on && unknown)
        status = usage_error(&command, "unknown postprocessor %s; --list names them", unknown);
    else if (go_on && !is_layout_mode(job.layout))
        status = usage_error(&command, "--layout is none, run or create");
    else if (go_on)
        status = stream_status(&command, &job.stream, postprocess_records(&command, &job));
    arena_free(&arena);
    return status;
}
