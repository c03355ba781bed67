#include "database/progress.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>

/* The gradient is that of Ansor's task scheduler (Zheng et al., OSDI 2020, section 6). Records do
 * not say in which round they were measured, so a round is a fixed number of trials. */
enum { ROUND_TRIALS = 16, RECENT_ROUNDS = 3, PATIENT_ROUNDS = 5 };
static const double TRUST_IN_PAST = 0.2;
static const double PEER_SLACK = 2;
static const double PEER_FLOPS_RATIO = 1.618;

const char *const progress_fields[] = {PROGRESS_FIELDS, NULL};

static const char *kind_of(const json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    return kind ? kind : "measured";
}

/* Most records repeat what is known already, which is then not copied again. */
static void keep_text(Arena *arena, const char **kept, const char *text)
{
    if (text && !(*kept && same_text(*kept, text)))
        *kept = arena_text(arena, text);
}

static void describe_task(Arena *arena, TaskProgress *task, const json_t *record)
{
    keep_text(arena, &task->id, record_text(record, "task", "id"));
    keep_text(arena, &task->name, record_text(record, "task", "name"));
    keep_text(arena, &task->family, record_text(record, "task.workload", "family"));
    if (json_is_number(record_value(record, "task", "flops")))
        task->flops = record_number(record, "task", "flops");
    if (json_is_number(record_value(record, "task", "weight")))
        task->weight = record_number(record, "task", "weight");
}

FailureCount *count_failure(Arena *arena, FailureCounts *counts, const char *text, const char *task,
                            int most)
{
    int place = 0;
    while (place < counts->count && !(same_text(counts->items[place].text, text) &&
                                      same_text(counts->items[place].task, task)))
        place++;
    if (place == most)
        return NULL;
    if (place == counts->count)
        PUSH(arena, *counts, (FailureCount){arena_text(arena, text), .task = task});
    counts->items[place].count++;
    return &counts->items[place];
}

static void count_outcome(Arena *arena, TaskProgress *task, const json_t *record)
{
    if (record_failed(record)) {
        const char *cause = record_text(record, "error", "kind");
        count_failure(arena, &task->failures, cause ? cause : "unknown", "", INT32_MAX);
        if (!record_says(record, "error", "stage", "sample") &&
            !record_says(record, "error", "stage", "postproc"))
            PUSH(arena, task->attempts, (Trial){.failed = true});
    } else if (record_has_result(record) && !record_value(record, "result", "race")) {
        keep_text(arena, &task->kind, kind_of(record));
        task->kind_number = kind_number(record_kind(record));
        PUSH(arena, task->attempts,
             (Trial){task->kind_number, .seconds = record_number(record, "result", "seconds")});
    }
}

Error progress_add(Progress *progress, const json_t *record, const Stream *stream)
{
    TRY(ranking_add_visited(&progress->ranking, record, stream));
    int number = ranking_find(&progress->ranking, record_text(record, "task", "id"));
    if (number == progress->tasks.count)
        PUSH(progress->arena, progress->tasks,
             (TaskProgress){.name = "", .family = "", .weight = 1});
    TaskProgress *task = &progress->tasks.items[number];
    describe_task(progress->arena, task, record);
    count_outcome(progress->arena, task, record);
    return success();
}

static void follow_trials(TaskProgress *task)
{
    enum { WINDOW = RECENT_ROUNDS * ROUND_TRIALS };
    double lately[WINDOW] = {0}; /* the best time after each of the last trials, in a ring */
    double best = INFINITY;
    for (int i = 0; i < task->attempts.count; i++) {
        const Trial *trial = &task->attempts.items[i];
        if (!trial->failed && trial->kind_number != task->kind_number)
            continue;
        bool gained = !trial->failed && trial->seconds < best;
        best = gained ? trial->seconds : best;
        task->trials_since_gain = gained ? 0 : task->trials_since_gain + 1;
        task->errors_in_a_row = trial->failed ? task->errors_in_a_row + 1 : 0;
        double *before = &lately[task->trials++ % WINDOW];
        if (task->trials > WINDOW && isfinite(*before))
            task->recent_gain = (*before - best) / RECENT_ROUNDS;
        *before = best;
    }
}

static bool are_peers(const TaskProgress *left, const TaskProgress *right)
{
    return left != right && right->best && right->seconds > 0 && left->flops > 0 &&
           right->flops > 0 && same_text(left->family, right->family) &&
           left->kind_number == right->kind_number &&
           floor(log(left->flops) / log(PEER_FLOPS_RATIO)) ==
               floor(log(right->flops) / log(PEER_FLOPS_RATIO));
}

/* The time that the speed of similar tasks promises, unless long trying has shown otherwise. */
static double promised_seconds(const Progress *progress, const TaskProgress *task)
{
    double speed = 0;
    int64_t most_trials = 0;
    for (int i = 0; i < progress->tasks.count; i++) {
        const TaskProgress *peer = &progress->tasks.items[i];
        if (!are_peers(task, peer))
            continue;
        speed = fmax(speed, peer->flops / peer->seconds);
        most_trials = peer->trials > most_trials ? peer->trials : most_trials;
    }
    if (speed == 0 || task->trials > most_trials + ((int64_t)PATIENT_ROUNDS * ROUND_TRIALS))
        return INFINITY;
    return PEER_SLACK * task->flops / speed;
}

double progress_gradient(const Progress *progress, const TaskProgress *task)
{
    double rounds = fmax(1, (double)task->trials / ROUND_TRIALS);
    double hope = fmax(task->seconds / rounds, task->seconds - promised_seconds(progress, task));
    return task->weight * ((TRUST_IN_PAST * task->recent_gain) + ((1 - TRUST_IN_PAST) * hope));
}

static int highest_first(const void *left_pointer, const void *right_pointer, void *context)
{
    const double *measures = context;
    int left = *(const int *)left_pointer;
    int right = *(const int *)right_pointer;
    int order = COMPARE(measures[right], measures[left]);
    return order ? order : left - right;
}

const int *tasks_by(Arena *arena, const Progress *progress, TaskMeasure *measure)
{
    int *numbers = NEW_ARRAY(arena, int, progress->tasks.count);
    double *measures = NEW_ARRAY(arena, double, progress->tasks.count);
    for (int i = 0; i < progress->tasks.count; i++) {
        numbers[i] = i;
        measures[i] =
            progress->tasks.items[i].best ? measure(progress, &progress->tasks.items[i]) : 0;
    }
    qsort_r(numbers, (size_t)progress->tasks.count, sizeof *numbers, highest_first, measures);
    return numbers;
}

Error progress_finish(Progress *progress)
{
    for (int i = 0; i < progress->tasks.count; i++) {
        TaskProgress *task = &progress->tasks.items[i];
        if (ranking_count(&progress->ranking, i) > 0) {
            TRY(ranking_record(&progress->ranking, i, 0, &task->best));
            task->kind = kind_of(task->best);
            task->kind_number = kind_number(record_kind(task->best));
            task->seconds = record_number(task->best, "result", "seconds");
        }
        follow_trials(task);
        progress->weighted_seconds += task->weight * task->seconds;
        progress->trials += task->trials;
        progress->untimed += !task->best;
    }
    return success();
}

void progress_free(Progress *progress)
{
    for (int i = 0; i < progress->tasks.count; i++)
        json_decref(progress->tasks.items[i].best);
    ranking_free(&progress->ranking);
}
