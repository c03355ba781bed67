#include "search/pool.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OTHER_SKETCHES = 3 };
static const double REPEAT_DISCOUNT = 0.8;
static const double LEAST_MERIT = 1.0 / 20; /* the model may be wrong about a whole sketch */

typedef struct {
    Arena *arena;
    Stream stream;
    Pool *pool;
} Reading;

static Error add_entry(Arena *scratch, json_t *record, void *context)
{
    (void)scratch;
    Reading *reading = context;
    const json_t *template = json_object_get(json_object_get(record, "schedule"), "template");
    const char *first = json_string_value(json_array_get(template, 0));
    bool is_sketch = first && strncmp(first, "# sketch ", strlen("# sketch ")) == 0;
    PoolEntry entry = {arena_string(reading->arena, reading->stream.text, reading->stream.length),
                       is_sketch ? arena_format(reading->arena, "%s", first) : "",
                       json_number_value(json_object_get(record, "score")),
                       .order = reading->pool->count};
    PUSH(reading->arena, *reading->pool, entry);
    return success();
}

Error pool_read(Arena *arena, const Command *command, Strings files, Pool *pool)
{
    static const char *const fields[] = {"v", "score", "schedule.template", NULL};
    Reading reading = {arena, {.files = files, .only = fields}, pool};
    return read_records(command, &reading.stream, add_entry, &reading);
}

/* Counts one more of `name`, and returns how many there were before. */
static double tally(json_t *counts, const char *name)
{
    double before = json_number_value(json_object_get(counts, name));
    json_object_set_new(counts, name, json_real(before + 1));
    return before;
}

static double tally_score(json_t *counts, double score)
{
    char name[32];
    snprintf(name, sizeof name, "%.12g", score);
    return tally(counts, name);
}

/* Keys that differ only beyond these digits count as equal. */
static double rounded(double key, int digits)
{
    char text[32];
    snprintf(text, sizeof text, "%.*g", digits, key);
    return strtod(text, NULL);
}

static int least_key_first(const void *left_pointer, const void *right_pointer)
{
    const PoolEntry *left = left_pointer;
    const PoolEntry *right = right_pointer;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return left->order - right->order;
}

static void sort_pool(Pool *pool)
{
    if (pool->count > 0)
        qsort(pool->items, (size_t)pool->count, sizeof *pool->items, least_key_first);
}

void pool_order_by_score(Pool *pool, const Pool *familiar)
{
    json_t *met = json_object();
    for (int index = 0; index < familiar->count; index++)
        tally_score(met, familiar->items[index].score);
    for (int index = 0; index < pool->count; index++) {
        PoolEntry *entry = &pool->items[index];
        double discount = pow(REPEAT_DISCOUNT, tally_score(met, entry->score));
        entry->key = rounded(-entry->score * discount, 12);
    }
    json_decref(met);
    sort_pool(pool);
}

void pool_spread(Pool *pool, const Pool *history)
{
    json_t *trials = json_object();
    for (int index = 0; index < history->count; index++)
        tally(trials, history->items[index].sketch);
    for (int index = 0; index < pool->count; index++) {
        PoolEntry *entry = &pool->items[index];
        double top = pool->items[0].score;
        double merit = top > 0 ? fmax(entry->score / top, LEAST_MERIT) : LEAST_MERIT;
        entry->key = rounded((tally(trials, entry->sketch) + 1) / (merit * merit), 6);
    }
    json_decref(trials);
    sort_pool(pool);
}

void pool_keep_leaders(Pool *pool, int64_t count)
{
    json_t *met = json_object();
    int kept = 0;
    for (int index = 0; index < pool->count && kept - OTHER_SKETCHES < count; index++)
        if (tally(met, pool->items[index].sketch) == 0 || index < count)
            pool->items[kept++] = pool->items[index];
    pool->count = kept;
    json_decref(met);
}
