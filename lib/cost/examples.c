/* Training examples from a database: each schedule's current time, or its failure. */
#include "base/text.h"
#include "cost/train.h"
#include "database/ranking.h"

#include <math.h>
#include <stdlib.h>

/* No kernel is timed faster, and it keeps a recorded 0 from dividing. */
static const double SHORTEST_SECONDS = 1e-12;

typedef struct {
    Arena *arena;
    const Command *command;
    Training *job;
    Examples *examples;
    Ranking *ranking;
    Spool spool;
    LIST(Spooled) texts; /* by Standing.order, since a ranking does not keep those of failures */
} Reader;

static bool is_wanted(const Training *job, const json_t *record)
{
    if (!record_failed(record) &&
        !(record_has_result(record) && record_suits_kind(record, job->kind)))
        return false;
    return job->tasks.count == 0 || starts_with_any(record_text(record, "task", "id"), &job->tasks);
}

static Error take(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Reader *reader = context;
    Stream *stream = &reader->job->stream;
    Error damage = ranking_check(record);
    if (damage.failed)
        return skip_record(reader->command, stream, damage.message);
    if (!is_wanted(reader->job, record))
        return success();
    Spooled text = {0};
    TRY(spool_put(&reader->spool, stream->text, stream->length, stream->file, stream->offset,
                  &text));
    PUSH(reader->arena, reader->texts, text);
    return ranking_add_visited(reader->ranking, record, stream);
}

static int newest_first(const void *left_pointer, const void *right_pointer)
{
    const Standing *left = *(const Standing *const *)left_pointer;
    const Standing *right = *(const Standing *const *)right_pointer;
    return left->at != right->at ? COMPARE(right->at, left->at)
                                 : COMPARE(right->order, left->order);
}

/* A failure counts once, and not if the schedule has since been timed. */
static int gather_outcomes(Standing *const *standings, int ranked, int count,
                           const Standing **outcomes)
{
    json_t *seen = json_object();
    int gathered = 0;
    for (int i = 0; i < count; i++) {
        const Standing *standing = standings[i];
        const char *key = (const char *)&standing->keys[KEY_SCHEDULE];
        bool known = standing->keys[KEY_SCHEDULE] && json_object_getn(seen, key, sizeof(Key));
        if (i >= ranked && (!standing->failed || known))
            continue;
        json_object_setn_new_nocheck(seen, key, sizeof(Key), json_true());
        outcomes[gathered++] = standing;
    }
    json_decref(seen);
    return gathered;
}

static Error describe(Arena *scratch, Arena *arena, const json_t *record, Example *example)
{
    const Task *task = NULL;
    Strings steps = {0};
    Profile *profile = NULL;
    TRY(task_from_record(record, &task));
    TRY(record_steps(scratch, record, &steps));
    TRY(profile_steps(scratch, task, &steps, &profile));
    *example = (Example){task->id, steps_id(&steps), .rows = rows_of(arena, profile)};
    example->rows.stores = NULL;
    return success();
}

static Error add_example(Arena *scratch, Reader *reader, const Standing *outcome, double best)
{
    json_auto_t *record = NULL;
    TRY(spool_record(&reader->spool, &reader->texts.items[outcome->order], &record));
    Example example = {0};
    Error unusable = describe(scratch, reader->arena, record, &example);
    example.throughput = outcome->failed ? 0 : best / fmax(outcome->judged, SHORTEST_SECONDS);
    if (example.rows.count > 0)
        PUSH(reader->arena, *reader->examples, example);
    if (unusable.failed && !outcome->failed && reader->job->stream.damaged++ == 0)
        fprintf(stderr, "kiln %s: leaving out records that cannot be replayed, such as: %s\n",
                reader->command->name, unusable.message);
    return success();
}

static Error add_task(Reader *reader, int task)
{
    int ranked = ranking_count(reader->ranking, task);
    int count = 0;
    Standing *const *standings = ranking_standings(reader->ranking, task, &count);
    if (ranked == 0)
        return success(); /* failures alone give nothing to compare */
    double best = fmax(standings[0]->judged, SHORTEST_SECONDS);
    const Standing **outcomes = NEW_ARRAY(reader->arena, const Standing *, count);
    count = gather_outcomes(standings, ranked, count, outcomes);
    qsort((void *)outcomes, (size_t)count, sizeof *outcomes, newest_first);
    Error error = success();
    for (int i = 0; i < count && i < reader->job->max_records && !error.failed; i++) {
        Arena scratch = {0};
        error = add_example(&scratch, reader, outcomes[i], best);
        arena_free(&scratch);
    }
    return error;
}

Error read_examples(Arena *arena, const Command *command, Training *job, Examples *examples)
{
    SCOPED_RANKING(ranking);
    Reader reader = {arena, command, job, examples, .ranking = &ranking};
    job->stream.only = ranking_fields;
    Error error = read_records(command, &job->stream, take, &reader);
    for (int task = 0; task < reader.ranking->tasks.count && !error.failed; task++)
        error = add_task(&reader, task);
    spool_free(&reader.spool);
    return error;
}
