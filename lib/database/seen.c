#include "database/seen.h"

#include <string.h>
#include <xxhash.h>

static const char *const fields[] = {"schedule", "artifact"};

/* Stands for the task, the field and its id together; 0 if the record lacks one. */
static uint64_t key_of(const json_t *record, int field)
{
    const char *task = record_text(record, "task", "id");
    const char *id = record_text(record, fields[field], "id");
    if (!task || !id)
        return 0;
    uint64_t seed = XXH3_64bits_withSeed(task, strlen(task), (uint64_t)field);
    return XXH3_64bits_withSeed(id, strlen(id), seed) | (UINT64_C(1) << 63);
}

bool seen_has(const Seen *seen, const json_t *record)
{
    for (int field = 0; field < COUNT(fields) && seen->keys; field++) {
        uint64_t key = key_of(record, field);
        if (json_object_getn(seen->keys, (const char *)&key, sizeof key))
            return true;
    }
    return false;
}

void seen_add(Seen *seen, const json_t *record)
{
    if (!seen->keys)
        seen->keys = json_object();
    for (int field = 0; field < COUNT(fields); field++) {
        uint64_t key = key_of(record, field);
        if (key != 0)
            json_object_setn_new_nocheck(seen->keys, (const char *)&key, sizeof key, json_true());
    }
}

void seen_free(Seen *seen)
{
    json_decref(seen->keys);
    seen->keys = NULL;
}
