#include "search/rounds.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/text.h"
#include "cost/profile.h"
#include "database/progress.h"
#include "database/query.h"
#include "measure/bench.h"
#include "record/output.h"
#include "search/recall.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Of the file `state`. It goes up with any change to the types in search/tuning.h. */
enum { STATE_VERSION = 3 };

/* ---- The folder */

/* The path of one of a task's files, or with WHOLE_TUNING of one that the tasks share. */
enum { WHOLE_TUNING = -1 };
static const char *path_of(const Rounds *job, int task, const char *name)
{
    return task == WHOLE_TUNING ? arena_format(job->arena, "%s/%s", job->folder, name)
                                : arena_format(job->arena, "%s/%d/%s", job->folder, task, name);
}

static Error count_line(const Line *line, void *count)
{
    *(int64_t *)count = line->number;
    return success();
}

static int64_t lines_in(const Rounds *job, int task, const char *name)
{
    int64_t count = 0;
    return read_first_lines(path_of(job, task, name), 0, count_line, &count).failed ? 0 : count;
}

/* `mode` is fopen's. */
static Error put(const Rounds *job, int task, const char *name, const char *mode, const char *text)
{
    const char *path = path_of(job, task, name);
    FILE *file = fopen(path, mode);
    bool written = file && fputs(text, file) >= 0;
    return write_failure("write", path, file && fclose(file) == 0 && written ? 0 : errno);
}

static size_t tuning_bytes(int task_count)
{
    return sizeof(Tuning) + ((size_t)task_count * sizeof(TaskAccount));
}

static Error open_state(Rounds *job)
{
    const char *path = path_of(job, WHOLE_TUNING, "state");
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return failure("cannot open %s, which 'kiln round start' makes: %s", path, strerror(errno));
    size_t bytes = (size_t)lseek(descriptor, 0, SEEK_END);
    Tuning *tuning = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (tuning == MAP_FAILED || tuning->version != STATE_VERSION ||
        bytes != tuning_bytes(tuning->task_count))
        return failure("%s is damaged, or from another version of kiln", path);
    job->tuning = tuning;
    for (int task = 0; task < tuning->task_count; task++)
        tuning->tasks[task].done = access(path_of(job, task, "done"), F_OK) == 0;
    return success();
}

/* ---- What the histories say */

typedef struct {
    Stream stream;
    Progress progress;
    /* The artifact of the choice made with no measuring, or NULL, and what last became of it. */
    const char *untuned;
    double untuned_seconds;
    bool untuned_failed;
} Review;

static Error note_untuned(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Review *review = context;
    const char *artifact = record_text(record, "artifact", "id");
    review->untuned = artifact ? arena_text(review->progress.arena, artifact) : NULL;
    return success();
}

static Error add_to_review(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Review *review = context;
    if (review->untuned && record_says(record, "artifact", "id", review->untuned)) {
        review->untuned_seconds = record_number(record, "result", "seconds");
        review->untuned_failed = record_failed(record);
    }
    return ranking_check(record).failed ? success()
                                        : progress_add(&review->progress, record, &review->stream);
}

/* The tasks' own records come first, to number them, and last, as they have this call's weights. */
static Error read_histories(const Rounds *job, int first, int count, Review *review)
{
    static const char *const names[] = {"task", "history", "task"};
    *review = (Review){.stream.only = progress_fields, .progress.arena = job->arena};
    const char *untuned = path_of(job, first, "untuned");
    TRY(read_records(job->command, &(Stream){.files = {&untuned, 1, 1}}, note_untuned, review));
    for (int name = 0; name < COUNT(names); name++)
        for (int task = first; task < first + count; task++)
            PUSH(job->arena, review->stream.files, path_of(job, task, names[name]));
    TRY(read_records(job->command, &review->stream, add_to_review, review));
    if (review->progress.tasks.count < count)
        return failure("each folder in %s needs a task of its own", job->folder);
    return progress_finish(&review->progress);
}

static int64_t milliseconds(double seconds)
{
    return (int64_t)fmin(seconds * 1e3, 1e9);
}

static void print_three_digits(const char *before, double number, const char *after)
{
    printf(number >= 100 ? "%s%.0f %s" : "%s%.3g %s", before, number, after);
}

/* Such as "912 us (294 GFLOP/s)". A time that was scaled down, because the control ran slowly
 * beside it, is a fair rank but may be one that no call took. So this is never less than the clock
 * said. */
static void print_speed(const TaskProgress *task)
{
    static const char *const units[] = {"s", "ms", "us"};
    double seconds = task->seconds * fmax(record_number(task->best, "result", "slowdown"), 1);
    int unit = (seconds < 1) + (seconds < 1e-3);
    print_three_digits("speed='", seconds * pow(1e3, unit), units[unit]);
    if (task->flops > 0 && seconds > 0 && !same_text(task->kind, "emulated"))
        print_three_digits(" (", task->flops / seconds / 1e9, "GFLOP/s)");
    const char *kind = record_kind(task->best);
    if (kind && !same_text(kind, "warm"))
        printf(", %s", is_result_kind(kind) ? kind : "of an unknown kind");
    puts("'");
}

/* Brings the task's account and its file `best` up to date with its history. */
static Error review_task(const Rounds *job, int task, bool prints_speed)
{
    Review review;
    Error error = read_histories(job, task, 1, &review);
    if (!error.failed) {
        const TaskProgress *found = &review.progress.tasks.items[0];
        TaskAccount *account = &job->tuning->tasks[task];
        account->has_kernel = found->best != NULL;
        account->trials_since_gain = smaller(found->trials_since_gain, account->trials);
        account->errors_in_a_row = smaller(found->errors_in_a_row, account->trials);
        account->known_trials = found->trials;
        if (found->best)
            account->call_cost = milliseconds(found->seconds);
        account->untuned_call = review.untuned && !review.untuned_failed
                                    ? milliseconds(fmax(review.untuned_seconds, found->seconds))
                                    : NO_LIMIT;
        if (prints_speed && found->best)
            print_speed(found);
        else if (prints_speed)
            puts("speed=''");
        size_t length = 0;
        char *best = found->best ? format_line(found->best, &length) : NULL;
        error = put(job, task, "best", "w", best ? arena_string(job->arena, best, length) : "");
        free(best);
    }
    progress_free(&review.progress);
    return error;
}

/* A task's gradient depends on the histories of all. */
static Error review_gradients(const Rounds *job)
{
    Review review;
    Error error = read_histories(job, 0, job->tuning->task_count, &review);
    for (int task = 0; task < job->tuning->task_count && !error.failed; task++) {
        const TaskProgress *found = &review.progress.tasks.items[task];
        job->tuning->tasks[task].gradient =
            found->best ? progress_gradient(&review.progress, found) : -INFINITY;
    }
    progress_free(&review.progress);
    return error;
}

/* ---- The steps */

static void print_number(const char *name, int64_t value)
{
    printf("%s=%" PRId64 "\n", name, value);
}

/* A time of 0 is none, and is left empty. */
static void print_seconds(const char *name, int64_t time)
{
    printf(time > 0 ? "%s=%.3f\n" : "%s=\n", name, (double)time / 1e3);
}

/* In whole seconds, for a message. */
static void print_length(const char *name, int64_t time)
{
    printf(time > 0 ? "%s=%" PRId64 "\n" : "%s=\n", name, ceil_divide(time, 1000));
}

typedef struct {
    const Rounds *job;
    TaskAccount *account;
    Recalled *recalled;
} Newcomer;

static Error note_task(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    const Newcomer *newcomer = context;
    TaskAccount *account = newcomer->account;
    const Task *task = NULL;
    if (task_from_record(record, &task).failed) /* the stages that use it will say so */
        return success();
    newcomer->recalled->id = task->id.hex;
    BenchCost cost = bench_cost(task, (double)search_check_time(newcomer->job->tuning) / 1e3);
    account->setup_cost = milliseconds(cost.setup);
    account->reference_cost = milliseconds(cost.reference);
    account->check_cost = milliseconds(cost.export);
    account->scenes = cost.scenes;
    if (!target_is_gpu(&task->target))
        account->call_cost = milliseconds(task->flops / target_peak(&task->target));
    return success();
}

static Error start(Rounds *job)
{
    int count = 0;
    while (access(path_of(job, count, "task"), F_OK) == 0)
        count++;
    if (count == 0)
        return failure("there is no task in %s", path_of(job, 0, "task"));
    job->tuning = arena_alloc(job->arena, tuning_bytes(count));
    *job->tuning = (Tuning){STATE_VERSION, job->budget, job->since, .task_count = count};
    Recalled *recalled = NEW_ARRAY(job->arena, Recalled, count);
    for (int task = 0; task < count; task++) {
        Stream stream = {0};
        PUSH(job->arena, stream.files, path_of(job, task, "task"));
        recalled[task] = (Recalled){"", {.arena = job->arena}, {.arena = job->arena}};
        TRY(read_records(job->command, &stream, note_task,
                         &(Newcomer){job, &job->tuning->tasks[task], &recalled[task]}));
    }
    int64_t known = 0;
    Query query = {job->command,
                   {job->files, .may_be_unreadable = true, .on_damage = ignore_damage},
                   .selection.kind = job->kind};
    if (job->files.count > 0)
        TRY(recall_tasks(job->arena, &query, recalled, count, &known));
    for (int task = 0; task < count; task++) {
        TRY(put(job, task, "history", "a", text_string(&recalled[task].history)));
        TRY(put(job, task, "older", "a", text_string(&recalled[task].older)));
        TRY(put(job, task, "tried", "a", ""));
        TRY(put(job, task, "untuned", "a", ""));
        TRY(review_task(job, task, false));
    }
    print_number("known", known);
    print_number("smallest_population", SMALLEST_POPULATION);
    print_number("descent_percent", DESCENT_PERCENT);
    print_seconds("check_time", search_check_time(job->tuning));
    print_length("forced_time", forced_length(job->tuning, job->now));
    return file_write(path_of(job, WHOLE_TUNING, "state"), job->tuning, tuning_bytes(count));
}

static Error open_tasks(Rounds *job)
{
    OpeningPlan plan = plan_opening(job->tuning, job->now);
    if (plan.batch > 0) {
        print_number("batch", plan.batch);
        print_number("draw_ms", plan.draw_time);
    }
    return success();
}

static Error check_task_number(const Rounds *job)
{
    return job->task < job->tuning->task_count ? success()
                                               : failure("there is no task %" PRId64, job->task);
}

static Error begin(Rounds *job)
{
    Tuning *tuning = job->tuning;
    RoundPlan *round = &tuning->round;
    TRY(check_task_number(job));
    if (job->task < 0 && choose_turn(tuning, false).by_gradient)
        TRY(review_gradients(job));
    if (!plan_round(tuning, job->now, (int)job->task))
        return success();
    round->earlier_records = lines_in(job, round->task, "history");
    print_number("turn", round->task);
    print_number("round", tuning->tasks[round->task].rounds + 1);
    print_number("spent_percent", percent_spent(tuning, job->now));
    print_number("batch", round->batch);
    print_number("allowed", round->allowed);
    print_number("population", round->population);
    print_number("proposed", 0);
    print_seconds("search_until", round->search_deadline);
    print_seconds("build_until", round->build_deadline);
    print_seconds("run_until", round->run_deadline);
    return put(job, WHOLE_TUNING, "proposed", "w", "");
}

typedef struct {
    Query query;
    int64_t room;
    Text picked;
} Picking;

static Error pick_one(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Picking *picking = context;
    const Stream *stream = &picking->query.stream;
    if (!record_failed(record) && picking->room-- > 0) {
        seen_add(&picking->query.seen, record);
        text_add(&picking->picked, "%.*s\n", (int)stream->length, stream->text);
    }
    return success();
}

static Error pick(Rounds *job)
{
    int task = job->tuning->round.task;
    int64_t room = job->tuning->round.batch - lines_in(job, WHOLE_TUNING, "proposed");
    const char *known[] = {path_of(job, task, "history"), path_of(job, task, "tried"),
                           path_of(job, task, "older")};
    Picking picking = {
        {job->command, {.files = job->files}, .unseen = {known, COUNT(known), COUNT(known)}},
        smaller(job->top, room),
        {.arena = job->arena}};
    /* A pipe is read even if there is no room, or its writer would die of SIGPIPE. */
    if (picking.room > 0 || job->files.count == 0 || is_among("-", &job->files))
        TRY(query_read(&picking.query, pick_one, &picking));
    TRY(put(job, task, "tried", "a", text_string(&picking.picked)));
    TRY(put(job, WHOLE_TUNING, "proposed", "a", text_string(&picking.picked)));
    print_number("proposed", lines_in(job, WHOLE_TUNING, "proposed"));
    print_number("late", out_of_time(job->tuning, job->now));
    return success();
}

static Error end(Rounds *job)
{
    Tuning *tuning = job->tuning;
    int task = tuning->round.task;
    if (tuning->round.population == 0)
        return failure("no round has begun");
    int64_t proposed = lines_in(job, WHOLE_TUNING, "proposed");
    int64_t tried = lines_in(job, task, "history") - tuning->round.earlier_records;
    charge_round(tuning, job->now, (RoundBill){job->searching, job->building, proposed, tried});
    TRY(review_task(job, task, true));
    const char *fate = task_fate(tuning, job->now, proposed);
    print_number("proposed", proposed);
    print_number("tried", tried);
    print_number("task_trials", tuning->tasks[task].trials);
    print_number("trials_done", tuning->trials);
    print_number("elapsed", (job->now - tuning->started) / 1000);
    print_length("forced_time", forced_length(tuning, job->now));
    printf("fate=%s\n", fate);
    return *fate ? put(job, task, "done", "w", "") : success();
}

static Error review(Rounds *job)
{
    TRY(check_task_number(job));
    return review_task(job, (int)larger(job->task, 0), true);
}

static Error finish(Rounds *job)
{
    print_seconds("check_time", export_check_time(job->tuning, job->now));
    print_length("telling_time", telling_length(job->tuning, job->now));
    return success();
}

static Error print_race(const RacePlan *race, int64_t first_entrant)
{
    print_number("turn", race->task);
    print_number("finalists", race->finalists);
    print_number("with_untuned", race->with_untuned);
    print_number("first_entrant", first_entrant);
    print_seconds("race_time", race->length);
    return success();
}

static Error interim(Rounds *job)
{
    RacePlan plan;
    return plan_interim_race(job->tuning, job->now, &plan) ? print_race(&plan, 1) : success();
}

static Error race(Rounds *job)
{
    RacePlan plan;
    if (!plan_race(job->tuning, job->now, &plan))
        return success();
    /* After a heat, only its runners go on: those that it spared would rank before them. */
    TaskAccount *task = &job->tuning->tasks[plan.task];
    if (!plan.is_final)
        task->before_heat = lines_in(job, plan.task, "history");
    return print_race(&plan, plan.is_final ? task->before_heat + 1 : 1);
}

static const struct {
    const char *name;
    Error (*run)(Rounds *job);
} steps[] = {{"start", start}, {"open", open_tasks}, {"begin", begin},
             {"pick", pick},   {"end", end},         {"interim", interim},
             {"race", race},   {"review", review},   {"finish", finish}};

int run_round_step(Rounds *job, const char *name)
{
    for (int step = 0; step < COUNT(steps); step++) {
        if (!same_text(name, steps[step].name))
            continue;
        Error error = steps[step].run == start ? success() : open_state(job);
        return exit_status(job->command, error.failed ? error : steps[step].run(job));
    }
    return usage_error(
        job->command,
        "name a step: start, open, begin, pick, end, interim, race, review or finish");
}
