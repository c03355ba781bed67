/* Every record carries its task, and a stream has few of them, so each is read once. A task is
 * filed under the JSON that it came as, and under the JSON that kiln would write for it, which is
 * how two spellings of one task come to share a pointer. */
#include "base/json.h"
#include "task/read.h"

typedef struct {
    Arena arena; /* holds this too */
    Task task;
} OwnedTask;

typedef struct Entry {
    uint64_t hash;
    json_t *json;
    const OwnedTask *owned;
    struct Entry *next;
} Entry;

enum { BUCKETS = 1 << 14 };

static Arena entries;
static Entry *buckets[BUCKETS];

static const OwnedTask *find(json_t *json)
{
    uint64_t hash = hash_json(json, 0);
    for (const Entry *entry = buckets[hash % BUCKETS]; entry; entry = entry->next)
        if (entry->hash == hash && json_equal(entry->json, json))
            return entry->owned;
    return NULL;
}

/* Takes over the reference to `json`. */
static void remember(json_t *json, const OwnedTask *owned)
{
    uint64_t hash = hash_json(json, 0);
    Entry *entry = NEW(&entries, Entry);
    *entry = (Entry){hash, json, owned, buckets[hash % BUCKETS]};
    buckets[hash % BUCKETS] = entry;
}

static Error read_new(json_t *json, const OwnedTask **result)
{
    Arena arena = {0};
    OwnedTask *owned = NEW(&arena, OwnedTask);
    Error error = task_from_json(&arena, json, &owned->task);
    json_t *written = error.failed ? NULL : task_to_json(&owned->task);
    if (!written) {
        arena_free(&arena);
        return error.failed ? error : failure("the task is not valid UTF-8");
    }
    *result = find(written);
    if (*result) {
        json_decref(written);
        arena_free(&arena);
    } else {
        owned->arena = arena;
        remember(written, owned);
        *result = owned;
    }
    if (!find(json))
        remember(json_deep_copy(json), *result);
    return success();
}

Error task_from_record(const json_t *record, const Task **task)
{
    json_t *json = json_object_get(record, "task");
    if (!json_is_object(json))
        return failure("the record has no task");
    const OwnedTask *owned = find(json);
    if (!owned)
        TRY(read_new(json, &owned));
    *task = &owned->task;
    return success();
}
