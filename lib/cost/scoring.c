#include "cost/scoring.h"

#include "base/random.h"
#include "base/text.h"
#include "cost/model.h"
#include "database/spool.h"

#include <stdlib.h>

typedef struct {
    int task; /* in order of first records */
    double score;
    uint64_t lot; /* drawn from the seed and the schedule */
    int order;
    json_t *stages; /* each one's share of the score, or NULL if they are not asked for */
    Spooled text;
} Scored;

typedef struct {
    Arena arena;
    Query *query;
    ScoringSettings settings;
    bool is_random;
    Model model;
    Spool spool;
    json_t *task_numbers; /* by id */
    LIST(Scored) candidates;
    int64_t invalid;
    Error first_invalid;
} Scoring;

static const char *const scoring_fields[] = {
    "v",
    "task",
    "schedule.id",
    "schedule.steps",
    "artifact.id",
    "error.kind",
    "result.kind",
    "result.cold",
    "result.cold_constants",
    "result.seconds",
    "result.in_network",
    NULL,
};

static void credit_stage(Scored *scored, const Store *store, double score)
{
    const char *name = store->stage->name;
    if (scored->stages)
        json_object_set_new(
            scored->stages, name,
            json_real(json_number_value(json_object_get(scored->stages, name)) + score));
}

static void score_profile(const Scoring *scoring, const Profile *profile, Scored *scored)
{
    if (!scoring->is_random)
        scored->score = scoring->model.forest.roots.count == 0 ? profile->efficiency : 0;
    /* Without trees, a stage's share of the score is its share of the estimated time. */
    for (int i = 0; i < profile->stores.count; i++) {
        const Store *store = profile->stores.items[i];
        credit_stage(scored, store, scored->score * store->seconds / profile->seconds);
    }
    if (scoring->model.forest.roots.count == 0)
        return;
    Rows rows = rows_of(profile->arena, profile);
    double *scores = NEW_ARRAY(profile->arena, double, rows.count);
    score_rows(profile->arena, &scoring->model, profile->program->schedule->task->id.hex, &rows,
               scores);
    for (int row = 0; row < rows.count; row++) {
        scored->score += scores[row];
        credit_stage(scored, rows.stores[row], scores[row]);
    }
}

static int task_number(Scoring *scoring, const Task *task)
{
    json_int_t count = (json_int_t)json_object_size(scoring->task_numbers);
    if (!json_object_get(scoring->task_numbers, task->id.hex))
        json_object_set_new(scoring->task_numbers, task->id.hex, json_integer(count));
    return (int)json_integer_value(json_object_get(scoring->task_numbers, task->id.hex));
}

static Error add_candidate(Arena *arena, json_t *record, void *context)
{
    Scoring *scoring = context;
    Stream *stream = &scoring->query->stream;
    if (record_failed(record))
        return success();
    const Task *task = NULL;
    Strings steps = {0};
    Error damage = task_from_record(record, &task);
    if (!damage.failed)
        damage = record_steps(arena, record, &steps);
    if (damage.failed)
        return skip_record(scoring->query->command, stream, damage.message);
    Id id = steps_id(&steps);
    Random random = random_stream(scoring->settings.seed, id.hex);
    Scored scored = {task_number(scoring, task), random_unit(&random),
                     .order = scoring->candidates.count};
    scored.lot = random_bits(&random);
    bool profiles = !scoring->is_random || scoring->settings.stages;
    Profile *profile = NULL;
    Error invalid = profiles ? profile_steps(arena, task, &steps, &profile) : success();
    if (invalid.failed) {
        stream->failed++;
        if (scoring->invalid++ == 0)
            scoring->first_invalid =
                failure("%s:%lld: %s", stream->file, (long long)stream->line, invalid.message);
        return success();
    }
    TRY(spool_put(&scoring->spool, stream->text, stream->length, stream->file, stream->offset,
                  &scored.text));
    scored.stages = scoring->settings.stages ? json_object() : NULL;
    PUSH(&scoring->arena, scoring->candidates, scored);
    if (profile)
        score_profile(scoring, profile, &scoring->candidates.items[scored.order]);
    return success();
}

static int best_first(const void *left_pointer, const void *right_pointer)
{
    const Scored *left = left_pointer;
    const Scored *right = right_pointer;
    if (left->task != right->task)
        return COMPARE(left->task, right->task);
    if (left->score != right->score)
        return COMPARE(right->score, left->score);
    return left->lot != right->lot ? COMPARE(left->lot, right->lot)
                                   : COMPARE(left->order, right->order);
}

static Error fetch_scored(Arena *arena, const Scoring *scoring, const Scored *scored,
                          json_t **record)
{
    Strings steps = {0};
    TRY(spool_record(&scoring->spool, &scored->text, record));
    TRY(record_steps(arena, *record, &steps));
    record_set_steps(*record, &steps);
    json_object_set_new(*record, "score", json_real(scored->score));
    json_object_del(*record, "stage_scores");
    json_object_set(*record, "stage_scores", scored->stages); /* unless NULL */
    return success();
}

static Error write_best(Scoring *scoring, int64_t top)
{
    const Scored *candidates = scoring->candidates.items;
    if (scoring->invalid > 0)
        fprintf(stderr, "kiln %s: invalid schedules left out: %lld, the first at %s\n",
                scoring->query->command->name, (long long)scoring->invalid,
                scoring->first_invalid.message);
    if (candidates)
        qsort(scoring->candidates.items, (size_t)scoring->candidates.count, sizeof(Scored),
              best_first);
    Seen seen = {0};
    Error error = success();
    int64_t written = 0;
    for (int i = 0; candidates && i < scoring->candidates.count && !error.failed; i++) {
        written = i > 0 && candidates[i].task == candidates[i - 1].task ? written : 0;
        if (written == top)
            continue;
        json_t *record = NULL;
        Arena arena = {0};
        error = fetch_scored(&arena, scoring, &candidates[i], &record);
        if (!error.failed && !seen_has(&seen, record)) {
            seen_add(&seen, record);
            written++;
            error = record_write(record);
        }
        json_decref(record);
        arena_free(&arena);
    }
    seen_free(&seen);
    return error;
}

Error rank_by_model(Query *query, ScoringSettings settings, int64_t top)
{
    Scoring scoring = {.query = query,
                       settings,
                       same_text(settings.model, "random"),
                       .task_numbers = json_object()};
    Error error =
        scoring.is_random ? success() : model_read(&scoring.arena, settings.model, &scoring.model);
    query->stream.only = scoring_fields;
    query->recompute_ids = true;
    if (!error.failed)
        error = query_read(query, add_candidate, &scoring);
    if (!error.failed)
        error = write_best(&scoring, top);
    for (int i = 0; i < scoring.candidates.count; i++)
        json_decref(scoring.candidates.items[i].stages);
    model_free(&scoring.model);
    spool_free(&scoring.spool);
    json_decref(scoring.task_numbers);
    arena_free(&scoring.arena);
    return error;
}
