#include "schedule/bounds.h"

#include "base/integer.h"
#include "schedule/recur.h"
#include "schedule/rewrites.h"

void nest_add_guard(Ir *ir, Nest *nest, const Value *test, GuardKind kind, int outermost)
{
    for (int i = 0; i < nest->guards.count && kind == GUARD_REGION; i++) {
        if (nest->guards.items[i].test == test && nest->guards.items[i].kind != GUARD_UPDATE)
            return;
    }
    int level = (int)larger(test->uses.depth - nest->depth - 1, outermost);
    /* The stages attached to a loop with a lead run in every step, so its guards lie within them.
     */
    level += level >= 0 && level_leads(nest, level);
    if (!value_is_true(test))
        PUSH(ir->arena, nest->guards, (Guard){test, kind, level, outermost});
}

static void bind_dimension(Ir *ir, Nest *nest, int dimension)
{
    const RegionAxis *span = &nest->spans[dimension];
    const Index *start = index_affine(ir, span->base, 1, span->kept);
    const Index *steps = nest->stage->axes[dimension].loop->value;
    if (nest->stage->order.down >> dimension & 1)
        steps = index_affine(ir, steps, -1, span->size - 1);
    const Index *element = nest->element[dimension] =
        index_recombine(ir, index_add_scaled(ir, start, steps, span->step));
    nest_add_guard(ir, nest, value_test(ir, index_subtract(ir, element, span->first)), GUARD_REGION,
                   -1);
    for (int i = 0; i < span->lasts.count; i++)
        nest_add_guard(ir, nest, value_test(ir, index_subtract(ir, span->lasts.items[i], element)),
                       GUARD_REGION, -1);
}

/* An extent that is read from memory can be read only inside the loops of the axes that it uses. */
static Error first_level_after_deciding_axes(const Nest *nest, int axis, int *first)
{
    const Stage *stage = nest->stage;
    uint32_t deciding = 0;
    for (int i = 0; i < axis; i++)
        deciding |= index_uses(stage->axes[axis].extent, stage->axes[i].var) ? 1U << i : 0;
    *first = -1;
    for (int i = 0; i < nest->levels.count; i++) {
        const Loop *loop = nest->levels.items[i].loop;
        if (*first < 0 && (loop->axes & (1U << axis)))
            *first = i;
        if (*first >= 0 && (loop->axes & deciding))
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
    if (axis_is_data_dependent(nest->stage, axis))
        TRY(first_level_after_deciding_axes(nest, axis, &first));
    const Index *terms = rewrite_index(binding, extent->indices[0]);
    const Index *rest = index_subtract(ir, terms, own->loop->value);
    if (finds_index(nest->stage->reducer))
        nest->has_terms = value_test(ir, index_affine(ir, terms, 1, -1));
    const Value *test = value_test(ir, index_affine(ir, rest, 1, -1));
    nest_add_guard(ir, nest, test, GUARD_UPDATE, first);
    Values loads = {0};
    collect_loads(ir->arena, test, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Stage *source = loads.items[i]->buffer->stage;
        if (source->place == PLACE_AT && source != nest->stage)
            return failure("%s: %s decides an extent of %s, so it cannot be attached to a loop",
                           source->placed_by, source->name, nest->stage->name);
    }
    collect_loads(ir->arena, test, &nest->loads);
    return success();
}

bool is_identity(Ir *ir, Op op, const Value *value)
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
        return value_reapply(ir, value, left, guard_identities(ir, nest, op, value->operands[1]));
    }
    if (value->kind != VALUE_SELECT || touches_memory(value->operands[0]->uses))
        return value;
    bool when_true = is_identity(ir, op, value->operands[2]);
    if (!when_true && !is_identity(ir, op, value->operands[1]))
        return value;
    Values tests = {0};
    const Value *condition = value->operands[0];
    collect_conjuncts(ir->arena, when_true ? condition : value_apply(ir, OP_NOT, condition, NULL),
                      &tests);
    for (int i = 0; i < tests.count; i++)
        nest_add_guard(ir, nest, tests.items[i], GUARD_UPDATE, -1);
    return guard_identities(ir, nest, op, value->operands[when_true ? 1 : 2]);
}

/* A companion with fewer dimensions is stored at the start of each of the others. */
static void bind_companions(Ir *ir, Nest *nest, const Rewrite *binding)
{
    const Stage *stage = nest->stage;
    for (int i = 0; i < stage->companions.count; i++) {
        const Stage *companion = stage->companions.items[i];
        const Value *target = stage_element(ir, companion, companion->buffer);
        const Value *condition = value_bool(ir, true);
        for (int axis = 0; axis < stage->rank; axis++) {
            if (!value_uses(target, stage->axes[axis].var))
                condition =
                    value_apply(ir, OP_BOTH, condition, value_at_most(ir, nest->element[axis], 0));
        }
        SideStore store = {condition, rewrite_value(binding, target),
                           rewrite_value(binding, companion->expanded)};
        PUSH(ir->arena, nest->companions, store);
        collect_loads(ir->arena, store.value, &nest->loads);
    }
}

static Error bind_scatter(const Schedule *schedule, Nest *nest, const Rewrite *binding)
{
    Ir *ir = schedule->ir;
    const Stage *stage = nest->stage;
    Scatter scatter = {0};
    TRY(find_scatter(schedule, stage, marked_bins(stage), &scatter));
    for (int i = 0; i < scatter.guards.count; i++)
        nest_add_guard(ir, nest, rewrite_value(binding, scatter.guards.items[i]), GUARD_UPDATE, -1);
    nest->body = rewrite_value(binding, scatter.term);
    nest->scatter = (SideStore){
        rewrite_value(binding, scatter.lands),
        rewrite_value(binding, value_load(ir, stage->buffer, scatter.element, stage->rank)),
        nest->body};
    collect_loads(ir->arena, nest->scatter.condition, &nest->loads);
    for (int i = 0; i < stage->rank; i++)
        collect_index_loads(ir->arena, nest->scatter.target->indices[i], &nest->loads);
    return success();
}

static Error bind_body(const Schedule *schedule, Nest *nest)
{
    Ir *ir = schedule->ir;
    const Stage *stage = nest->stage;
    Values tests[2] = {{0}};
    stage_join_loops(ir, stage, tests);
    for (int reduces = 0; reduces < 2; reduces++) {
        for (int i = 0; i < tests[reduces].count; i++)
            nest_add_guard(ir, nest, tests[reduces].items[i], reduces ? GUARD_UPDATE : GUARD_SPLIT,
                           -1);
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
    if (stage_has_mark(stage, MARK_SCATTER))
        TRY(bind_scatter(schedule, nest, &binding));
    else if (stage->reducer)
        nest->body = guard_identities(ir, nest, reducer_operation(stage->reducer), nest->body);
    Values exists = {0};
    if (stage->exists)
        collect_conjuncts(ir->arena, rewrite_value(&binding, stage->exists), &exists);
    for (int i = 0; i < exists.count; i++)
        nest_add_guard(ir, nest, exists.items[i], GUARD_SPLIT, -1);
    bind_changes(ir, nest, &binding);
    bind_companions(ir, nest, &binding);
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
    if (stage->at->mark == MARK_SCATTER)
        return failure("%s: %s has no loop over the bins %s", stage->placed_by, stage->host->name,
                       stage->at->name);
    nest->host_level = nest->host->levels.count - 1;
    while (nest->host->levels.items[nest->host_level].loop != stage->at)
        nest->host_level--;
    nest->host_level -= stage->at->lead > 0;
    nest->depth = nest->host->depth + 1 + nest->host_level;
    nest->in_create = nest->host->in_create;
    return success();
}

static Error check_create(const Schedule *schedule, const Nest *nest)
{
    const char *step = stage_root(nest->stage)->placed_by;
    const char *name = nest->stage->name;
    for (int i = 0; i < nest->loads.count; i++) {
        const Stage *source = nest->loads.items[i]->buffer->stage;
        if (source->role != ROLE_CONST && stage_root(source)->place != PLACE_CREATE)
            return failure("%s: %s reads %s, which `create` does not have", step, name,
                           source->name);
    }
    for (int i = -1; i < nest->guards.count; i++) {
        const Value *value = i < 0 ? nest->stage->expanded : nest->guards.items[i].test;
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

/* Terms that go straight to the elements must come one at a time. */
static Error check_in_place(const Stage *stage)
{
    for (int i = 0; i < stage->loops.count; i++) {
        const Loop *loop = stage->loops.items[i];
        if (loop->reduces && (loop->mark == MARK_VECTORIZE || loop->mark == MARK_TENSORIZE))
            return failure("%s: several terms of %s at once would race on one element",
                           loop->marked_by, stage->name);
    }
    return success();
}

static bool is_read(const Schedule *schedule, int position)
{
    const Buffer *buffer = schedule->stages.items[position]->buffer;
    for (int i = position + 1; i < schedule->stages.count; i++) {
        const Nest *reader = schedule->stages.items[i]->nest;
        if (reader && find_load(&reader->loads, buffer))
            return true;
    }
    return false;
}

/* An output takes its outer loops' values from its host's, so every step of those must run. */
static Error borrow_loops(const Schedule *schedule, Nest *nest)
{
    const Stage *stage = nest->stage;
    const Stage *host = stage->host;
    nest->borrowed = loop_position(host, stage->at) + 1;
    if (is_read(schedule, stage_position(schedule, stage)))
        return failure("%s: %s must have no reader", stage->placed_by, stage->name);
    if (host->place != PLACE_ROOT)
        return failure("%s: %s has since left the root", stage->placed_by, host->name);
    for (int i = 0; i < nest->borrowed; i++) {
        const Loop *lent = host->loops.items[i];
        Loop *own = i < stage->loops.count ? stage->loops.items[i] : NULL;
        bool plain = lent->mark == MARK_NONE || lent->mark == MARK_PARALLEL;
        if (!own || own->reduces || own->mark || own->extent != lent->extent || !plain ||
            lent->lead > 0 || loop_has_attached(schedule, own))
            return failure("%s: %s needs a spatial loop as long as %s in its place, with no mark "
                           "or stage on it",
                           stage->placed_by, stage->name, lent->name);
        own->value = lent->value;
    }
    for (int i = 0; i < nest->host->guards.count; i++) {
        if (nest->host->guards.items[i].level <= nest->host_level)
            return failure("%s: %s may skip steps of loop %s or of one outside it, for a "
                           "condition, a size, or a last block that is not whole",
                           stage->placed_by, host->name, stage->at->name);
    }
    nest->host->lent = (int)larger(nest->host->lent, nest->host_level + 1);
    return success();
}

static Error infer_nest(const Schedule *schedule, Stage *stage, bool in_blocks)
{
    Ir *ir = schedule->ir;
    Nest *nest = NEW(ir->arena, Nest);
    nest->stage = stage;
    nest->in_create = stage->place == PLACE_CREATE;
    for (int i = 0; i < stage->rank; i++) {
        const Index *zero = index_constant(ir, 0);
        nest->spans[i] = (RegionAxis){
            .base = zero, .step = 1, .size = stage->axes[i].var->extent, .first = zero};
        PUSH(ir->arena, nest->spans[i].lasts, index_affine(ir, stage->axes[i].extent, 1, -1));
    }
    if (schedule_is_for_gpu(schedule))
        TRY(infer_threads(nest));
    if (stage->place == PLACE_AT) {
        TRY(attach(nest));
    }
    if (stage->place == PLACE_AT && stage->role == ROLE_LET) {
        TRY(infer_region(schedule, nest));
        TRY(infer_window(schedule, nest));
    }
    if (stage_reduces_in_place(stage))
        TRY(check_in_place(stage));
    int64_t sizes[MAX_AXES] = {0};
    for (int i = 0; i < stage->rank; i++)
        sizes[i] = nest->spans[i].size - nest->spans[i].kept;
    TRY(stage_size_loops(stage, sizes));
    if (stage->place == PLACE_AT && stage->role == ROLE_OUTPUT)
        TRY(borrow_loops(schedule, nest));
    TRY(check_order(ir, stage));
    stage->folding = (Folding){0}; /* an earlier step may have found one, while it had an order */
    if (stage->order.count)
        infer_folding(schedule, stage);
    add_levels(schedule, nest, in_blocks);
    TRY(bind_body(schedule, nest));
    stage->nest = nest;
    return nest->in_create ? check_create(schedule, nest) : success();
}

static Error infer_nests(Schedule *schedule, int first, bool in_blocks)
{
    for (int i = schedule->stages.count - 1; i >= first; i--) {
        Stage *stage = schedule->stages.items[i];
        stage->nest = NULL;
        if (stage->body && stage->place != PLACE_INLINE &&
            (stage->role == ROLE_OUTPUT || is_read(schedule, i)))
            TRY(infer_nest(schedule, stage, in_blocks));
    }
    return success();
}

/* Gives each loop the lead that its stages need. Returns one that needed more, or NULL. */
static const Stage *lengthen_leads(const Schedule *schedule, int first)
{
    const Stage *waiting = NULL;
    for (int i = first; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        if (stage->nest && stage->at && stage->nest->lead > stage->at->lead) {
            stage->at->lead = stage->nest->lead;
            waiting = stage;
        }
    }
    return waiting;
}

/* A lead is known only after the loop's stages, and changes their regions, so this repeats. */
Error infer_bounds_from(Schedule *schedule, int first, bool in_blocks)
{
    enum { MOST_ROUNDS = 6 };
    TRY(expand_bodies(schedule));
    for (int i = first; i < schedule->stages.count; i++) {
        for (int j = 0; j < schedule->stages.items[i]->loops.count; j++)
            schedule->stages.items[i]->loops.items[j]->lead = 0;
    }
    for (int round = 1;; round++) {
        TRY(infer_nests(schedule, first, in_blocks));
        const Stage *waiting = lengthen_leads(schedule, first);
        if (!waiting)
            return success();
        if (round == MOST_ROUNDS)
            return failure("%s: no number of early steps fills the window of %s",
                           waiting->placed_by, waiting->name);
    }
}

Error infer_bounds(Schedule *schedule)
{
    TRY(infer_bounds_from(schedule, 0, true));
    TRY(infer_recur_loops(schedule));
    infer_old_reads(schedule);
    infer_replacing(schedule);
    return success();
}
