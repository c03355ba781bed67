/* kiln round: the plan of a search's next round or race, as assignments for a shell. */
#include "search/rounds.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    Arena arena = {0};
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    Rounds job = {&arena, .folder = getenv("KILN_WORKSPACE"),
                  .budget = {NO_LIMIT, NO_LIMIT, .max_errors = 150}, .top = INT64_MAX};
    job.now = job.since = (clock.tv_sec * INT64_C(1000)) + (clock.tv_nsec / 1000000);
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
        {"top", .integer = &job.top, .value = "K", .help = "pick: propose at most K candidates"},
        {"searching", .integer = &job.searching, .help = "end: the ms that proposing took"},
        {"task", .integer = &job.task, .help = "review: the number of the task"},
        {0},
    };
    const Command command = {
        "round", "STEP [FILE...]",
        "Shares a search's budget among rounds, tasks and races. STEP is start, begin, pick, end,\n"
        "interim, race or review. It prints NAME=VALUE lines for a shell, or nothing if no round\n"
        "or race is due. 'kiln help own-search' describes them.",
        "kiln round --state tuning begin", options};
    job.command = &command;
    Strings words = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &words, &status)) {
        if (seconds > 0)
            job.budget.time = llround(fmin(fmax(seconds * 1e3, 1), 1e12));
        for (int word = 1; word < words.count; word++)
            PUSH(&arena, job.files, words.items[word]);
        status = job.folder ? run_round_step(&job, words.count > 0 ? words.items[0] : "")
                            : usage_error(&command, "name the tuning's folder with --state");
    }
    arena_free(&arena);
    return status;
}
