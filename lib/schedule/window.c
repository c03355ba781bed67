/* Sliding windows. Where a stage's region moves on by a constant with each step of its host's loop,
 * a step computes only what is new. The loop starts early, by its lead, to fill the first window:
 *
 *     step     -2   -1    0    1    2
 *     T        T0   T1   T2   T3   T4
 *     Y                  Y0   Y1   Y2         Y[i] reads T[i], T[i + 1] and T[i + 2]
 */
#include "base/integer.h"
#include "schedule/bounds.h"

/* The nest that is attached where `nest` is and holds `reader`, or NULL if the host itself does. */
static const Nest *sibling_holding(const Nest *nest, const Nest *reader)
{
    while (reader != nest->host && reader->host != nest->host)
        reader = reader->host;
    return reader != nest->host && reader->host_level == nest->host_level ? reader : NULL;
}

static int64_t readers_lead(const Schedule *schedule, const Nest *nest)
{
    int64_t lead = 0;
    for (int i = stage_position(schedule, nest->stage) + 1; i < schedule->stages.count; i++) {
        const Nest *reader = schedule->stages.items[i]->nest;
        const Nest *sibling = reader && find_load(&reader->loads, nest->stage->buffer)
                                  ? sibling_holding(nest, reader)
                                  : NULL;
        lead = larger(lead, sibling ? sibling->lead : 0);
    }
    return lead;
}

static Error check_slide(const Nest *nest)
{
    const Stage *stage = nest->stage;
    if (stage->at->mark)
        return failure("%s: the steps of loop %s must run one after another, without a mark",
                       stage->slides, stage->at->name);
    for (int i = 0; i <= nest->host_level; i++) {
        if (nest->host->levels.items[i].loop->reduces)
            return failure("%s: loop %s lies within the reduction of %s", stage->slides,
                           stage->at->name, stage->host->name);
    }
    return stage->layout.count ? failure("%s: %s has a layout", stage->slides, stage->name)
                               : success();
}

static bool limits_use(const RegionAxis *span, const Var *steps)
{
    bool uses = index_uses(span->first, steps);
    for (int i = 0; i < span->lasts.count; i++)
        uses = uses || index_uses(span->lasts.items[i], steps);
    return uses;
}

/* What one step does not read, a later one may. */
static void drop_moving_limits(Ir *ir, RegionAxis *span, const StageAxis *axis, const Var *steps)
{
    if (index_uses(span->first, steps))
        span->first = index_constant(ir, 0);
    int kept = 0;
    for (int i = 0; i < span->lasts.count; i++) {
        if (!index_uses(span->lasts.items[i], steps))
            span->lasts.items[kept++] = span->lasts.items[i];
    }
    span->lasts.count = kept;
    PUSH(ir->arena, span->lasts, index_affine(ir, axis->extent, 1, -1));
}

/* Returns the steps that it takes to fill the window, or 0 if the region has none. */
static int64_t keep_overlap(Ir *ir, Nest *nest, const Var *steps)
{
    RegionAxis *moving = NULL;
    for (int i = 0; i < nest->stage->rank; i++) {
        if (!index_uses(nest->spans[i].base, steps))
            continue;
        if (moving)
            return 0;
        moving = &nest->spans[i];
    }
    int64_t stride = 0;
    if (!moving || moving->step != 1 || !index_stride(moving->base, steps, &stride) ||
        stride <= 0 || stride >= moving->size)
        return 0;
    moving->kept = moving->size - stride;
    for (int i = 0; i < nest->stage->rank; i++) {
        if (limits_use(&nest->spans[i], steps))
            drop_moving_limits(ir, &nest->spans[i], &nest->stage->axes[i], steps);
    }
    return ceil_divide(moving->kept, stride);
}

Error infer_window(const Schedule *schedule, Nest *nest)
{
    Ir *ir = schedule->ir;
    const Loop *loop = nest->stage->at;
    const Var *steps = nest->host->levels.items[nest->host_level].var;
    nest->lead = readers_lead(schedule, nest);
    if (nest->stage->slides) {
        TRY(check_slide(nest));
        nest->lead += keep_overlap(ir, nest, steps);
    }
    const Index *since_first = index_affine(ir, index_var(ir, steps), 1, nest->lead - loop->lead);
    nest_add_guard(ir, nest, value_test(ir, since_first), GUARD_SPLIT, -1);
    return success();
}
