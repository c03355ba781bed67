#include "ir/ir.h"

#include <string.h>
#define XXH_INLINE_ALL /* keys are short, and hashed by the million */
#include <xxhash.h>

struct Interned {
    uint64_t hash;
    int32_t serial;
    uint32_t size;
    max_align_t bytes[];
};

static void grow(Ir *ir)
{
    int capacity = ir->capacity ? 4 * ir->capacity : 512;
    struct Interned **slots = NEW_ARRAY(ir->arena, struct Interned *, capacity);
    for (int i = 0; i < ir->capacity; i++) {
        if (!ir->slots[i])
            continue;
        uint64_t at = ir->slots[i]->hash % (uint64_t)capacity;
        while (slots[at])
            at = (at + 1) % (uint64_t)capacity;
        slots[at] = ir->slots[i];
    }
    ir->slots = slots;
    ir->capacity = capacity;
}

const void *ir_intern(Ir *ir, const void *bytes, size_t size)
{
    if (2 * ir->count >= ir->capacity)
        grow(ir);
    uint64_t hash = XXH3_64bits(bytes, size);
    uint64_t mask = (uint64_t)ir->capacity - 1;
    uint64_t at = hash & mask;
    for (; ir->slots[at]; at = (at + 1) & mask) {
        const struct Interned *held = ir->slots[at];
        if (held->hash == hash && held->size == size && memcmp(held->bytes, bytes, size) == 0)
            return held->bytes;
    }
    struct Interned *added = arena_alloc(ir->arena, sizeof *added + size);
    added->hash = hash;
    added->serial = ir->count++;
    added->size = (uint32_t)size;
    ir->slots[at] = added;
    return memcpy(added->bytes, bytes, size);
}

int ir_serial(const void *interned)
{
    const char *start = (const char *)interned - offsetof(struct Interned, bytes);
    return ((const struct Interned *)start)->serial;
}

Var *ir_variable(Ir *ir, const char *name, int64_t extent, int depth)
{
    Var *var = NEW(ir->arena, Var);
    *var = (Var){.name = name, .id = ir->variables++, .depth = depth, .extent = extent};
    return var;
}
