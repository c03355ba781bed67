/* Every record carries its task, and a stream has few of them, so each is read once. A task is
 * filed under the JSON that it came as, and under the JSON that kiln would write for it, which is
 * how two spellings of one task come to share a pointer. */
#include "base/json.h"
#include "task/task.h"

typedef struct Entry {
    uint64_t hash;
    json_t *json;
    const Task *task;
    Arena arena; /* the task's, in the first entry that has it */
    struct Entry *next;
} Entry;

enum { BUCKETS = 1 << 14 };

static Arena entries;
static Entry *buckets[BUCKETS];

static const Task *find(json_t *json)
{
    uint64_t hash = hash_json(json, 0);
    for (const Entry *entry = buckets[hash % BUCKETS]; entry; entry = entry->next)
        if (entry->hash == hash && json_equal(entry->json, json))
            return entry->task;
    return NULL;
}

/* Takes over the reference to `json`. */
static void remember(json_t *json, const Task *task, Arena arena)
{
    uint64_t hash = hash_json(json, 0);
    Entry *entry = NEW(&entries, Entry);
    *entry = (Entry){hash, json, task, arena, buckets[hash % BUCKETS]};
    buckets[hash % BUCKETS] = entry;
}

static Error read_new(json_t *json, const Task **result)
{
    Arena arena = {0};
    Task *task = NEW(&arena, Task);
    Error error = task_from_json(&arena, json, task);
    json_t *written = error.failed ? NULL : task_to_json(task);
    if (!written) {
        arena_free(&arena);
        return error.failed ? error : failure("the task is not valid UTF-8");
    }
    *result = find(written);
    if (*result) {
        json_decref(written);
        arena_free(&arena);
    } else {
        remember(written, task, arena);
        *result = task;
    }
    if (!find(json))
        remember(json_deep_copy(json), *result, (Arena){0});
    return success();
}

Error task_from_record(const json_t *record, const Task **task)
{
    json_t *json = json_object_get(record, "task");
    if (!json_is_object(json))
        return failure("the record has no task");
    *task = find(json);
    return *task ? success() : read_new(json, task);
}
