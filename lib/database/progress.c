#include "database/progress.h"

#include "base/text.h"

#include <math.h>

/* The gradient is that of Ansor's task scheduler (Zheng et al., OSDI 2020, section 6). Records do
 * not say in which round they were measured, so a round is a fixed number of trials. */
enum { ROUND_TRIALS = 16, RECENT_ROUNDS = 3, PATIENT_ROUNDS = 5 };
static const double TRUST_IN_PAST = 0.2;
static const double PEER_SLACK = 2;
static const double PEER_FLOPS_RATIO = 1.618;

const char *const progress_fields[] = {
    RANKING_FIELDS, "task.flops", "task.weight", "task.workload.family", "error.stage", NULL,
};

/* Most records repeat what is known already, which is then not copied again. */
static void keep_text(Arena *arena, const char **kept, const char *text)
{
    if (text && !(*kept && same_text(*kept, text)))
        *kept = arena_string(arena, text, strlen(text));
}

static void describe_task(Arena *arena, TaskProgress *task, const json_t *fields)
{
    keep_text(arena, &task->name, json_string_value(json_object_get(fields, "name")));
    keep_text(arena, &task->family, record_text(fields, "workload", "family"));
    if (json_is_number(json_object_get(fields, "flops")))
        task->flops = json_number_value(json_object_get(fields, "flops"));
    if (json_is_number(json_object_get(fields, "weight")))
        task->weight = json_number_value(json_object_get(fields, "weight"));
}

static void count_failure(Arena *arena, TaskProgress *task, const json_t *record)
{
    const char *cause = record_text(record, "error", "kind");
    cause = cause ? cause : "unknown";
    int place = 0;
    while (place < task->failures.count && !same_text(task->failures.items[place].cause, cause))
        place++;
    if (place == task->failures.count)
        PUSH(arena, task->failures, (Failures){arena_string(arena, cause, strlen(cause)), 0});
    task->failures.items[place].count++;
    const char *stage = record_text(record, "error", "stage");
    if (!stage || !(same_text(stage, "sample") || same_text(stage, "postproc")))
        PUSH(arena, task->attempts, (Trial){0});
}

static void count_time(Arena *arena, TaskProgress *task, const json_t *record)
{
    const json_t *result = json_object_get(record, "result");
    const char *kind = record_text(record, "result", "kind");
    if (json_object_get(result, "race"))
        return;
    keep_text(arena, &task->kind, kind ? kind : "measured");
    PUSH(arena, task->attempts,
         (Trial){task->kind, json_number_value(json_object_get(result, "seconds"))});
}

Error progress_add(Progress *progress, const json_t *record, const Stream *stream)
{
    if (!progress->ranking)
        progress->ranking = ranking_new(1);
    TRY(ranking_add_visited(progress->ranking, record, stream));
    int number = ranking_find(progress->ranking, record_text(record, "task", "id"));
    if (number == progress->tasks.count)
        PUSH(progress->arena, progress->tasks,
             (TaskProgress){.name = "", .family = "", .weight = 1});
    TaskProgress *task = &progress->tasks.items[number];
    keep_text(progress->arena, &task->id, record_text(record, "task", "id"));
    describe_task(progress->arena, task, json_object_get(record, "task"));
    if (record_failed(record))
        count_failure(progress->arena, task, record);
    else if (record_has_result(record))
        count_time(progress->arena, task, record);
    return success();
}

static void follow_trials(TaskProgress *task)
{
    enum { WINDOW = RECENT_ROUNDS * ROUND_TRIALS };
    double lately[WINDOW] = {0}; /* the best time after each of the last trials, in a ring */
    double best = INFINITY;
    for (int i = 0; i < task->attempts.count; i++) {
        const Trial *trial = &task->attempts.items[i];
        if (trial->kind && task->kind && !same_text(trial->kind, task->kind))
            continue;
        bool gained = trial->kind && trial->seconds < best;
        best = gained ? trial->seconds : best;
        task->trials_since_gain = gained ? 0 : task->trials_since_gain + 1;
        task->errors_in_a_row = trial->kind ? 0 : task->errors_in_a_row + 1;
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
           same_text(left->kind, right->kind) &&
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

Error progress_finish(Progress *progress)
{
    for (int i = 0; i < progress->tasks.count; i++) {
        TaskProgress *task = &progress->tasks.items[i];
        if (ranking_count(progress->ranking, i) > 0) {
            TRY(ranking_record(progress->ranking, i, 0, &task->best));
            const char *kind = record_text(task->best, "result", "kind");
            task->kind = kind ? kind : "measured";
            task->seconds = json_number_value(
                json_object_get(json_object_get(task->best, "result"), "seconds"));
        }
        follow_trials(task);
    }
    return success();
}

void progress_free(Progress *progress)
{
    for (int i = 0; i < progress->tasks.count; i++)
        json_decref(progress->tasks.items[i].best);
    if (progress->ranking)
        ranking_free(progress->ranking);
}
