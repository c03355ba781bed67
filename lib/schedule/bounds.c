#include "schedule/bounds.h"

#include "base/integer.h"
#include "base/text.h"

/* A vectorised loop longer than this many vectors stays a loop over them. */
enum { MOST_UNROLLED_VECTORS = 16 };

static int widest_bytes(const Value *value)
{
    int bytes =
        value->type == TYPE_BOOL || value->kind == VALUE_INDEX ? 1 : type_info[value->type].bytes;
    for (int i = 0; i < value->operand_count; i++)
        bytes = (int)larger(bytes, widest_bytes(value->operands[i]));
    return bytes;
}

int stage_lanes(const Schedule *schedule, const Stage *stage)
{
    int64_t bytes = larger(widest_bytes(stage->expanded), type_info[stage->buffer->type].bytes);
    return (int)larger(schedule->task->target.vector_bytes / bytes, 1);
}

/* A counter that would hide one of its hosts' is named after its stage too. */
static const char *counter_name(Ir *ir, const Nest *nest, const char *name)
{
    for (const Nest *guest = nest; guest->host; guest = guest->host) {
        for (int i = 0; i <= guest->host_level; i++) {
            if (same_text(guest->host->levels.items[i].var->name, name))
                return arena_format(ir->arena, "%s.%s", nest->stage->name, name);
        }
    }
    return name;
}

static const Index *add_level(Ir *ir, Nest *nest, const Loop *loop, const char *name,
                              int64_t extent, LoopKind kind)
{
    Var *var =
        ir_variable(ir, counter_name(ir, nest, name), extent, nest->depth + 1 + nest->levels.count);
    var->is_lane = kind == LOOP_VECTOR;
    if (kind == LOOP_THREAD || kind == LOOP_VIRTUAL)
        var->threads = (uint32_t)USES_THREAD_X << (loop->thread - THREAD_X);
    PUSH(ir->arena, nest->levels, (Level){loop, var, kind});
    return index_var(ir, var);
}

static void add_guard(Ir *ir, Nest *nest, const Value *test, GuardKind kind, int outermost)
{
    for (int i = 0; i < nest->guards.count && kind == GUARD_REGION; i++) {
        if (nest->guards.items[i].test == test && nest->guards.items[i].kind != GUARD_UPDATE)
            return;
    }
    int level = (int)larger(test->uses.depth - nest->depth - 1, outermost);
    if (!value_is_true(test))
        PUSH(ir->arena, nest->guards, (Guard){test, kind, level, outermost});
}

static void add_vector_levels(const Schedule *schedule, Nest *nest, Loop *loop)
{
    Ir *ir = schedule->ir;
    int64_t lanes = larger(smaller(stage_lanes(schedule, nest->stage), loop->extent), 1);
    /* Even an empty reduction has one, which holds the identity. */
    int64_t vectors = larger(ceil_divide(loop->extent, lanes), 1);
    const Index *vector =
        add_level(ir, nest, loop, arena_format(ir->arena, "%s.vector", loop->name), vectors,
                  vectors <= MOST_UNROLLED_VECTORS ? LOOP_UNROLLED : LOOP_SERIAL);
    const Index *lane = add_level(ir, nest, loop, loop->name, lanes, LOOP_VECTOR);
    loop->value = index_add_scaled(ir, lane, vector, lanes);
    add_guard(ir, nest, value_test(ir, index_affine(ir, loop->value, -1, loop->extent - 1)),
              loop->reduces ? GUARD_UPDATE : GUARD_SPLIT, -1);
}

static LoopKind level_kind(const Schedule *schedule, const Loop *loop)
{
    static const LoopKind kinds[] = {
        [MARK_PARALLEL] = LOOP_PARALLEL, [MARK_UNROLL] = LOOP_UNROLLED, [MARK_BIND] = LOOP_SERIAL};
    if (loop->mark != MARK_BIND || !schedule_is_for_gpu(schedule))
        return kinds[loop->mark];
    if (loop->thread == THREAD_VIRTUAL)
        return LOOP_VIRTUAL;
    return loop_is_threaded(loop) ? LOOP_THREAD : LOOP_BLOCK;
}

static void add_levels(const Schedule *schedule, Nest *nest)
{
    Loop *vector = NULL;
    Loop *group = NULL;
    for (int i = 0; i < nest->stage->loops.count; i++) {
        Loop *loop = nest->stage->loops.items[i];
        if (loop->mark == MARK_VECTORIZE)
            vector = loop;
        else if (loop->mark == MARK_TENSORIZE)
            group = loop;
        else
            loop->value = add_level(schedule->ir, nest, loop, loop->name, loop->extent,
                                    level_kind(schedule, loop));
    }
    if (vector)
        add_vector_levels(schedule, nest, vector);
    if (group)
        group->value = add_level(schedule->ir, nest, group, group->name, group->extent, LOOP_DOT);
}

/* On a GPU, a thread's own stages reach registers only if the loops that read them unroll. */
static bool stops_unrolling(const Schedule *schedule, const Loop *loop)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *guest = schedule->stages.items[i];
        if (guest->at == loop &&
            (!schedule_is_for_gpu(schedule) || stage_is_shared(guest) || guest->reducer))
            return true;
    }
    return false;
}

static int64_t hosts_unroll_limit(const Nest *nest)
{
    int64_t limit = 0;
    for (; nest->host; nest = nest->host) {
        limit = larger(limit, nest->host->stage->unroll_limit);
        for (int i = 0; i <= nest->host_level; i++)
            limit = larger(limit, nest->host->levels.items[i].loop->unroll_limit);
    }
    return limit;
}

/* Unrolls from the inside out, while the steps within stay under the limit that a pragma set. */
static void unroll_by_pragma(const Schedule *schedule, Nest *nest)
{
    int64_t steps = 1;
    int64_t inherited = schedule_is_for_gpu(schedule) ? hosts_unroll_limit(nest) : 0;
    for (int i = nest->levels.count - 1; i >= 0; i--) {
        Level *level = &nest->levels.items[i];
        int64_t limit = larger(nest->stage->unroll_limit, inherited);
        for (int j = 0; j <= i; j++)
            limit = larger(limit, nest->levels.items[j].loop->unroll_limit);
        if (level->kind >= LOOP_VECTOR)
            continue;
        if (stops_unrolling(schedule, level->loop))
            return;
        if (level->kind == LOOP_PARALLEL || level->var->extent > limit / steps)
            return;
        steps *= larger(level->var->extent, 1);
        level->kind = LOOP_UNROLLED;
    }
}

static void bind_dimension(Ir *ir, Nest *nest, int dimension)
{
    const Span *span = &nest->spans[dimension];
    const Index *element = nest->element[dimension] = index_recombine(
        ir, index_add_scaled(ir, span->base, nest->stage->axes[dimension].loop->value, span->step));
    add_guard(ir, nest, value_test(ir, index_subtract(ir, element, span->first)), GUARD_REGION, -1);
    for (int i = 0; i < span->lasts.count; i++)
        add_guard(ir, nest, value_test(ir, index_subtract(ir, span->lasts.items[i], element)),
                  GUARD_REGION, -1);
}

/* An extent that is read from memory can be read only inside the loops of the axes that it uses. */
static Error first_level_after_steering(const Nest *nest, int axis, int *first)
{
    const Stage *stage = nest->stage;
    uint32_t steering = 0;
    for (int i = 0; i < axis; i++)
        steering |= index_uses(stage->axes[axis].extent, stage->axes[i].var) ? 1U << i : 0;
    *first = -1;
    for (int i = 0; i < nest->levels.count; i++) {
        const Loop *loop = nest->levels.items[i].loop;
        if (*first < 0 && (loop->axes & (1U << axis)))
            *first = i;
        if (*first >= 0 && (loop->axes & steering))
            return failure("loop %s of %s must %s outside %s, whose extent it decides", loop->name,
                           stage->name,
                           loop->mark == MARK_VECTORIZE ? "not be vectorised: it stays" : "stay",
                           nest->levels.items[*first].loop->name);
    }
    return success();
}

static Error bind_reduction_axis(Ir *ir, Nest *nest, const Rewrite *binding, int axis)
{
    const StageAxis *own = &nest->stage->axes[axis];
    const Value *extent = expand_value(ir, value_index(ir, own->extent));
    int first = -1;
    if (axis_is_steered(nest->stage, axis))
        TRY(first_level_after_steering(nest, axis, &first));
    const Index *rest =
        index_subtract(ir, rewrite_index(binding, extent->indices[0]), own->loop->value);
    const Value *test = value_test(ir, index_affine(ir, rest, 1, -1));
    add_guard(ir, nest, test, GUARD_UPDATE, first);
    Values loads = {0};
    collect_loads(ir->arena, test, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Stage *source = loads.items[i]->buffer->stage;
        if (source->place == PLACE_AT)
            return failure("%s: %s decides an extent of %s, so it cannot be attached to a loop",
                           source->placed_by, source->name, nest->stage->name);
    }
    collect_loads(ir->arena, test, &nest->loads);
    return success();
}

static bool is_identity(Ir *ir, Op op, const Value *value)
{
    while (value->kind == VALUE_CAST && op == OP_ADD)
        value = value->operands[0];
    return value->type != TYPE_BOOL && value == reducer_identity(ir, op, value->type);
}

/* Turns `test ? x : identity` into a guard on x, also as a factor of a sum's product. */
static const Value *guard_identities(Ir *ir, Nest *nest, Op op, const Value *value)
{
    if (op == OP_ADD && value->kind == VALUE_CAST)
        return value_cast(ir, value->type, guard_identities(ir, nest, op, value->operands[0]));
    if (op == OP_ADD && value_applies(value, OP_MUL)) {
        const Value *left = guard_identities(ir, nest, op, value->operands[0]);
        return value_apply(ir, OP_MUL, left, guard_identities(ir, nest, op, value->operands[1]));
    }
    if (value->kind != VALUE_SELECT ||
        (value->operands[0]->uses.traits & (USES_MEMORY | USES_CHECK)))
        return value;
    bool when_true = is_identity(ir, op, value->operands[2]);
    if (!when_true && !is_identity(ir, op, value->operands[1]))
        return value;
    Values tests = {0};
    const Value *condition = value->operands[0];
    collect_conjuncts(ir->arena, when_true ? condition : value_apply(ir, OP_NOT, condition, NULL),
                      &tests);
    for (int i = 0; i < tests.count; i++)
        add_guard(ir, nest, tests.items[i], GUARD_UPDATE, -1);
    return guard_identities(ir, nest, op, value->operands[when_true ? 1 : 2]);
}

static const Value *recombine_load(const Rewrite *rewrite, const Value *value)
{
    if (value->kind != VALUE_LOAD)
        return NULL;
    const Index *indices[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < value->index_count; i++)
        indices[i] = index_recombine(rewrite->ir, rewrite_index(rewrite, value->indices[i]));
    return value_load(rewrite->ir, value->buffer, indices, value->index_count);
}

static Error bind_body(Ir *ir, Nest *nest)
{
    const Stage *stage = nest->stage;
    Values tests[2] = {{0}};
    stage_join_loops(ir, stage, tests);
    for (int reduces = 0; reduces < 2; reduces++) {
        for (int i = 0; i < tests[reduces].count; i++)
            add_guard(ir, nest, tests[reduces].items[i], reduces ? GUARD_UPDATE : GUARD_SPLIT, -1);
    }
    Binding bindings[MAX_AXES];
    Rewrite binding = {.ir = ir, .bindings = bindings, .replace = recombine_load};
    for (int i = 0; i < stage->axis_count; i++) {
        if (i < stage->rank)
            bind_dimension(ir, nest, i);
        else
            TRY(bind_reduction_axis(ir, nest, &binding, i));
        bindings[binding.binding_count++] = (Binding){
            stage->axes[i].var, i < stage->rank ? nest->element[i] : stage->axes[i].loop->value};
    }
    nest->body = rewrite_value(&binding, stage->expanded);
    if (stage->reducer)
        nest->body = guard_identities(ir, nest, reducer_operation(stage->reducer), nest->body);
    collect_loads(ir->arena, nest->body, &nest->loads);
    return success();
}

static Error attach(Nest *nest)
{
    const Stage *stage = nest->stage;
    nest->host = stage->host->nest;
    if (!nest->host)
        return failure("%s: %s has no loops of its own to compute %s in", stage->placed_by,
                       stage->host->name, stage->name);
    if (stage->at->mark == MARK_VECTORIZE || stage->at->mark == MARK_TENSORIZE)
        return failure("%s: nothing can be computed inside the vectorised loop %s",
                       stage->placed_by, stage->at->name);
    while (nest->host->levels.items[nest->host_level].loop != stage->at)
        nest->host_level++;
    nest->depth = nest->host->depth + 1 + nest->host_level;
    nest->in_create = nest->host->in_create;
    return success();
}

static const Stage *root_of(const Stage *stage)
{
    while (stage->place == PLACE_AT)
        stage = stage->host;
    return stage;
}

static Error check_create(const Schedule *schedule, const Nest *nest)
{
    const char *step = root_of(nest->stage)->placed_by;
    const char *name = nest->stage->name;
    for (int i = 0; i < nest->loads.count; i++) {
        const Stage *source = nest->loads.items[i]->buffer->stage;
        if (source->role != ROLE_CONST && root_of(source)->place != PLACE_CREATE)
            return failure("%s: %s reads %s, which `create` does not have", step, name,
                           source->name);
    }
    for (int i = -1; i < nest->guards.count; i++) {
        const Value *value = i < 0 ? nest->body : nest->guards.items[i].test;
        if (value->uses.traits & USES_CHECK)
            return failure("%s: %s checks an index, and only `run` can report that", step, name);
        for (int j = 0; j < schedule->task->workload->sizes.count; j++) {
            if (value_uses(value, schedule->sizes[j]))
                return failure("%s: %s depends on the size %s", step, name,
                               schedule->sizes[j]->name);
        }
    }
    return success();
}

static Error infer_nest(const Schedule *schedule, Stage *stage)
{
    Ir *ir = schedule->ir;
    Nest *nest = NEW(ir->arena, Nest);
    nest->stage = stage;
    nest->in_create = stage->place == PLACE_CREATE;
    for (int i = 0; i < stage->rank; i++) {
        const Index *zero = index_constant(ir, 0);
        nest->spans[i] =
            (Span){.base = zero, .step = 1, .size = stage->axes[i].var->extent, .first = zero};
        PUSH(ir->arena, nest->spans[i].lasts, index_affine(ir, stage->axes[i].extent, 1, -1));
    }
    if (schedule_is_for_gpu(schedule))
        TRY(infer_threads(nest));
    if (stage->place == PLACE_AT) {
        TRY(attach(nest));
        TRY(infer_region(schedule, nest));
    }
    int64_t sizes[MAX_AXES] = {0};
    for (int i = 0; i < stage->rank; i++)
        sizes[i] = nest->spans[i].size;
    TRY(stage_size_loops(stage, sizes));
    add_levels(schedule, nest);
    unroll_by_pragma(schedule, nest);
    TRY(bind_body(ir, nest));
    stage->nest = nest;
    return nest->in_create ? check_create(schedule, nest) : success();
}

static bool is_read(const Schedule *schedule, int position)
{
    const Buffer *buffer = schedule->stages.items[position]->buffer;
    for (int i = position + 1; i < schedule->stages.count; i++) {
        const Nest *reader = schedule->stages.items[i]->nest;
        for (int j = 0; reader && j < reader->loads.count; j++) {
            if (reader->loads.items[j]->buffer == buffer)
                return true;
        }
    }
    return false;
}

Error infer_bounds(Schedule *schedule)
{
    return infer_bounds_from(schedule, 0);
}

Error infer_bounds_from(Schedule *schedule, int first)
{
    TRY(expand_bodies(schedule));
    for (int i = schedule->stages.count - 1; i >= first; i--) {
        Stage *stage = schedule->stages.items[i];
        stage->nest = NULL;
        if (stage->body && (stage->role == ROLE_OUTPUT || is_read(schedule, i)))
            TRY(infer_nest(schedule, stage));
    }
    return success();
}
