/* kiln round: the plan of a search's next round or race, as assignments for a shell. */
#include "base/text.h"
#include "search/state.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    TuningState state;
    TuningBudget budget;
    int64_t now, since, top, task, searching;
    Strings files;
} Job;

static void print_number(const char *name, int64_t value)
{
    printf("%s=%" PRId64 "\n", name, value);
}

/* A time of 0 is none, and is left empty. */
static void print_seconds(const char *name, int64_t milliseconds)
{
    printf(milliseconds > 0 ? "%s=%.3f\n" : "%s=\n", name, (double)milliseconds / 1e3);
}

static Error start(Job *job)
{
    print_number("smallest_population", SMALLEST_POPULATION);
    print_number("descent_percent", DESCENT_PERCENT);
    return state_create(&job->state, job->budget, job->since);
}

static Error begin(Job *job)
{
    Tuning *tuning = job->state.tuning;
    RoundPlan *round = &tuning->round;
    if (choose_turn(tuning, false).by_gradient)
        TRY(review_gradients(&job->state));
    if (!plan_round(tuning, job->now))
        return success();
    round->earlier_records = state_lines(&job->state, round->task, "history");
    print_number("turn", round->task);
    print_number("round", tuning->tasks[round->task].rounds + 1);
    print_number("spent_percent", percent_spent(tuning, job->now));
    print_number("batch", round->batch);
    print_number("allowed", round->allowed);
    print_number("population", round->population);
    print_number("proposed", 0);
    print_seconds("build_until", round->build_deadline);
    print_seconds("run_until", round->run_deadline);
    return state_write(&job->state, WHOLE_TUNING, "proposed", "w", "");
}

static Error pick(Job *job)
{
    TRY(propose_untried(&job->state, job->files, job->top));
    print_number("proposed", state_lines(&job->state, WHOLE_TUNING, "proposed"));
    print_number("late", out_of_time(job->state.tuning, job->now));
    return success();
}

static Error review(Job *job)
{
    const char *speed = NULL;
    if (job->task >= job->state.tuning->task_count)
        return failure("there is no task %" PRId64, job->task);
    TRY(review_task(&job->state, (int)job->task, &speed));
    printf("speed='%s'\n", speed);
    return success();
}

static Error end(Job *job)
{
    static const char *const fates[] = {"", "given-up", "stopped-early", "exhausted"};
    const TuningState *state = &job->state;
    Tuning *tuning = state->tuning;
    int task = tuning->round.task;
    if (tuning->round.population == 0)
        return failure("no round has begun");
    int64_t proposed = state_lines(state, WHOLE_TUNING, "proposed");
    int64_t tried = state_lines(state, task, "history") - tuning->round.earlier_records;
    charge_round(tuning, job->now, job->searching, proposed, tried);
    job->task = task;
    TRY(review(job));
    TaskFate fate = judge_task(tuning, job->now, proposed);
    print_number("proposed", proposed);
    print_number("tried", tried);
    print_number("task_trials", tuning->tasks[task].trials);
    print_number("trials_done", tuning->trials);
    print_number("elapsed", (job->now - tuning->started) / 1000);
    printf("fate=%s\n", fates[fate]);
    return fate == TASK_GOES_ON ? success() : state_write(state, task, "done", "w", "");
}

/* After a heat, only its runners go on: those that it spared would rank before them. */
static void print_race(const Job *job, const RacePlan *race)
{
    print_number("turn", race->task);
    print_number("finalists", race->finalists);
    print_number("first_entrant",
                 1 + (race->is_final ? job->state.tuning->tasks[race->task].before_heat : 0));
    print_seconds("race_time", race->length);
}

static Error interim(Job *job)
{
    RacePlan plan;
    if (plan_interim_race(job->state.tuning, job->now, &plan))
        print_race(job, &plan);
    return success();
}

static Error race(Job *job)
{
    RacePlan plan;
    if (!plan_race(job->state.tuning, job->now, &plan))
        return success();
    if (!plan.is_final)
        job->state.tuning->tasks[plan.task].before_heat =
            state_lines(&job->state, plan.task, "history");
    print_race(job, &plan);
    return success();
}

static const struct {
    const char *name;
    Error (*run)(Job *job);
} steps[] = {{"start", start},     {"begin", begin}, {"pick", pick},    {"end", end},
             {"interim", interim}, {"race", race},   {"review", review}};

static int run_step(const Command *command, Job *job, Strings words)
{
    if (!job->state.folder)
        return usage_error(command, "name the tuning's folder with --state");
    for (int step = 0; step < COUNT(steps) && words.count > 0; step++) {
        if (!same_text(words.items[0], steps[step].name))
            continue;
        job->files = (Strings){words.items + 1, words.count - 1, words.count - 1};
        Error error = steps[step].run == start ? success() : state_open(&job->state);
        return exit_status(command, error.failed ? error : steps[step].run(job));
    }
    return usage_error(command, "name a step: start, begin, pick, end, interim, race or review");
}

int main(int argc, char **argv)
{
    Arena arena = {0};
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    Job job = {.budget = {NO_LIMIT, NO_LIMIT, .max_errors = 150}, .top = INT64_MAX};
    job.now = job.since = (clock.tv_sec * INT64_C(1000)) + (clock.tv_nsec / 1000000);
    double seconds = 0;
    const Option options[] = {
        {"state", .text = &job.state.folder, .value = "DIR",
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
    job.state = (TuningState){&arena, &command, .folder = getenv("KILN_WORKSPACE")};
    Strings words = {0};
    int status = 0;
    if (parse_options(&arena, &command, argc, argv, &words, &status)) {
        if (seconds > 0)
            job.budget.time = llround(fmin(fmax(seconds * 1e3, 1), 1e12));
        status = run_step(&command, &job, words);
    }
    arena_free(&arena);
    return status;
}
