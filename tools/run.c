/* kiln run: checks and times built candidates. */
#include "measure/run.h"

static Error describe_host(Arena *arena)
{
    Target target;
    TRY(target_from_name(arena, "host", &target));
    json_t *json = target_to_json(&target);
    Error error = record_write(json);
    json_decref(json);
    return error;
}

int main(int argc, char **argv)
{
    Run run = {.race_time = 2};
    bool describe = false;
    bool all_cold = false;
    bool constants_cold = false;
    Method *method = &run.session.method;
    const Option options[] = {
        {"timeout", .number = &run.session.timeout, .value = "S",
         .help = "give up on a call after S seconds (default: by the size of the task)"},
        {"cut-off", .number = &method->cut_off, .value = "F",
         .help = "or once it has taken F times as long as the best, and 0.5 s more"},
        {"check-time", .number = &run.session.effort.seconds, .value = "S",
         .help = "keep the reference, and the calls that check a candidate, to S seconds each"},
        {"baseline", .text = &run.baseline, .value = "FILE",
         .help = "give times on the scale of each task's records in FILE"},
        {"race", .flag = &run.race, .help = "time the whole input afresh, interleaved"},
        {"race-time", .number = &run.race_time, .value = "S",
         .help = "spend about S seconds on the race in all (default 2)"},
        {"repeats", .integer = &method->repeats, .value = "N",
         .help = "take N samples of every candidate (default: more of the better ones)"},
        {"min-time", .number = &method->min_time, .value = "S",
         .help = "call the kernel for at least S seconds in each sample"},
        {"flush-cache", .flag = &all_cold, .help = "empty the caches before each timed call"},
        {"cold-constants", .flag = &constants_cold,
         .help = "evict only the constants, as a network's other layers do"},
        {"cool-down", .number = &method->cool_down, .value = "S",
         .help = "rest for S seconds before each candidate, and each turn of a race"},
        {"check-only", .flag = &run.check_only, .help = "check the results without timing"},
        {"hard-data", .flag = &run.hard_data,
         .help = "with --check-only, also check on ties, zeros, masks and wide magnitudes"},
        {"emulate", .flag = &run.emulate,
         .help = "emulate what this machine cannot run, and mark all times as emulated"},
        {"deadline", .number = &run.deadline, .value = "TIME",
         .help = "stop at this Unix time, dropping the candidates that are left"},
        {"dry", .flag = &run.dry, .help = "give fake times, and run nothing"},
        {"seed", .integer = &run.seed, .value = "S", .help = "of the fake times (default 0)"},
        {"describe", .flag = &describe, .help = "print this machine's target as JSON"},
        {"serve", .flag = &run.serve, .help = "be the far end of `kiln remote`"},
        STRICT_OPTION(run.stream),
        {0},
    };
    const Command command = {"run", "[FILE...]", "Check and time built candidates.",
                             "kiln build candidates.jsonl | kiln run >> db.jsonl", options};
    run.command = &command;
    int status;
    if (parse_options(&run.session.arena, &command, argc, argv, &run.stream.files, &status)) {
        method->cold = all_cold ? COLD_EVERYTHING : constants_cold ? COLD_CONSTANTS : COLD_NOTHING;
        if (run.check_only && (run.race || run.dry))
            status = usage_error(&command, "--check-only gives no times, so it excludes --%s",
                                 run.race ? "race" : "dry");
        else if (run.hard_data && !run.check_only)
            status = usage_error(&command, "--hard-data goes with --check-only");
        else if (method->repeats > MAX_SAMPLES)
            status = usage_error(
                &command, "--repeats is at most %d; --min-time makes samples longer", MAX_SAMPLES);
        else
            status =
                stream_status(&command, &run.stream,
                              describe ? describe_host(&run.session.arena) : run_records(&run));
    }
    run_free(&run);
    return status ? status : run.problems.last.failed;
}
