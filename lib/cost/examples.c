#include "cost/examples.h"

#include "base/text.h"
#include "database/ranking.h"
#include "record/skim.h"

#include <math.h>
#include <stdlib.h>

/* No kernel is timed faster, and it keeps a recorded 0 from dividing. */
static const double SHORTEST_SECONDS = 1e-12;

typedef struct {
    Arena *arena;
    const Command *command;
    Stream *stream;
    ExampleFilter selection;
    Ranking *ranking;
    Spool spool;
    LIST(Spooled) failures; /* by Standing.order, since a ranking does not keep their text */
} Reader;

/* A record that stands: a place in the ranking, or a failure. */
typedef struct {
    const Standing *standing;
    int place;
} Outcome;

static bool is_wanted(const ExampleFilter *selection, const json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    if (!record_failed(record) &&
        !(record_has_result(record) && kind && same_text(kind, selection->kind)))
        return false;
    return selection->tasks.count == 0 ||
           starts_with_any(record_text(record, "task", "id"), &selection->tasks);
}

static Error take(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Reader *reader = context;
    const Stream *stream = reader->stream;
    Error damage = ranking_check(record);
    if (damage.failed)
        return skip_record(reader->command, reader->stream, damage.message);
    if (!is_wanted(&reader->selection, record))
        return success();
    Spooled text = {0};
    if (record_failed(record))
        TRY(spool_put(&reader->spool, stream->text, stream->length, stream->file, stream->offset,
                      &text));
    PUSH(reader->arena, reader->failures, text);
    return ranking_add_visited(reader->ranking, record, stream);
}

static int newest_first(const void *left_pointer, const void *right_pointer)
{
    const Standing *left = ((const Outcome *)left_pointer)->standing;
    const Standing *right = ((const Outcome *)right_pointer)->standing;
    if (left->at != right->at)
        return left->at > right->at ? -1 : 1;
    return (left->order < right->order) - (left->order > right->order);
}

/* A failure counts once, and not if the schedule has since been timed. */
static int gather_outcomes(Standing *const *standings, int ranked, int count, Outcome *outcomes)
{
    json_t *seen = json_object();
    int gathered = 0;
    for (int i = 0; i < count; i++) {
        const Standing *standing = standings[i];
        const char *key = (const char *)&standing->schedule;
        bool known = standing->schedule && json_object_getn(seen, key, sizeof(Key));
        if (i >= ranked && (!standing->failed || known))
            continue;
        json_object_setn_new_nocheck(seen, key, sizeof(Key), json_true());
        outcomes[gathered++] = (Outcome){standing, i};
    }
    json_decref(seen);
    return gathered;
}

static Error fetch_outcome(Arena *arena, Reader *reader, int task, Outcome outcome, json_t **record)
{
    if (!outcome.standing->failed)
        return ranking_record(reader->ranking, task, outcome.place, record);
    const Spooled *spooled = &reader->failures.items[outcome.standing->order];
    const char *text = NULL;
    json_error_t problem;
    TRY(spool_get(arena, &reader->spool, spooled, &text));
    *record = record_parse(text, spooled->length, &problem);
    return success();
}

static Error describe(Arena *scratch, Arena *arena, const json_t *record, Example *example)
{
    Strings steps = {0};
    Profile *profile = NULL;
    TRY(task_from_record(record, &example->task));
    TRY(record_steps(scratch, record, &steps));
    TRY(profile_steps(scratch, example->task, &steps, &profile));
    example->schedule = steps_id(&steps);
    example->rows = rows_of(arena, profile);
    example->rows.stores = NULL;
    return success();
}

static Error add_example(Reader *reader, int task, Outcome outcome, double best, Examples *examples)
{
    Arena scratch = {0};
    json_t *record = NULL;
    Example example = {0};
    bool failed = outcome.standing->failed;
    Error error = fetch_outcome(&scratch, reader, task, outcome, &record);
    Error unusable = error.failed ? error : describe(&scratch, reader->arena, record, &example);
    example.throughput = failed ? 0 : best / fmax(outcome.standing->judged, SHORTEST_SECONDS);
    if (!unusable.failed && example.rows.count > 0)
        PUSH(reader->arena, *examples, example);
    if (unusable.failed && !error.failed && !failed && reader->stream->damaged++ == 0)
        fprintf(stderr, "kiln %s: leaving out records that cannot be replayed, such as: %s\n",
                reader->command->name, unusable.message);
    json_decref(record);
    arena_free(&scratch);
    return error;
}

static Error add_task(Reader *reader, int task, Examples *examples)
{
    int ranked = ranking_count(reader->ranking, task);
    int count = 0;
    Standing *const *standings = ranking_standings(reader->ranking, task, &count);
    if (ranked == 0)
        return success(); /* failures alone give nothing to compare */
    double best = fmax(standings[0]->judged, SHORTEST_SECONDS);
    Outcome *outcomes = NEW_ARRAY(reader->arena, Outcome, count);
    count = gather_outcomes(standings, ranked, count, outcomes);
    qsort(outcomes, (size_t)count, sizeof *outcomes, newest_first);
    for (int i = 0; i < count && i < reader->selection.max_records; i++)
        TRY(add_example(reader, task, outcomes[i], best, examples));
    return success();
}

Error read_examples(Arena *arena, const Command *command, Stream *stream, ExampleFilter selection,
                    Examples *examples)
{
    Reader reader = {arena, command, stream, selection, .ranking = ranking_new(0)};
    stream->only = ranking_fields;
    Error error = read_records(command, stream, take, &reader);
    for (int task = 0; task < ranking_tasks(reader.ranking) && !error.failed; task++)
        error = add_task(&reader, task, examples);
    ranking_free(reader.ranking);
    spool_free(&reader.spool);
    return error;
}
