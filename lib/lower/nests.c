/* A reduction is written as
 *
 *     loops before the reduction
 *         CLEAR the elements, if the first step cannot be told apart
 *         outer loops
 *             START the accumulators; UPDATE them; FINISH by adding them to the elements
 *
 * where the tile of accumulators spans the unrolled and vectorised loops inside the innermost run
 * of reduction loops. So partial sums stay in registers under any schedule that allows it.
 * A long sum has further accumulators between the tile and the elements, each written likewise. */
#include "base/integer.h"
#include "lower/passes.h"

typedef enum { PART_OUTER, PART_CLEAR, PART_START, PART_UPDATE, PART_FINISH } NestPart;

typedef struct {
    Program *program;
    const Nest *nest;
    LIST(Guard) guards;
    int first_reduction; /* levels; each is the count of levels if there is none */
    int first_sum, tile; /* where the outermost and the innermost accumulators start */
    bool clears;
} Builder;

static Error build_nest(Program *program, const Nest *nest, const Stmt **stmt);

/* Computes, before `inner`, the stages placed at `place`, `host` and `at`. */
static Error add_stages(Program *program, Place place, const Nest *host, int level,
                        const Stmt **inner)
{
    Ir *ir = program->ir;
    Stmts stmts = {0};
    Stages placed = {0};
    for (int i = 0; i < program->schedule->stages.count; i++) {
        Stage *stage = program->schedule->stages.items[i];
        if (!stage->nest || stage->place != place || stage->nest->host != host ||
            stage->nest->host_level != level)
            continue;
        const Stmt *stmt = NULL;
        TRY(build_nest(program, stage->nest, &stmt));
        PUSH(ir->arena, stmts, stmt);
        PUSH(ir->arena, placed, stage);
    }
    if (placed.count == 0)
        return success();
    PUSH(ir->arena, stmts, *inner);
    *inner = stmt_block(ir, stmts.items, stmts.count);
    for (int i = placed.count - 1; i >= 0; i--) {
        if (placed.items[i]->role == ROLE_LET)
            *inner = stmt_allocate(ir, placed.items[i]->buffer, *inner);
    }
    return success();
}

static bool is_across_lanes(const Level *level)
{
    return level->loop->reduces && level->loop->mark == MARK_VECTORIZE &&
           level->kind != LOOP_SERIAL;
}

/* Of a part whose levels begin at `first`. Only the tile has an accumulator for each lane. */
static bool has_level(const Builder *builder, NestPart part, int first, const Level *level)
{
    return part == PART_OUTER || part == PART_UPDATE || !level->loop->reduces ||
           (part == PART_START && first == builder->tile && is_across_lanes(level));
}

static bool has_guard(const Builder *builder, NestPart part, const Guard *guard)
{
    if (part == PART_OUTER || part == PART_UPDATE)
        return true;
    if (part == PART_START || guard->kind == GUARD_UPDATE)
        return false;
    /* Storing a whole tile in the stage's own buffer is harmless, and needs no variants. */
    return !(part == PART_FINISH && guard->kind == GUARD_REGION && builder->nest->host);
}

static const Stmt *add_guards(const Builder *builder, NestPart part, int level, const Stmt *inner)
{
    for (int i = builder->guards.count - 1; i >= 0; i--) {
        const Guard *guard = &builder->guards.items[i];
        if (guard->level == level && has_guard(builder, part, guard))
            inner = stmt_if(builder->program->ir, guard->test, inner, NULL);
    }
    return inner;
}

/* Wraps `*stmt` in this part's share of the levels from `first` up to `end`. */
static Error wrap(const Builder *builder, NestPart part, int first, int end, const Stmt **stmt)
{
    Ir *ir = builder->program->ir;
    const Nest *nest = builder->nest;
    for (int i = end - 1; i >= first; i--) {
        const Level *level = &nest->levels.items[i];
        if (!has_level(builder, part, first, level))
            continue;
        if (part == PART_OUTER || part == PART_UPDATE)
            TRY(add_stages(builder->program, PLACE_AT, nest, i, stmt));
        *stmt = add_guards(builder, part, i, *stmt);
        if (level->var->extent != 1)
            *stmt = stmt_make(ir, (Stmt){STMT_LOOP, .body = *stmt, .loop = level->kind,
                                         .reduces = level->loop->reduces,
                                         .counts_blocks = level_counts_blocks(nest, i),
                                         .var = level->var, .start = index_constant(ir, 0),
                                         .end = index_constant(ir, level->var->extent),
                                         .stage = nest->stage->name});
    }
    return success();
}

static const Stmt *store(const Builder *builder, const Value *target, const Value *value,
                         bool loose)
{
    return stmt_make(builder->program->ir,
                     (Stmt){STMT_STORE, .target = target, .value = value, .loose = loose,
                            .stage = builder->nest->stage->name});
}

static void find_sums(Builder *builder)
{
    const Nest *nest = builder->nest;
    builder->first_reduction = builder->tile = nest->levels.count;
    for (int i = nest->levels.count - 1; i >= 0; i--)
        builder->first_reduction =
            nest->levels.items[i].loop->reduces ? i : builder->first_reduction;
    builder->first_sum = next_sum(nest, 0);
    for (int i = builder->first_sum; i < nest->levels.count; i = next_sum(nest, i + 1))
        builder->tile = i;
}

/* The sum of the reduction's counters outside all accumulators: 0 on the first step alone. */
static const Index *outer_steps(const Builder *builder)
{
    Ir *ir = builder->program->ir;
    const Index *steps = index_constant(ir, 0);
    for (int i = builder->first_reduction; i < builder->first_sum; i++) {
        if (builder->nest->levels.items[i].loop->reduces)
            steps = index_add(ir, steps, index_var(ir, builder->nest->levels.items[i].var));
    }
    return steps;
}

static bool may_skip_first_step(const Builder *builder, const Guard *guard)
{
    if (guard->kind != GUARD_UPDATE || guard->level < builder->first_reduction ||
        guard->level >= builder->first_sum)
        return false;
    Ir *ir = builder->program->ir;
    const Index *steps = outer_steps(builder);
    Binding bindings[MAX_LOOPS + 1];
    for (int i = 0; i < steps->count; i++)
        bindings[i] = (Binding){steps->parts[i].term->var, index_constant(ir, 0)};
    const Rewrite first = {.ir = ir, .bindings = bindings, .binding_count = (int)steps->count};
    return !value_is_true(rewrite_value(&first, guard->test));
}

/* The most that `index` can be, whatever the variables deeper than `var` are. If `linear`, it is
 * weakened further until a loop over `var` can take it for its range. */
static const Index *project(Ir *ir, const Index *index, const Var *var, bool linear)
{
    Sum sum;
    sum_start(&sum, index->constant);
    for (int i = 0; i < index->count; i++) {
        Part part = index->parts[i];
        bool bent = linear && !part.term->var && index_uses(index_term(ir, part.term), var);
        if (part.term->uses.depth <= var->depth && !bent)
            sum_add_term(ir, &sum, part.term, part.coefficient);
        else
            sum.constant += part.coefficient *
                            (part.coefficient > 0 ? part.term->range.high : part.term->range.low);
    }
    return sum_finish(ir, &sum);
}

const Value *project_guard(Ir *ir, const Guard *guard, const Var *var)
{
    const Value *test = guard->test;
    if (test->kind != VALUE_TEST || !range_is_overflow_safe(test->indices[0]->range) ||
        !index_uses(test->indices[0], var))
        return NULL;
    const Value *weaker = value_test(ir, project(ir, test->indices[0], var, guard->readable >= 0));
    return value_is_true(weaker) || weaker == test ? NULL : weaker;
}

/* Weaker forms of `guard` let outer loops skip tiles that are wholly empty. Only a loop whose
 * extent comes from data depends on that to end. */
static void add_projections(Builder *builder, const Guard *guard)
{
    Ir *ir = builder->program->ir;
    bool data_dependent = guard->readable >= 0;
    for (int i = (int)larger(guard->readable, 0); i <= guard->level; i++) {
        const Level *level = &builder->nest->levels.items[i];
        bool rolled = level->kind == LOOP_SERIAL || level->kind == LOOP_PARALLEL;
        Guard weaker = {rolled ? project_guard(ir, guard, level->var) : NULL, guard->kind, i, i};
        if (!weaker.test || (guard->kind == GUARD_UPDATE && i < builder->first_reduction) ||
            (guard->kind != GUARD_UPDATE && level->loop->reduces))
            continue;
        if (data_dependent || !may_skip_first_step(builder, &weaker))
            PUSH(ir->arena, builder->guards, weaker);
    }
}

static void place_guards(Builder *builder)
{
    const Nest *nest = builder->nest;
    for (int i = 0; i < nest->guards.count; i++) {
        Guard guard = nest->guards.items[i];
        guard.test = address_loads(builder->program, nest, guard.test);
        add_projections(builder, &guard);
        /* It must not skip the start and finish of the reduction. */
        if (guard.kind == GUARD_UPDATE && guard.level < builder->first_reduction)
            guard.level =
                builder->tile < nest->levels.count ? builder->tile : builder->first_reduction;
        PUSH(builder->program->ir->arena, builder->guards, guard);
    }
    builder->clears = nest->stage->decomposed && builder->first_reduction < builder->first_sum;
    for (int i = 0; i < builder->guards.count; i++)
        builder->clears =
            builder->clears || may_skip_first_step(builder, &builder->guards.items[i]);
    for (int i = builder->first_reduction; i < builder->first_sum; i++)
        builder->clears = builder->clears || nest->levels.items[i].var->extent == 0;
}

static Error make_accumulator(const Builder *builder, int first, const Value **accumulator)
{
    Ir *ir = builder->program->ir;
    const Nest *nest = builder->nest;
    Buffer *buffer = NEW(ir->arena, Buffer);
    const char *part = first == builder->tile ? "tile" : arena_format(ir->arena, "blocks%d", first);
    *buffer = (Buffer){arena_format(ir->arena, "%s.%s", nest->stage->name, part), nest->body->type,
                       STORAGE_WORKER, .tensor = -1};
    const Index *indices[MAX_DIMENSIONS] = {0};
    for (int i = first; i < nest->levels.count; i++) {
        const Level *level = &nest->levels.items[i];
        if (!has_level(builder, PART_START, first, level) || level->var->extent == 1)
            continue;
        if (buffer->rank == MAX_DIMENSIONS)
            return failure("the tile of %s has more than %d loops", nest->stage->name,
                           MAX_DIMENSIONS);
        indices[buffer->rank] = index_var(ir, level->var);
        buffer->shape[buffer->rank++] =
            index_constant(ir, level->var->is_lane ? vector_width(level->var) : level->var->extent);
    }
    *accumulator = value_load(ir, buffer, indices, buffer->rank);
    return set_dense_strides(ir, buffer);
}

/* One element's share of the tile: the accumulator, combined over a vectorised reduction loop. */
static const Value *tile_result(const Builder *builder, Op op, const Value *value)
{
    Ir *ir = builder->program->ir;
    for (int i = builder->tile; i < builder->nest->levels.count; i++) {
        const Level *level = &builder->nest->levels.items[i];
        if (!is_across_lanes(level) || level->var->extent <= 1)
            continue;
        if (level->var->is_lane)
            return value_reduce(ir, op, level->var, value);
        Values parts = {0};
        for (int64_t j = 0; j < level->var->extent; j++) {
            PUSH(ir->arena, parts, value_substitute(ir, value, level->var, index_constant(ir, j)));
        }
        for (int j = 0; j + 1 < parts.count; j += 2) { /* pairwise, so that the chain is short */
            const Value *pair = value_apply(ir, op, parts.items[j], parts.items[j + 1]);
            PUSH(ir->arena, parts, pair);
        }
        value = parts.items[parts.count - 1];
    }
    return value;
}

static bool lanes_skip_updates(const Builder *builder)
{
    for (int i = 0; i < builder->guards.count; i++) {
        const Guard *guard = &builder->guards.items[i];
        if (guard->kind == GUARD_UPDATE && (guard->test->uses.traits & USES_LANE))
            return true;
    }
    return false;
}

static const Value *is_first_step(const Builder *builder)
{
    Ir *ir = builder->program->ir;
    return builder->clears ? value_bool(ir, false)
                           : value_test(ir, index_affine(ir, outer_steps(builder), -1, 0));
}

/* Reduces the levels from `first` inwards into accumulators, and those into `target`. */
static Error build_sum(const Builder *builder, int first, const Value *target, const Value *body,
                       const Stmt **stmt)
{
    Ir *ir = builder->program->ir;
    int end = builder->nest->levels.count;
    int next = next_sum(builder->nest, first + 1);
    Op op = reducer_operation(builder->nest->stage->reducer);
    const Value *sum = NULL;
    TRY(make_accumulator(builder, first, &sum));
    const Stmt *start = store(builder, sum, reducer_identity(ir, op, body->type), true);
    const Stmt *update = NULL;
    if (next < end)
        TRY(build_sum(builder, next, sum, body, &update));
    else
        update = store(builder, sum, value_apply(ir, op, sum, body), !lanes_skip_updates(builder));
    const Value *result = next < end ? sum : tile_result(builder, op, sum);
    const Value *sets =
        first == builder->first_sum ? is_first_step(builder) : value_bool(ir, false);
    const Stmt *set = store(builder, target, value_cast(ir, target->type, result), false);
    const Stmt *add = value_is_true(sets)
                          ? NULL
                          : store(builder, target, value_apply(ir, op, target, result), false);
    TRY(wrap(builder, PART_START, first, end, &start));
    TRY(wrap(builder, PART_UPDATE, first, next, &update));
    TRY(wrap(builder, PART_FINISH, first, end, &set));
    TRY(wrap(builder, PART_FINISH, first, end, &add));
    const Stmt *parts[] = {start, update, stmt_if(ir, sets, set, add)};
    *stmt = stmt_allocate(ir, sum->buffer, stmt_block(ir, parts, COUNT(parts)));
    return success();
}

static Error build_reduction(const Builder *builder, const Value *element, const Value *body,
                             const Stmt **stmt)
{
    Ir *ir = builder->program->ir;
    int end = builder->nest->levels.count;
    Op op = reducer_operation(builder->nest->stage->reducer);
    const Value *identity = reducer_identity(ir, op, body->type);
    if (builder->tile < end) {
        TRY(build_sum(builder, builder->first_sum, element, body, stmt));
    } else {
        const Value *before = value_select(ir, is_first_step(builder), identity, element);
        *stmt = store(builder, element, value_apply(ir, op, before, body), false);
    }
    TRY(wrap(builder, PART_OUTER, builder->first_reduction, builder->first_sum, stmt));
    if (builder->clears) {
        const Stmt *clear = store(builder, element, identity, false);
        TRY(wrap(builder, PART_CLEAR, builder->first_reduction, end, &clear));
        *stmt = stmt_pair(ir, clear, *stmt);
    }
    return success();
}

static Error build_nest(Program *program, const Nest *nest, const Stmt **stmt)
{
    Builder builder = {program, nest, .clears = false};
    find_sums(&builder);
    place_guards(&builder);
    const Stage *stage = nest->stage;
    const Value *element = address_loads(
        program, nest, value_load(program->ir, stage->buffer, nest->element, stage->rank));
    const Value *body = address_loads(program, nest, nest->body);
    if (stage->reducer)
        TRY(build_reduction(&builder, element, body, stmt));
    else
        *stmt = store(&builder, element, body, false);
    TRY(wrap(&builder, PART_OUTER, 0, builder.first_reduction, stmt));
    *stmt = add_guards(&builder, PART_OUTER, -1, *stmt);
    return success();
}

Error build_loop_nests(Program *program)
{
    TRY(add_stages(program, PLACE_CREATE, NULL, 0, &program->prepare));
    return add_stages(program, PLACE_ROOT, NULL, 0, &program->drive);
}
