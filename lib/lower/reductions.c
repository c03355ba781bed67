/* A reduction is written as
 *
 *     loops before the reduction
 *         CLEAR the elements, if the first step cannot be told apart
 *         outer loops
 *             START the accumulators; UPDATE them; COMBINE those of several threads;
 *             FINISH by setting the elements, or adding to them
 *
 * A long sum has further accumulators within UPDATE, each written likewise, which CARRY their block
 * into those outside. Only a CPU has outer loops and CLEAR, and only a GPU has COMBINE. */
#include "lower/gpu/passes.h"

bool is_across_lanes(const NestBuilder *builder, const Level *level)
{
    return !builder->launch && level->loop->reduces && level->loop->mark == MARK_VECTORIZE &&
           level->kind != LOOP_SERIAL;
}

/* The sum of the reduction's counters outside all accumulators: 0 on the first step alone. */
static const Index *outer_steps(const NestBuilder *builder)
{
    Ir *ir = builder->ir;
    const Index *steps = index_constant(ir, 0);
    for (int i = builder->first_reduction; i < builder->first_sum; i++) {
        if (builder->nest->levels.items[i].loop->reduces)
            steps = index_add(ir, steps, index_var(ir, builder->nest->levels.items[i].var));
    }
    return steps;
}

bool may_skip_first_step(const NestBuilder *builder, const Guard *guard)
{
    if (guard->kind != GUARD_UPDATE || guard->level < builder->first_reduction ||
        guard->level >= builder->first_sum)
        return false;
    Ir *ir = builder->ir;
    const Index *steps = outer_steps(builder);
    Binding bindings[MAX_LOOPS + 1];
    for (int i = 0; i < steps->count; i++)
        bindings[i] = (Binding){steps->parts[i].term->var, index_constant(ir, 0)};
    const Rewrite first = {.ir = ir, .bindings = bindings, .binding_count = (int)steps->count};
    return !value_is_true(rewrite_value(&first, guard->test));
}

static bool needs_clearing(const NestBuilder *builder)
{
    const Nest *nest = builder->nest;
    bool clears = nest->stage->decomposed && builder->first_reduction < builder->first_sum;
    for (int i = 0; i < builder->guards.count; i++)
        clears = clears || may_skip_first_step(builder, &builder->guards.items[i]);
    for (int i = builder->first_reduction; i < builder->first_sum; i++)
        clears = clears || nest->levels.items[i].var->extent == 0;
    return clears;
}

/* On a CPU they have a dimension for each loop from level `first` inwards, in whole vectors. */
Error make_accumulators(const NestBuilder *builder, int first, const char *part, Type type,
                        const Value **sum)
{
    if (builder->launch) {
        *sum = thread_tile(builder, first, type);
        return success();
    }
    Ir *ir = builder->ir;
    const Nest *nest = builder->nest;
    Buffer *buffer = NEW(ir->arena, Buffer);
    *buffer = (Buffer){arena_format(ir->arena, "%s.%s", nest->stage->name, part), type,
                       STORAGE_WORKER, .tensor = -1};
    const Index *indices[MAX_DIMENSIONS] = {0};
    for (int i = first; i < nest->levels.count; i++) {
        const Level *level = &nest->levels.items[i];
        bool has_lanes = first == builder->tile && is_across_lanes(builder, level);
        if ((level->loop->reduces && !has_lanes) || level->var->extent == 1)
            continue;
        if (buffer->rank == MAX_DIMENSIONS)
            return failure("the tile of %s has more than %d loops", nest->stage->name,
                           MAX_DIMENSIONS);
        indices[buffer->rank] = index_var(ir, level->var);
        buffer->shape[buffer->rank++] =
            index_constant(ir, level->var->is_lane ? vector_width(level->var) : level->var->extent);
    }
    *sum = value_load(ir, buffer, indices, buffer->rank);
    return set_dense_strides(ir, buffer);
}

/* It is combined over a vectorised reduction loop. */
const Value *tile_result(const NestBuilder *builder, Op op, const Value *value)
{
    Ir *ir = builder->ir;
    for (int i = builder->tile; i < builder->nest->levels.count; i++) {
        const Level *level = &builder->nest->levels.items[i];
        if (!is_across_lanes(builder, level) || level->var->extent <= 1)
            continue;
        if (level->var->is_lane)
            return value_reduce(ir, op, level->var, value);
        Values parts = {0};
        for (int64_t j = 0; j < level->var->extent; j++)
            PUSH(ir->arena, parts, value_at_step(ir, value, level->var, j));
        for (int j = 0; j + 1 < parts.count; j += 2) { /* pairwise, so that the chain is short */
            const Value *pair = value_apply(ir, op, parts.items[j], parts.items[j + 1]);
            PUSH(ir->arena, parts, pair);
        }
        value = parts.items[parts.count - 1];
    }
    return value;
}

bool lanes_skip_updates(const NestBuilder *builder)
{
    for (int i = 0; i < builder->guards.count; i++) {
        const Guard *guard = &builder->guards.items[i];
        if (guard->kind == GUARD_UPDATE && (guard->test->uses.traits & USES_LANE))
            return true;
    }
    return false;
}

const Stmt *nest_store(const NestBuilder *builder, const Value *target, const Value *value,
                       bool loose)
{
    return stmt_make(builder->ir, (Stmt){STMT_STORE, .target = target, .value = value,
                                         .loose = loose, .stage = builder->nest->stage->name});
}

/* Puts `result`, of the levels from `first` inwards, in `target`: alone where `sets` holds. */
static Error hand_over(const NestBuilder *builder, int first, const Value *result,
                       const Value *target, const Value *sets, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    Op op = reducer_operation(builder->nest->stage->reducer);
    NestPart part = first == builder->first_sum ? PART_FINISH : PART_CARRY;
    const Stmt *set = NULL;
    const Stmt *add = NULL;
    if (!value_is_false(sets))
        set = in_first_thread(
            builder, nest_store(builder, target, value_cast(ir, target->type, result), false));
    if (!value_is_true(sets))
        add = nest_store(builder, target, value_apply(ir, op, target, result), false);
    TRY(wrap_levels(builder, part, first, builder->nest->levels.count, &set));
    TRY(wrap_levels(builder, part, first, builder->nest->levels.count, &add));
    *stmt = stmt_if(ir, sets, set, add);
    return success();
}

/* Reduces the levels from `first` inwards into accumulators, and hands those over to `target`. */
static Error build_sum(const NestBuilder *builder, int first, const Value *target,
                       const Value *sets, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    int end = builder->nest->levels.count;
    int next = next_sum(builder->nest, first + 1);
    Op op = reducer_operation(builder->nest->stage->reducer);
    bool outermost = first == builder->first_sum;
    bool in_place = outermost && builder->in_place;
    const Value *sum = target;
    if (!in_place)
        TRY(make_accumulators(builder, first,
                              first == builder->tile ? "tile"
                                                     : arena_format(ir->arena, "blocks%d", first),
                              builder->body->type, &sum));

    const Stmt *parts[PART_COUNT] = {
        [PART_START] = nest_store(builder, sum, reducer_identity(ir, op, sum->type), true),
        [PART_COMBINE] =
            outermost && builder->launch ? reduce_across_threads(builder, op, sum) : NULL};
    if (next < end)
        TRY(build_sum(builder, next, sum, value_bool(ir, false), &parts[PART_UPDATE]));
    else
        parts[PART_UPDATE] = nest_store(builder, sum, value_apply(ir, op, sum, builder->body),
                                        !lanes_skip_updates(builder));
    TRY(wrap_levels(builder, PART_START, first, end, &parts[PART_START]));
    TRY(wrap_levels(builder, PART_UPDATE, first, next, &parts[PART_UPDATE]));
    TRY(wrap_levels(builder, PART_COMBINE, first, end, &parts[PART_COMBINE]));
    if (!in_place)
        TRY(hand_over(builder, first, next < end ? sum : tile_result(builder, op, sum), target,
                      sets, &parts[PART_FINISH]));
    *stmt = stmt_block(ir, parts, PART_COUNT);
    if (!in_place)
        *stmt = stmt_allocate(ir, sum->buffer, *stmt);
    return success();
}

Error build_reduction(const NestBuilder *builder, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const Value *element = builder->element;
    int end = builder->nest->levels.count;
    Op op = reducer_operation(builder->nest->stage->reducer);
    const Value *identity = reducer_identity(ir, op, builder->body->type);
    bool clears = needs_clearing(builder);
    const Value *sets = clears ? value_bool(ir, false) : value_at_most(ir, outer_steps(builder), 0);
    if (builder->first_sum < end) {
        TRY(build_sum(builder, builder->first_sum, element, sets, stmt));
    } else {
        const Value *before = value_select(ir, sets, identity, element);
        *stmt = nest_store(builder, element, value_apply(ir, op, before, builder->body), false);
    }
    TRY(wrap_levels(builder, PART_OUTER, builder->first_reduction, builder->first_sum, stmt));
    if (clears) {
        const Stmt *clear = nest_store(builder, element, identity, false);
        TRY(wrap_levels(builder, PART_CLEAR, builder->first_reduction, end, &clear));
        *stmt = stmt_pair(ir, clear, *stmt);
    }
    return success();
}
