/* Which loops keep a stage's order. Take an element and one that it reads. Going inwards, as long
 * as the loops so far may have the same counters for both, the next may not meet the one that is
 * read later, nor at once in another thread or lane. */
#include "base/integer.h"
#include "schedule/recur.h"

/* How the counter at the element that is read may stand to that at the reader. */
enum { EARLIER = 1, SAME = 2, LATER = 4, ANY_WAY = EARLIER | SAME | LATER };

typedef struct {
    const Stage *stage;
    unsigned ways[MAX_AXES];
    const Loop *equal[2 * MAX_LOOPS]; /* those that are taken to have the same counters */
    int equal_count;
} Dependence;

static const Relation *relation_of(const Stage *stage, const Loop *loop, bool as_source)
{
    for (int i = 0; i < stage->relations.count; i++) {
        const Relation *relation = &stage->relations.items[i];
        bool whole = (relation->kind == FUSE) != as_source;
        if (whole ? relation->whole == loop : HOLDS(relation->parts, loop))
            return relation;
    }
    return NULL;
}

static bool is_equal(const Dependence *dependence, const Loop *loop)
{
    if (loop->extent <= 1 ||
        pointer_position((void *const *)dependence->equal, dependence->equal_count, loop) <
            dependence->equal_count)
        return true;
    const Relation *next = relation_of(dependence->stage, loop, true);
    if (!next || next->kind == FUSE)
        return next && is_equal(dependence, next->whole);
    bool equal = true;
    for (int i = 0; i < next->parts.count && equal; i++)
        equal = is_equal(dependence, next->parts.items[i]);
    return equal;
}

static unsigned ways_of(const Dependence *dependence, const Loop *loop);

static unsigned ways_of_fused(Dependence dependence, const Relation *fuse)
{
    unsigned ways = SAME;
    for (int i = 0; i < fuse->parts.count && (ways & SAME); i++) {
        ways = (ways & ~SAME) | ways_of(&dependence, fuse->parts.items[i]);
        if (dependence.equal_count < COUNT(dependence.equal))
            dependence.equal[dependence.equal_count++] = fuse->parts.items[i];
    }
    return ways;
}

static unsigned ways_of(const Dependence *dependence, const Loop *loop)
{
    const Stage *stage = dependence->stage;
    const Relation *origin = relation_of(stage, loop, false);
    if (loop->extent <= 1)
        return SAME;
    if (!origin)
        return dependence->ways[__builtin_ctz(loop->axes)];
    if (origin->kind == FUSE)
        return ways_of_fused(*dependence, origin);
    unsigned whole = ways_of(dependence, origin->whole);
    for (int i = 0; whole != SAME && origin->parts.items[i] != loop; i++) {
        if (!is_equal(dependence, origin->parts.items[i]))
            return ANY_WAY;
    }
    return whole | SAME;
}

static Error check_loop(const Dependence *dependence, const Loop *loop, int axis)
{
    const Stage *stage = dependence->stage;
    const char *name = stage->axes[axis].var->name;
    unsigned ways = ways_of(dependence, loop);
    if (axis >= stage->rank)
        return ways & LATER ? failure("the first of equal terms wins in %s, so the loops over %s "
                                      "must stay in order, and %s does not",
                                      stage->name, name, loop->name)
                            : success();
    if (loop->reduces)
        return failure("%s reads itself at an earlier %s, so the loops over that must lie outside "
                       "the reduction's loop %s, and not be vectorised",
                       stage->name, name, loop->name);
    if (ways != SAME && (loop->mark == MARK_PARALLEL || loop->mark == MARK_VECTORIZE))
        return failure("%s: %s reads itself at an earlier %s, so the steps of loop %s must run in "
                       "order",
                       loop->marked_by, stage->name, name, loop->name);
    if (ways & LATER)
        return failure("%s reads itself at an earlier %s, and loop %s would break that order: it "
                       "must lie inside the loops over %s",
                       stage->name, name, loop->name, name);
    return success();
}

/* The read is strictly earlier along `axis`. A vectorised loop runs inside all the others. */
static Error check_dependence(Dependence dependence, int axis)
{
    const Stage *stage = dependence.stage;
    for (int vectors = 0; vectors < 2; vectors++) {
        for (int i = 0; i < stage->loops.count; i++) {
            const Loop *loop = stage->loops.items[i];
            if (is_equal(&dependence, stage->axes[axis].loop))
                return success();
            if ((loop->mark == MARK_VECTORIZE) != vectors)
                continue;
            TRY(check_loop(&dependence, loop, axis));
            dependence.equal[dependence.equal_count++] = loop;
        }
    }
    return success();
}

Values loads_of_itself(Ir *ir, const Stage *stage)
{
    Values own = {0};
    Values loads = stage->order.count ? stage_loads(ir->arena, stage, stage->body) : own;
    for (int i = 0; i < loads.count; i++) {
        if (loads.items[i]->buffer == stage->buffer)
            PUSH(ir->arena, own, loads.items[i]);
    }
    return own;
}

const Index *distance_back(Ir *ir, const Stage *stage, const Value *load, int axis)
{
    const Index *gap =
        index_subtract(ir, index_var(ir, stage->axes[axis].var), load->indices[axis]);
    return index_affine(ir, gap, stage->order.down >> axis & 1 ? -1 : 1, 0);
}

static unsigned ways_along(Ir *ir, const Stage *stage, const Value *load, int axis)
{
    Range back = distance_back(ir, stage, load, axis)->range;
    if (!range_is_overflow_safe(back))
        return ANY_WAY;
    return (back.high > 0 ? EARLIER : 0) | (back.low <= 0 && back.high >= 0 ? SAME : 0) |
           (back.low < 0 ? LATER : 0);
}

Error check_order(Ir *ir, const Stage *stage)
{
    Dependence dependence = {stage, .equal_count = 0};
    for (int i = 0; i < stage->axis_count; i++)
        dependence.ways[i] = i < stage->rank ? SAME : EARLIER;
    if (finds_index(stage->reducer))
        TRY(check_dependence(dependence, stage->rank));
    Values loads = loads_of_itself(ir, stage);
    for (int i = 0; i < loads.count; i++) {
        for (int axis = 0; axis < stage->rank; axis++)
            dependence.ways[axis] = ways_along(ir, stage, loads.items[i], axis);
        /* The workload's proof leaves one case for each ordered axis: the first that differs. */
        for (int level = 0; level < stage->order.count; level++) {
            int axis = stage->order.axes[level];
            unsigned ways = dependence.ways[axis];
            dependence.ways[axis] = EARLIER;
            if (ways & EARLIER)
                TRY(check_dependence(dependence, axis));
            if (!(ways & SAME))
                break;
            dependence.ways[axis] = SAME;
        }
    }
    return success();
}

uint32_t stage_free_axes(Ir *ir, const Stage *stage)
{
    uint32_t axes = (1U << stage->rank) - 1;
    Values loads = loads_of_itself(ir, stage);
    for (int axis = 0; axis < stage->rank; axis++) {
        bool is_free = !order_has(&stage->order, axis);
        for (int i = 0; i < loads.count && is_free; i++)
            is_free = ways_along(ir, stage, loads.items[i], axis) == SAME;
        axes &= is_free ? ~0U : ~(1U << axis);
    }
    return axes;
}

void put_loops_in_order(Ir *ir, Stage *stage)
{
    uint32_t places = ~stage_free_axes(ir, stage) & ((1U << stage->rank) - 1);
    uint32_t others = places;
    for (int i = 0; places; i++, places &= places - 1) {
        int axis = i < stage->order.count ? stage->order.axes[i] : __builtin_ctz(others);
        others &= ~(1U << axis);
        stage->loops.items[__builtin_ctz(places)] = stage->axes[axis].loop;
    }
}

/* Whether each slice along the axis is finished before the next is begun, for the same place along
 * the free axes. */
static bool finishes_slices(Ir *ir, const Stage *stage, int axis)
{
    uint32_t allowed = stage_free_axes(ir, stage) | 1U << axis;
    Dependence dependence = {stage, .equal_count = 0};
    for (int i = 0; i < stage->axis_count; i++)
        dependence.ways[i] = i == axis ? EARLIER : (allowed >> i & 1 ? SAME : ANY_WAY);
    return !check_dependence(dependence, axis).failed;
}

static int64_t slices_needed(Range back)
{
    return range_is_overflow_safe(back) ? larger(back.high + 1, 1) : INT64_MAX;
}

void infer_folding(const Schedule *schedule, Stage *stage)
{
    Ir *ir = schedule->ir;
    int axis = stage->order.axes[0];
    const StageAxis *steps = &stage->axes[axis];
    if (stage->role != ROLE_LET || stage->layout.count || stage->slides || stage_scans(stage) ||
        (stage->reducer && stage->place == PLACE_AT) || !finishes_slices(ir, stage, axis))
        return;
    int64_t slots = 1;
    Values loads = loads_of_itself(ir, stage);
    for (int i = 0; i < loads.count; i++) {
        /* An element may take the place of the oldest that it reads, if that is its own. */
        bool replaces = !stage->reducer;
        for (int other = 0; other < stage->rank; other++)
            replaces &= other == axis || ways_along(ir, stage, loads.items[i], other) == SAME;
        slots = larger(slots, slices_needed(distance_back(ir, stage, loads.items[i], axis)->range) -
                                  replaces);
    }
    for (int i = stage_position(schedule, stage) + 1; i < schedule->stages.count; i++) {
        const Stage *reader = schedule->stages.items[i];
        loads = reader->nest ? stage_loads(ir->arena, reader, reader->expanded) : (Values){0};
        for (int r = reader->rank; reader->nest && r < reader->axis_count; r++)
            collect_loads(ir->arena, expand_value(ir, value_index(ir, reader->axes[r].extent)),
                          &loads);
        for (int j = 0; j < loads.count; j++) {
            if (loads.items[j]->buffer != stage->buffer)
                continue;
            const Index *later = loads.items[j]->indices[axis];
            if (!(stage->order.down >> axis & 1))
                later = index_affine(ir, index_subtract(ir, steps->extent, later), 1, -1);
            slots = larger(slots, slices_needed(later->range));
        }
    }
    if (slots <= MOST_SLICES && slots < steps->var->extent)
        stage->folding =
            (Folding){slots, axis, .slot = index_modulo(ir, index_var(ir, steps->var), slots)};
}

static const RecurLoop *inner_loop(const RecurLoop *first, const RecurLoop *second)
{
    for (const RecurLoop *loop = first; loop; loop = loop->outer) {
        if (loop == second)
            return first;
    }
    return second ? second : first;
}

static bool nest_uses(const Nest *nest, const Var *var)
{
    bool uses = value_uses(nest->stage->expanded, var);
    for (int i = 0; i < nest->guards.count && !uses; i++)
        uses = value_uses(nest->guards.items[i].test, var);
    return uses;
}

/* A stage runs inside the loops whose counters it uses, and those of the stages that it reads. So a
 * copy of a constant stays outside them. */
Error infer_recur_loops(const Schedule *schedule)
{
    LIST(const RecurLoop *) loops = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        for (const RecurLoop *loop = schedule->stages.items[i]->recur; loop; loop = loop->outer) {
            if (!HOLDS(loops, loop))
                PUSH(schedule->ir->arena, loops, loop);
        }
    }
    for (int i = 0; i < schedule->stages.count && loops.count > 0; i++) {
        const Stage *stage = schedule->stages.items[i];
        Nest *nest = stage->nest;
        if (!nest)
            continue;
        nest->recur = stage->recur;
        for (int j = 0; j < loops.count; j++)
            nest->recur = inner_loop(nest->recur,
                                     nest_uses(nest, loops.items[j]->var) ? loops.items[j] : NULL);
        for (int j = 0; j < nest->loads.count; j++) {
            const Stage *source = nest->loads.items[j]->buffer->stage;
            nest->recur =
                inner_loop(nest->recur, source->nest ? source->nest->recur : source->recur);
        }
        if (nest->recur && nest->in_create)
            return failure("%s: %s changes with the steps of a recurrence",
                           stage_root(stage)->placed_by, stage->name);
    }
    return success();
}
