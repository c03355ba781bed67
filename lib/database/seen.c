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

/* Where the key is, or the empty slot where it belongs. */
static uint64_t *slot_of(const Seen *seen, uint64_t key)
{
    size_t index = key % seen->capacity;
    while (seen->slots[index] != 0 && seen->slots[index] != key)
        index = (index + 1) % seen->capacity;
    return &seen->slots[index];
}

static void grow(Seen *seen)
{
    Seen larger = {.count = seen->count, .capacity = seen->capacity ? 2 * seen->capacity : 1024};
    larger.slots = NEW_ARRAY(&larger.arena, uint64_t, larger.capacity);
    for (size_t index = 0; index < seen->capacity; index++)
        if (seen->slots[index] != 0)
            *slot_of(&larger, seen->slots[index]) = seen->slots[index];
    seen_free(seen);
    *seen = larger;
}

bool seen_has(const Seen *seen, const json_t *record)
{
    for (int field = 0; field < COUNT(fields) && seen->count > 0; field++) {
        uint64_t key = key_of(record, field);
        if (key != 0 && *slot_of(seen, key) == key)
            return true;
    }
    return false;
}

void seen_add(Seen *seen, const json_t *record)
{
    for (int field = 0; field < COUNT(fields); field++) {
        uint64_t key = key_of(record, field);
        if (key == 0)
            continue;
        if (2 * seen->count >= seen->capacity)
            grow(seen);
        uint64_t *slot = slot_of(seen, key);
        seen->count += *slot == 0;
        *slot = key;
    }
}

void seen_free(Seen *seen)
{
    arena_free(&seen->arena);
    *seen = (Seen){0};
}
