/* What a nest is to one thread of a GPU: which elements it computes, where it sums them, and
 * whether it stores them. */
#include "base/integer.h"
#include "lower/gpu/passes.h"

/* In accumulators. A larger reduction adds to its elements where they lie. */
enum { LARGEST_TILE = 1024 };

static bool is_private(const NestBuilder *builder)
{
    return builder->nest->stage->buffer->storage == STORAGE_THREAD;
}

/* Whether elements that nothing reads may be computed, from whatever is there. A tile at a tensor's
 * edge then costs no test for each multiply-add. */
static bool can_overrun(const NestBuilder *builder)
{
    Values loads = {0};
    collect_loads(builder->ir->arena, builder->body, &loads);
    bool safe = !builder->launch->follows_data;
    for (int i = 0; safe && i < loads.count; i++) {
        const Buffer *buffer = loads.items[i]->buffer;
        safe = buffer->storage == STORAGE_BLOCK || buffer->storage == STORAGE_THREAD;
        for (int j = 0; safe && j < loads.items[i]->index_count; j++) {
            Range range = loads.items[i]->indices[j]->range;
            safe = range.low >= 0 && range.high < buffer->shape[j]->constant;
        }
    }
    return safe;
}

static const Value *thread_is_below(const NestBuilder *builder, int axis, int64_t end)
{
    Ir *ir = builder->ir;
    return value_at_most(ir, index_var(ir, builder->launch->thread_index[axis]), end - 1);
}

/* Memory that others see is written by one thread, though the block may have more. */
static void add_thread_guards(NestBuilder *builder)
{
    uint32_t bound = 0;
    for (int i = 0; i < builder->nest->levels.count; i++) {
        const Level *level = &builder->nest->levels.items[i];
        if (level->kind != LOOP_THREAD)
            continue;
        int axis = (int)(level->loop->thread - THREAD_X);
        bound |= 1U << axis;
        builder->shared_axes |= level->loop->reduces ? 1U << axis : 0;
        add_guard(builder, (Guard){thread_is_below(builder, axis, level->var->extent),
                                   level->loop->reduces ? GUARD_UPDATE : GUARD_SPLIT, i, -1});
    }
    for (int axis = 0; axis < GRID_AXES && !is_private(builder); axis++) {
        if (!(bound & (1U << axis)))
            add_guard(builder, (Guard){thread_is_below(builder, axis, 1), GUARD_SPLIT, -1, -1});
    }
}

const Stmt *in_first_thread(const NestBuilder *builder, const Stmt *store)
{
    for (int axis = 0; axis < GRID_AXES && !is_private(builder); axis++) {
        if (builder->shared_axes & (1U << axis))
            store = stmt_if(builder->ir, thread_is_below(builder, axis, 1), store, NULL);
    }
    return store;
}

static bool is_spatial_step(const Level *level)
{
    return !level->loop->reduces && level->kind != LOOP_BLOCK && level->kind != LOOP_THREAD;
}

int64_t thread_elements(const Nest *nest, int first, int end)
{
    const int64_t many = INT64_C(1) << 30;
    int64_t count = 1;
    for (int i = first; i < end; i++) {
        if (is_spatial_step(&nest->levels.items[i]))
            count = smaller(count * smaller(nest->levels.items[i].var->extent, many), many);
    }
    return count;
}

const Value *thread_tile(const NestBuilder *builder, int first, Type type)
{
    Ir *ir = builder->ir;
    const Nest *nest = builder->nest;
    const Index *place = index_constant(ir, 0);
    for (int i = first; i < nest->levels.count; i++) {
        const Var *var = nest->levels.items[i].var;
        if (is_spatial_step(&nest->levels.items[i]))
            place = index_add_scaled(ir, index_var(ir, var), place, var->extent);
    }
    Buffer *tile = new_buffer(ir, arena_format(ir->arena, "%s.tile", nest->stage->name), type,
                              STORAGE_THREAD, thread_elements(nest, first, nest->levels.count));
    return value_load(ir, tile, &place, 1);
}

static bool needs_tile(const NestBuilder *builder)
{
    const Nest *nest = builder->nest;
    /* Partial sums may not be rounded to a type that only stores. */
    if (builder->shared_axes || builder->body->type != builder->element->type)
        return true;
    if (is_private(builder) && thread_elements(nest, 0, builder->first_reduction) == 1)
        return false;
    return thread_elements(nest, builder->first_reduction, nest->levels.count) <= LARGEST_TILE;
}

void plan_for_thread(NestBuilder *builder)
{
    builder->first_sum = builder->tile = builder->first_reduction;
    add_thread_guards(builder);
    bool overruns = can_overrun(builder);
    builder->drops_region = overruns && is_private(builder);
    builder->in_place = !needs_tile(builder);
    if (builder->in_place)
        builder->obeys[PART_START] = builder->obeys[PART_CARRY] = SPATIAL_GUARDS;
    else if (overruns)
        builder->obeys[PART_UPDATE] = UPDATE_GUARDS;
}
