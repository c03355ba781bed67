/* kiln round: the plan of a search's next round or race, as assignments for a shell. */
#include "base/clock.h"
#include "record/record.h"
#include "search/rounds.h"

#include <math.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    Arena arena = {0};
    Rounds job = {&arena, .folder = getenv("KILN_WORKSPACE"),
                  .budget = {NO_LIMIT, NO_LIMIT, .max_errors = 150, .jobs = 1}, .top = INT64_MAX,
                  .task = -1};
    job.now = job.since = (int64_t)(unix_seconds() * 1e3);
    double seconds = 0;
    const Option options[] = {
        {"state", .text = &job.folder, .value = "DIR",
         .help = "the tuning's folder, with the tasks in 0/task, 1/task and so on"},
        {"time", .number = &seconds, .value = "S", .help = "start: seconds for the whole tuning"},
        {"since", .integer = &job.since, .help = "start: count from this Unix time, in ms"},
        {"trials", .integer = &job.budget.trials, .help = "start: candidates to try, in all"},
        {"early-stopping", .integer = &job.budget.early_stopping,
         .help = "start: end a task after N trials without a gain"},
        {"max-errors", .integer = &job.budget.max_errors,
         .help = "start: give a task up after N errors in a row (150)"},
        {"export", .flag = &job.budget.exports, .help = "start: keep time back for an export"},
        {"jobs", .integer = &job.budget.jobs, .help = "start: how many builds run at once (1)"},
        {"kind", .text = &job.kind, .value = "KIND",
         .help = "start: take only such results from the FILEs"},
        {"top", .integer = &job.top, .value = "K", .help = "pick: propose at most K candidates"},
        {"searching", .integer = &job.searching, .help = "end: the ms that proposing took"},
        {"building", .integer = &job.building, .help = "end: the ms that building took"},
        {"task", .integer = &job.task,
         .help = "review, or begin after open: the number of the task"},
        {0},
    };
    const Command command = {"round", "STEP [FILE...]",
                             "Shares a search's budget among rounds, tasks and races. STEP is "
                             "start, open, begin, pick,\n"
                             "end, interim, race, review or finish. It prints NAME=VALUE lines for "
                             "a shell, or nothing if\n"
                             "no round or race is due. 'kiln help own-search' describes them.",
                             "kiln round --state tuning begin", options};
    job.command = &command;
    Strings words = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &words, &status)) {
        if (seconds > 0)
            job.budget.time = llround(fmin(fmax(seconds * 1e3, 1), 1e12));
        for (int word = 1; word < words.count; word++)
            PUSH(&arena, job.files, words.items[word]);
        Error unknown = check_kind_option(job.kind);
        if (!job.folder || unknown.failed)
            status =
                usage_error(&command, "%s",
                            job.folder ? unknown.message : "name the tuning's folder with --state");
        else
            status = run_round_step(&job, words.count > 0 ? words.items[0] : "");
    }
    arena_free(&arena);
    return status;
}
