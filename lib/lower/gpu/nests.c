/* One thread's share of a stage. Loops bound to blocks and threads leave only their counters, and
 * a reduction is written as
 *
 *     loops before the reduction
 *         START the accumulators; UPDATE them; COMBINE those of several threads; FINISH
 *
 * where the accumulators span every spatial loop inside the first reduction loop. Each block of a
 * long sum is updated in accumulators of its own. */
#include "base/integer.h"
#include "lower/gpu/passes.h"

enum {
    LARGEST_TILE = 1024, /* accumulators; a larger reduction adds to its elements where they lie */
    MOST_HELD = 64,      /* elements that a thread keeps in registers while it fetches ahead */
};

typedef enum { PART_OUTER, PART_START, PART_UPDATE, PART_COMBINE, PART_FINISH } NestPart;

typedef struct {
    const LaunchScope *kernel;
    Ir *ir;
    const Nest *nest;
    const Value *element, *body;
    LIST(Guard) guards;
    int first_reduction;  /* the count of levels if there is none */
    uint32_t shared_axes; /* of threadIdx: a bit for each whose threads share the reduction */
    bool overruns;        /* elements that nothing reads may be computed, from whatever is there */
    bool has_tile;
    bool unrolls;
} Builder;

static bool is_private(const Builder *builder)
{
    return builder->nest->stage->buffer->storage == STORAGE_THREAD;
}

static void note_unsafe_load(const Value *value, void *unsafe)
{
    if (value->kind != VALUE_LOAD)
        return;
    const Buffer *buffer = value->buffer;
    bool safe = buffer->storage == STORAGE_BLOCK || buffer->storage == STORAGE_THREAD;
    for (int i = 0; safe && i < value->index_count; i++) {
        Range range = value->indices[i]->range;
        safe = range.low >= 0 && range.high < buffer->shape[i]->constant;
    }
    *(bool *)unsafe |= !safe;
}

/* A tile at a tensor's edge then costs no test for each multiply-add. */
static bool can_overrun(const Builder *builder)
{
    bool unsafe = !builder->kernel->may_overrun;
    visit_value(builder->body, note_unsafe_load, &unsafe);
    return !unsafe;
}

static void add_guard(Builder *builder, Guard guard)
{
    /* It must not skip the start and finish of the reduction. */
    if (guard.kind == GUARD_UPDATE)
        guard.level = (int)larger(guard.level, builder->first_reduction);
    if (!value_is_true(guard.test))
        PUSH(builder->ir->arena, builder->guards, guard);
}

/* Weaker forms let blocks and outer loops skip what is wholly empty. */
static void add_projections(Builder *builder, const Guard *guard)
{
    for (int i = (int)larger(guard->readable, 0); i <= guard->level; i++) {
        const Level *level = &builder->nest->levels.items[i];
        bool applies =
            guard->kind == GUARD_UPDATE ? i >= builder->first_reduction : !level->loop->reduces;
        if (!applies || (level->kind != LOOP_SERIAL && level->kind != LOOP_BLOCK))
            continue;
        const Value *weaker = project_guard(builder->ir, guard, level->var);
        if (weaker)
            add_guard(builder, (Guard){weaker, guard->kind, i, i});
    }
}

static const Value *thread_is_below(const Builder *builder, int axis, int64_t end)
{
    Ir *ir = builder->ir;
    const Index *thread = index_var(ir, builder->kernel->launch->thread_index[axis]);
    return value_test(ir, index_affine(ir, thread, -1, end - 1));
}

/* Memory that others see is written by one thread, though the block may have more. */
static void add_thread_guards(Builder *builder)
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

static Builder start_builder(const LaunchScope *kernel, const Nest *nest)
{
    Program *program = kernel->program;
    const Stage *stage = nest->stage;
    Builder builder = {kernel, kernel->ir, nest, .first_reduction = nest->levels.count};
    builder.element = address_loads(
        program, nest, value_load(kernel->ir, stage->buffer, nest->element, stage->rank));
    builder.body = address_loads(program, nest, nest->body);
    builder.overruns = can_overrun(&builder);
    for (int i = nest->levels.count - 1; i >= 0; i--)
        builder.first_reduction = nest->levels.items[i].loop->reduces ? i : builder.first_reduction;
    add_thread_guards(&builder);
    for (int i = 0; i < nest->guards.count; i++) {
        Guard guard = nest->guards.items[i];
        if (guard.kind == GUARD_REGION && builder.overruns && is_private(&builder))
            continue;
        guard.test = address_loads(program, nest, guard.test);
        add_projections(&builder, &guard);
        add_guard(&builder, guard);
    }
    return builder;
}

static bool has_guard(const Builder *builder, NestPart part, const Guard *guard)
{
    switch (part) {
    case PART_OUTER:
        return true;
    case PART_UPDATE:
        return guard->kind == GUARD_UPDATE || !builder->has_tile || !builder->overruns;
    case PART_START:
        return guard->kind != GUARD_UPDATE && !builder->has_tile;
    case PART_FINISH:
        return guard->kind != GUARD_UPDATE;
    default:
        return false;
    }
}

static Values guards_at(const Builder *builder, NestPart part, int level)
{
    Values tests = {0};
    for (int i = 0; i < builder->guards.count; i++) {
        const Guard *guard = &builder->guards.items[i];
        if (guard->level == level && has_guard(builder, part, guard))
            PUSH(builder->ir->arena, tests, guard->test);
    }
    return tests;
}

/* Wraps `*stmt` in this part's share of the levels from `first` up to `end`. */
static Error wrap(const Builder *builder, NestPart part, int first, int end, const Stmt **stmt)
{
    const Nest *nest = builder->nest;
    for (int i = end - 1; i >= first; i--) {
        const Level *level = &nest->levels.items[i];
        Values guards = guards_at(builder, part, i);
        if (level->kind == LOOP_SERIAL && builder->unrolls)
            *stmt = stmt_loop(builder->ir, LOOP_UNROLLED, level->var,
                              under_guards(builder->ir, &guards, *stmt));
        else if (level->kind == LOOP_VECTOR && part == PART_COMBINE && !level->loop->reduces)
            *stmt = stmt_loop(builder->ir, LOOP_UNROLLED, level->var, *stmt);
        else if (part == PART_OUTER || part == PART_UPDATE)
            TRY(build_level(builder->kernel, nest, i, &guards, stmt));
        else if (!level->loop->reduces)
            *stmt = plain_level(builder->ir, nest, i, &guards, *stmt);
    }
    return success();
}

static Error wrap_outer(const Builder *builder, const Stmt **stmt)
{
    TRY(wrap(builder, PART_OUTER, 0, builder->first_reduction, stmt));
    Values guards = guards_at(builder, PART_OUTER, -1);
    *stmt = under_guards(builder->ir, &guards, *stmt);
    return success();
}

static bool is_spatial_step(const Level *level)
{
    return !level->loop->reduces && level->kind != LOOP_BLOCK && level->kind != LOOP_THREAD;
}

/* How many elements one thread meets in these levels; it saturates. */
static int64_t count_elements(const Nest *nest, int first, int end)
{
    const int64_t many = INT64_C(1) << 30;
    int64_t count = 1;
    for (int i = first; i < end; i++) {
        if (is_spatial_step(&nest->levels.items[i]))
            count = smaller(count * smaller(nest->levels.items[i].var->extent, many), many);
    }
    return count;
}

/* A place for each element that one thread meets from level `first` inwards. */
static const Value *new_tile(const Builder *builder, int first, Type type)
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
                              STORAGE_THREAD, count_elements(nest, first, nest->levels.count));
    return value_load(ir, tile, &place, 1);
}

static bool needs_tile(const Builder *builder)
{
    const Nest *nest = builder->nest;
    /* Partial sums may not be rounded to a type that only stores. */
    if (builder->shared_axes || builder->body->type != builder->element->type)
        return true;
    if (is_private(builder) && count_elements(nest, 0, builder->first_reduction) == 1)
        return false;
    return count_elements(nest, builder->first_reduction, nest->levels.count) <= LARGEST_TILE;
}

static const Stmt *finish_element(const Builder *builder, const Value *sum)
{
    Ir *ir = builder->ir;
    const Stmt *store = stmt_store(ir, builder->nest->stage->name, builder->element,
                                   value_cast(ir, builder->element->type, sum));
    for (int axis = 0; axis < GRID_AXES && !is_private(builder); axis++) {
        if (builder->shared_axes & (1U << axis))
            store = stmt_if(ir, thread_is_below(builder, axis, 1), store, NULL);
    }
    return store;
}

/* Reduces the levels from `first` inwards into `sum`. */
static Error build_updates(const Builder *builder, int first, const Value *sum, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const char *name = builder->nest->stage->name;
    Op op = reducer_operation(builder->nest->stage->reducer);
    int end = builder->nest->levels.count;
    int next = next_sum(builder->nest, first + 1);
    const Value *more = next < end ? new_tile(builder, next, sum->type) : builder->body;
    *stmt = stmt_store(ir, name, sum, value_apply(ir, op, sum, more));
    if (next < end) {
        const Stmt *parts[] = {stmt_store(ir, name, more, reducer_identity(ir, op, sum->type)),
                               NULL, *stmt};
        TRY(wrap(builder, PART_START, next, end, &parts[0]));
        TRY(build_updates(builder, next, more, &parts[1]));
        TRY(wrap(builder, PART_START, next, end, &parts[2]));
        *stmt = stmt_allocate(ir, more->buffer, stmt_block(ir, parts, COUNT(parts)));
    }
    return wrap(builder, PART_UPDATE, first, next, stmt);
}

static Error build_reduction(Builder *builder, const Stmt **stmt)
{
    Ir *ir = builder->ir;
    const Stage *stage = builder->nest->stage;
    Op op = reducer_operation(stage->reducer);
    Type type = builder->body->type;
    builder->has_tile = needs_tile(builder);
    const Value *sum =
        builder->has_tile ? new_tile(builder, builder->first_reduction, type) : builder->element;
    const Stmt *parts[] = {
        [PART_START] = stmt_store(ir, stage->name, sum, reducer_identity(ir, op, type)),
        [PART_COMBINE] = reduce_across_threads(builder->kernel, op, builder->shared_axes, sum),
        [PART_FINISH] = builder->has_tile ? finish_element(builder, sum) : NULL,
    };
    int first = builder->first_reduction;
    for (NestPart part = PART_START; part <= PART_FINISH; part++)
        TRY(part == PART_UPDATE
                ? build_updates(builder, first, sum, &parts[part])
                : wrap(builder, part, first, builder->nest->levels.count, &parts[part]));
    *stmt = stmt_block(ir, parts, COUNT(parts));
    if (builder->has_tile)
        *stmt = stmt_allocate(ir, sum->buffer, *stmt);
    return success();
}

Error build_gpu_nest(const LaunchScope *kernel, const Nest *nest, const Stmt **stmt)
{
    Builder builder = start_builder(kernel, nest);
    if (nest->stage->reducer)
        TRY(build_reduction(&builder, stmt));
    else
        *stmt = stmt_store(kernel->ir, nest->stage->name, builder.element, builder.body);
    return wrap_outer(&builder, stmt);
}

static bool has_guests(const LaunchScope *kernel, const Nest *nest)
{
    const Stages *stages = &kernel->program->schedule->stages;
    for (int i = 0; i < stages->count; i++) {
        if (stages->items[i]->nest && stages->items[i]->nest->host == nest)
            return true;
    }
    return false;
}

Error build_fetch(const LaunchScope *kernel, const Nest *nest, Fetch *fetch)
{
    *fetch = (Fetch){0};
    if (count_elements(nest, 0, nest->levels.count) > MOST_HELD || has_guests(kernel, nest))
        return build_gpu_nest(kernel, nest, &fetch->load);
    Builder builder = start_builder(kernel, nest);
    builder.unrolls = true;
    const Value *held = new_tile(&builder, 0, builder.element->type);
    fetch->held = held->buffer;
    fetch->load = stmt_store(kernel->ir, nest->stage->name, held, builder.body);
    fetch->store = stmt_store(kernel->ir, nest->stage->name, builder.element, held);
    TRY(wrap_outer(&builder, &fetch->load));
    /* Junk may land in the elements that nothing reads, which saves testing for them twice. */
    int kept = 0;
    for (int i = 0; i < builder.guards.count; i++) {
        if (builder.guards.items[i].kind != GUARD_REGION)
            builder.guards.items[kept++] = builder.guards.items[i];
    }
    builder.guards.count = kept;
    return wrap_outer(&builder, &fetch->store);
}
