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

/* The slot that holds these bytes, or else the free one where they belong. */
static struct Interned **find_slot(const Ir *ir, uint64_t hash, const void *bytes, size_t size)
{
    for (uint64_t at = hash;; at++) {
        struct Interned **slot = &ir->slots[at & ((uint64_t)ir->capacity - 1)];
        const struct Interned *held = *slot;
        if (!held ||
            (held->hash == hash && held->size == size && memcmp(held->bytes, bytes, size) == 0))
            return slot;
    }
}

static void grow(Ir *ir)
{
    Ir old = *ir;
    ir->capacity = old.capacity ? 4 * old.capacity : 512;
    ir->slots = NEW_ARRAY(ir->arena, struct Interned *, ir->capacity);
    for (int i = 0; i < old.capacity; i++) {
        struct Interned *held = old.slots[i];
        if (held)
            *find_slot(ir, held->hash, held->bytes, held->size) = held;
    }
}

const void *ir_intern(Ir *ir, const void *bytes, size_t size)
{
    if (2 * ir->count >= ir->capacity)
        grow(ir);
    uint64_t hash = XXH3_64bits(bytes, size);
    struct Interned **slot = find_slot(ir, hash, bytes, size);
    if (*slot)
        return (*slot)->bytes;
    *slot = arena_alloc(ir->arena, sizeof **slot + size);
    **slot = (struct Interned){hash, ir->count++, (uint32_t)size};
    return memcpy((*slot)->bytes, bytes, size);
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
