/* A stage's loops and guards, with the stages attached to them. On a GPU they are one thread's
 * share, and a loop that is bound to blocks or threads leaves only its counter. */
#include "base/integer.h"
#include "lower/gpu/passes.h"

Stages stages_at(const Program *program, Place place, const Nest *host, int level)
{
    Stages placed = {0};
    for (int i = 0; i < program->schedule->stages.count; i++) {
        Stage *stage = program->schedule->stages.items[i];
        if (stage->nest && stage->place == place && stage->nest->host == host &&
            stage->nest->host_level == level)
            PUSH(program->ir->arena, placed, stage);
    }
    return placed;
}

/* Such a stage's buffer outlives each step of the loop that it is attached to. */
static bool has_window(const Stage *stage)
{
    for (int i = 0; i < stage->rank; i++) {
        if (stage->nest->spans[i].kept > 0)
            return true;
    }
    return false;
}

const Stmt *allocate_stages(Ir *ir, const Stages *stages, const Stmt *body)
{
    for (int i = stages->count - 1; i >= 0; i--) {
        if (stages->items[i]->role == ROLE_LET && !has_window(stages->items[i]))
            body = stmt_allocate(ir, stages->items[i]->buffer, body);
    }
    return body;
}

/* Computes `stages` before `*stmt`, on a CPU. */
static Error add_stages(Program *program, const Stages *stages, const Stmt **stmt)
{
    if (stages->count == 0)
        return success();
    const Stmt **stmts = NEW_ARRAY(program->ir->arena, const Stmt *, stages->count + 1);
    for (int i = 0; i < stages->count; i++)
        TRY(build_nest(program, NULL, stages->items[i]->nest, &stmts[i]));
    stmts[stages->count] = *stmt;
    *stmt = allocate_stages(program->ir, stages, stmt_block(program->ir, stmts, stages->count + 1));
    return success();
}

Values guards_at(const NestBuilder *builder, NestPart part, int level)
{
    Values tests = {0};
    for (int i = 0; i < builder->guards.count; i++) {
        const Guard *guard = &builder->guards.items[i];
        if (guard->level == level && (builder->obeys[part] & (1 << guard->kind)))
            PUSH(builder->ir->arena, tests, guard->test);
    }
    return tests;
}

const Stmt *level_loop(const NestBuilder *builder, int level, LoopKind kind, const Values *guards,
                       const Stmt *body)
{
    Ir *ir = builder->ir;
    const Nest *nest = builder->nest;
    const Level *own = &nest->levels.items[level];
    body = own->var->extent > 0 ? stmt_under_guards(ir, guards, body) : NULL;
    if (!body || kind == LOOP_BLOCK || kind == LOOP_THREAD || own->var->extent == 1)
        return body;
    return stmt_make(
        ir, (Stmt){STMT_LOOP, .body = body, .loop = kind, .reduces = own->loop->reduces,
                   .counts_blocks = !builder->launch && level_counts_blocks(nest, level),
                   .var = own->var, .start = index_constant(ir, 0),
                   .end = index_constant(ir, own->var->extent), .stage = nest->stage->name});
}

static LoopKind loop_kind(const NestBuilder *builder, NestPart part, const Level *level)
{
    bool unrolls = level->kind == LOOP_SERIAL ? builder->unrolls
                                              : level->kind == LOOP_VECTOR && part == PART_COMBINE;
    return unrolls ? LOOP_UNROLLED : level->kind;
}

Error wrap_levels(const NestBuilder *builder, NestPart part, int first, int end, const Stmt **stmt)
{
    bool computes = part == PART_OUTER || part == PART_UPDATE;
    bool starts_tile = part == PART_START && first == builder->tile;
    for (int i = end - 1; i >= first; i--) {
        const Level *level = &builder->nest->levels.items[i];
        if (level->loop->reduces && !computes && !(starts_tile && is_across_lanes(builder, level)))
            continue;
        if (level->loop->mark == MARK_SCATTER && computes)
            continue;
        Values guards = guards_at(builder, part, i);
        Stages guests =
            computes ? stages_at(builder->program, PLACE_AT, builder->nest, i) : (Stages){0};
        if (builder->launch && guests.count > 0) {
            TRY(build_level_with_barriers(builder, i, &guests, &guards, stmt));
            continue;
        }
        TRY(add_stages(builder->program, &guests, stmt));
        *stmt = level_loop(builder, i, loop_kind(builder, part, level), &guards, *stmt);
        for (int j = 0; j < guests.count; j++) {
            if (has_window(guests.items[j]))
                *stmt = stmt_allocate(builder->ir, guests.items[j]->buffer, *stmt);
        }
    }
    return success();
}

Error wrap_outer_levels(const NestBuilder *builder, const Stmt **stmt)
{
    TRY(wrap_levels(builder, PART_OUTER, 0, builder->first_reduction, stmt));
    Values guards = guards_at(builder, PART_OUTER, -1);
    *stmt = stmt_under_guards(builder->ir, &guards, *stmt);
    return success();
}

void add_guard(NestBuilder *builder, Guard guard)
{
    /* It must not skip the start and finish of the reduction. */
    if (guard.kind == GUARD_UPDATE && guard.level < builder->first_reduction)
        guard.level =
            builder->tile < builder->nest->levels.count ? builder->tile : builder->first_reduction;
    if (!value_is_true(guard.test))
        PUSH(builder->ir->arena, builder->guards, guard);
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

/* Weaker forms of `guard` let blocks and outer loops skip tiles that are wholly empty. Only a loop
 * whose extent comes from data depends on that to end. */
static void add_projections(NestBuilder *builder, const Guard *guard)
{
    Ir *ir = builder->ir;
    const Value *test = guard->test;
    if (test->kind != VALUE_TEST || !range_is_overflow_safe(test->indices[0]->range))
        return;
    bool data_dependent = guard->readable >= 0;
    for (int i = (int)larger(guard->readable, 0); i <= guard->level; i++) {
        const Level *level = &builder->nest->levels.items[i];
        bool can_skip =
            level->kind == LOOP_SERIAL || level->kind == LOOP_PARALLEL || level->kind == LOOP_BLOCK;
        bool applies =
            guard->kind == GUARD_UPDATE ? i >= builder->first_reduction : !level->loop->reduces;
        if (!can_skip || !applies || level_leads(builder->nest, i) || i < builder->nest->lent ||
            !value_uses(test, level->var))
            continue;
        Guard weaker = {value_test(ir, project(ir, test->indices[0], level->var, data_dependent)),
                        guard->kind, i, i};
        if (weaker.test != test && (data_dependent || !may_skip_first_step(builder, &weaker)))
            add_guard(builder, weaker);
    }
}

/* A CPU's tile spans the unrolled and vectorised loops inside the innermost run of reduction loops.
 * So partial sums stay in registers under any schedule that allows it. */
static void plan_for_cpu(NestBuilder *builder)
{
    const Nest *nest = builder->nest;
    builder->first_sum = builder->tile = next_sum(nest, 0);
    for (int i = builder->first_sum; i < nest->levels.count; i = next_sum(nest, i + 1))
        builder->tile = i;
    /* Storing a whole tile in the stage's own buffer is harmless, and needs no variants. */
    builder->obeys[PART_CARRY] = builder->obeys[PART_FINISH] =
        nest->host && nest->stage->role == ROLE_LET ? SPLIT_GUARDS : SPATIAL_GUARDS;
}

static void take_guard(NestBuilder *builder, Guard guard)
{
    guard.test = address_loads(builder->program, builder->nest, guard.test);
    add_projections(builder, &guard);
    add_guard(builder, guard);
}

NestBuilder start_nest(Program *program, const Launch *launch, const Nest *nest)
{
    const Stage *stage = nest->stage;
    NestBuilder builder = {program, program->ir, nest, launch,
                           .obeys = {[PART_OUTER] = ALL_GUARDS,
                                     [PART_CLEAR] = SPATIAL_GUARDS,
                                     [PART_UPDATE] = ALL_GUARDS,
                                     [PART_FINISH] = SPATIAL_GUARDS}};
    builder.element = address_loads(
        program, nest, value_load(program->ir, stage->buffer, nest->element, stage->rank));
    builder.body = address_loads(program, nest, nest->body);
    while (builder.first_reduction < nest->levels.count &&
           !nest->levels.items[builder.first_reduction].loop->reduces)
        builder.first_reduction++;
    if (launch)
        plan_for_thread(&builder);
    else
        plan_for_cpu(&builder);
    for (int i = 0; i < nest->guards.count; i++) {
        if (nest->guards.items[i].kind != GUARD_REGION || !builder.drops_region)
            take_guard(&builder, nest->guards.items[i]);
    }
    return builder;
}

static const Stmt *build_stores(const NestBuilder *builder)
{
    Program *program = builder->program;
    Ir *ir = builder->ir;
    const Nest *nest = builder->nest;
    const Stmt *stores = nest_store(builder, builder->element, builder->body, false);
    for (int i = 0; i < nest->companions.count; i++) {
        const SideStore *side = &nest->companions.items[i];
        const Stmt *store =
            nest_store(builder, side->target, address_loads(program, nest, side->value), false);
        stores = stmt_pair(ir, stores, stmt_if(ir, side->condition, store, NULL));
    }
    return stores;
}

/* For a call that passes one buffer for the output and its input. */
static Error build_changes(NestBuilder builder, const Stmt **stmt)
{
    const Nest *nest = builder.nest;
    builder.guards.capacity = 0; /* so that they are copied as they grow */
    for (int i = 0; i < nest->guards_in_place.count; i++)
        take_guard(&builder, nest->guards_in_place.items[i]);
    *stmt = stmt_if(builder.ir, address_loads(builder.program, nest, nest->changes),
                    build_stores(&builder), NULL);
    return wrap_outer_levels(&builder, stmt);
}

Error build_nest(Program *program, const Launch *launch, const Nest *nest, const Stmt **stmt)
{
    Ir *ir = program->ir;
    const Stage *stage = nest->stage;
    NestBuilder builder = start_nest(program, launch, nest);
    if (stage_reduces_in_place(stage))
        return build_in_place(&builder, stmt);
    if (stage_scans(stage))
        return build_scan(&builder, stmt);
    if (stage->reducer)
        TRY((finds_index(stage->reducer) ? build_argmax : build_reduction)(&builder, stmt));
    else
        *stmt = build_stores(&builder);
    TRY(wrap_outer_levels(&builder, stmt));
    if (nest->changes) {
        const Stmt *changes = NULL;
        TRY(build_changes(builder, &changes));
        *stmt = stmt_if(ir, value_at_most(ir, index_var(ir, stage->shares), 0), *stmt, changes);
    }
    return success();
}

/* The loop just within `outer` on the way to `loop`, or NULL if that is not within it. */
static const RecurLoop *next_within(const RecurLoop *outer, const RecurLoop *loop)
{
    while (loop && loop->outer != outer)
        loop = loop->outer;
    return loop;
}

/* The stages at the root that run within a loop of a recurrence, or with none in `run` itself. An
 * inner loop stands where its last stage does. */
static Error build_within(Program *program, const Stages *all, const RecurLoop *loop,
                          const Stmt **stmt)
{
    Ir *ir = program->ir;
    Stages own = {0};
    Stmts stmts = {0};
    for (int i = 0; i < all->count; i++) {
        const Nest *nest = all->items[i]->nest;
        const RecurLoop *inner = next_within(loop, nest->recur);
        for (int j = i + 1; j < all->count && inner; j++)
            inner = next_within(loop, all->items[j]->nest->recur) == inner ? NULL : inner;
        const Stmt *next = NULL;
        if (nest->recur == loop) {
            PUSH(ir->arena, own, all->items[i]);
            TRY(build_nest(program, NULL, nest, &next));
        } else if (inner) {
            TRY(build_within(program, all, inner, &next));
            next = stmt_loop(ir, inner->parallel ? LOOP_PARALLEL : LOOP_SERIAL, inner->var,
                             stmt_if(ir, inner->runs, next, NULL));
        }
        PUSH(ir->arena, stmts, next);
    }
    *stmt = allocate_stages(ir, &own, stmt_block(ir, stmts.items, stmts.count));
    return success();
}

Error build_loop_nests(Program *program)
{
    const Schedule *schedule = program->schedule;
    if (schedule_is_for_gpu(schedule))
        return build_launches(program);
    Stages in_create = stages_at(program, PLACE_CREATE, NULL, 0);
    Stages in_run = stages_at(program, PLACE_ROOT, NULL, 0);
    TRY(add_stages(program, &in_create, &program->prepare));
    TRY(build_within(program, &in_run, NULL, &program->drive));
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *whole = schedule->stages.items[i];
        if (whole->earlier && whole->buffer->tensor < 0)
            program->drive = stmt_allocate(program->ir, whole->buffer, program->drive);
    }
    return add_old_copies(program);
}
