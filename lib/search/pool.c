#include "search/pool.h"

#include "record/output.h"
#include "sketch/sketch.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { OTHER_SKETCHES = 3 };
static const double REPEAT_DISCOUNT = 0.8;
static const double LEAST_MERIT = 1.0 / 20; /* the model may be wrong about a whole sketch */

typedef struct {
    const char *line;
    const char *kin; /* what entries are counted by: their sketch, or else their score */
    double score;
    double key; /* the least comes first, and of equals the one that was read first */
    int order;
} Entry;

typedef struct {
    Arena *arena;
    Stream stream;
    bool by_score;
    LIST(Entry) entries;
} Pool;

static Error add_entry(Arena *scratch, json_t *record, void *context)
{
    (void)scratch;
    Pool *pool = context;
    const json_t *template = json_object_get(json_object_get(record, "schedule"), "template");
    const char *first = json_string_value(json_array_get(template, 0));
    const char *sketch = sketch_name(&(Strings){&first, first != NULL, 1});
    double score = json_number_value(json_object_get(record, "score"));
    PUSH(pool->arena, pool->entries,
         (Entry){arena_string(pool->arena, pool->stream.text, pool->stream.length),
                 pool->by_score ? arena_format(pool->arena, "%.12g", score)
                                : arena_format(pool->arena, "%s", sketch ? first : ""),
                 score, .order = pool->entries.count});
    return success();
}

/* Counts one more of the entry's kin, and returns how many there were before. */
static double tally(json_t *met, const Entry *entry)
{
    double before = json_number_value(json_object_get(met, entry->kin));
    json_object_set_new(met, entry->kin, json_real(before + 1));
    return before;
}

static int least_key_first(const void *left_pointer, const void *right_pointer)
{
    const Entry *left = left_pointer;
    const Entry *right = right_pointer;
    return left->key != right->key ? COMPARE(left->key, right->key) : left->order - right->order;
}

/* By score, each repeat of a score is marked down, since schedules that score exactly alike are
 * often the same code. Otherwise the pool is best first already, and is reordered so that each
 * sketch's share of the trials tends to the square of its score. */
static void sort_pool(Pool *pool, json_t *met)
{
    Entry *entries = pool->entries.items;
    for (Entry *entry = entries; entry < entries + pool->entries.count; entry++) {
        double before = tally(met, entry);
        double merit = fmax(entries->score > 0 ? entry->score / entries->score : 0, LEAST_MERIT);
        double key = pool->by_score ? -entry->score * pow(REPEAT_DISCOUNT, before)
                                    : (before + 1) / (merit * merit);
        /* Keys that differ only beyond these digits count as equal. */
        entry->key = strtod(arena_format(pool->arena, "%.*g", pool->by_score ? 12 : 6, key), NULL);
    }
    qsort(entries, (size_t)pool->entries.count, sizeof *entries, least_key_first);
}

/* Keeps the first `count`, and then the first of each of the next few sketches. */
static void keep_leaders(Pool *pool, json_t *met, int64_t count)
{
    int kept = 0;
    for (int index = 0; index < pool->entries.count && kept - OTHER_SKETCHES < count; index++)
        if (tally(met, &pool->entries.items[index]) == 0 || index < count)
            pool->entries.items[kept++] = pool->entries.items[index];
    pool->entries.count = kept;
}

static Error write_in_order(Arena *arena, const Command *command, const Pooling *job)
{
    static const char *const fields[] = {"v", "score", "schedule.template", NULL};
    Pool pool = {arena,
                 {job->stream.files, .only = fields},
                 .by_score = job->leaders < 0 && job->history.count == 0};
    Pool past = pool;
    past.stream.files = pool.by_score ? job->familiar : job->history;
    TRY(read_records(command, &pool.stream, add_entry, &pool));
    if (past.stream.files.count > 0)
        TRY(read_records(command, &past.stream, add_entry, &past));
    json_t *met = json_object();
    for (int index = 0; index < past.entries.count; index++)
        tally(met, &past.entries.items[index]);
    if (job->leaders >= 0)
        keep_leaders(&pool, met, job->leaders);
    else if (pool.entries.count > 0)
        sort_pool(&pool, met);
    json_decref(met);
    if (job->output && !freopen(job->output, "w", stdout))
        return write_failure("write", job->output, errno);
    for (int index = 0; index < pool.entries.count; index++)
        puts(pool.entries.items[index].line);
    return success();
}

static Error pass_on_if_it_has(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    const Stream *stream = context;
    for (const char *const *field = stream->only; *field; field++)
        if (json_object_get(record, *field))
            return record_write_text(stream->text, stream->length);
    return success();
}

Error pool_records(Arena *arena, const Command *command, Pooling *job)
{
    if (job->having.count == 0)
        return write_in_order(arena, command, job);
    PUSH(arena, job->having, NULL);
    job->stream.only = job->having.items;
    job->stream.may_be_unreadable = true;
    return read_records(command, &job->stream, pass_on_if_it_has, &job->stream);
}
