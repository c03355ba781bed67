/* The step `skew`. Where a stage reads itself along two axes, the elements of a diagonal do not
 * read one another. A new stage holds each diagonal as a row, so that it has one ordered axis less:
 *
 *     D[i, j] reads D[i - 1, j] and D[i, j - 1]       D.skewed[wave, i] = D[i, wave - i]
 */
#include "base/integer.h"
#include "schedule/recur.h"
#include "schedule/step.h"

enum { STEEPEST = 16 };

typedef struct {
    const Stage *stage;
    Stage *skewed;
    uint8_t outer, inner; /* the first two ordered axes */
    int64_t slope;        /* waves for each step of the outer one */
} Skew;

/* The steps that come before the index in its axis's order, and the reverse. */
static const Index *turned(Ir *ir, const Stage *stage, int axis, const Index *index)
{
    return stage->order.down >> axis & 1
               ? index_affine(ir, index_subtract(ir, stage->axes[axis].extent, index), 1, -1)
               : index;
}

static const Value *skewed_load(const Rewrite *rewrite, const Value *value)
{
    Ir *ir = rewrite->ir;
    const Skew *skew = rewrite->context;
    if (value->kind != VALUE_LOAD || value->buffer != skew->stage->buffer)
        return NULL;
    const Index *indices[MAX_AXES];
    for (int i = 0; i < value->index_count; i++)
        indices[i] = rewrite_index(rewrite, value->indices[i]);
    const Index *along = indices[skew->outer];
    indices[smaller(skew->outer, skew->inner)] =
        index_add_scaled(ir, turned(ir, skew->stage, skew->inner, indices[skew->inner]),
                         turned(ir, skew->stage, skew->outer, along), skew->slope);
    indices[larger(skew->outer, skew->inner)] = along;
    return value_load(ir, skew->skewed->buffer, indices, value->index_count);
}

static Error find_slope(Ir *ir, Skew *skew)
{
    const Stage *stage = skew->stage;
    Values loads = loads_of_itself(ir, stage);
    for (int i = 0; i < loads.count; i++) {
        const Index *outer = distance_back(ir, stage, loads.items[i], skew->outer);
        const Index *inner = distance_back(ir, stage, loads.items[i], skew->inner);
        if (!index_is_constant(outer) || !index_is_constant(inner) || inner->constant < -STEEPEST)
            return failure("%s does not read itself at fixed, short distances", stage->name);
        if (outer->constant > 0)
            skew->slope = larger(skew->slope, floor_divide(-inner->constant, outer->constant) + 1);
    }
    return success();
}

static void add_axes(Schedule *schedule, const Skew *skew, const Index **wave)
{
    Ir *ir = schedule->ir;
    const Stage *stage = skew->stage;
    const StageAxis *outer = &stage->axes[skew->outer];
    const StageAxis *inner = &stage->axes[skew->inner];
    const Index *waves =
        index_add_scaled(ir, inner->extent, index_affine(ir, outer->extent, 1, -1), skew->slope);
    int64_t bound = larger(inner->var->extent + (skew->slope * (outer->var->extent - 1)), 0);
    int first = (int)smaller(skew->outer, skew->inner);
    for (int i = 0; i < stage->rank; i++) {
        int own = i == larger(skew->outer, skew->inner) ? skew->outer : i;
        if (i == first)
            *wave = add_axis(schedule, skew->skewed,
                             ir_variable(ir, stage->exists ? "wave.outer" : "wave.all", bound, 1),
                             waves, false);
        else
            copy_axes(schedule, skew->skewed, stage, own, own + 1);
    }
    Order *order = &skew->skewed->order;
    *order = (Order){.count = 1, .axes = {first}};
    for (int i = 2; i < stage->order.count; i++) {
        order->axes[order->count++] = stage->order.axes[i];
        order->down |= stage->order.down & 1U << stage->order.axes[i];
    }
}

Error step_skew(Step *step)
{
    Schedule *schedule = step->schedule;
    Ir *ir = schedule->ir;
    Stage *stage = step->stage;
    if (stage->order.count < 2 || stage->reducer)
        return failure("%s must read itself along two axes, and be no reduction", stage->name);
    TRY(check_unattached(schedule, stage, false));
    Skew skew = {stage, NULL, stage->order.axes[0], stage->order.axes[1], 1};
    const char *name = NULL;
    const Index *wave = NULL;
    TRY(find_slope(ir, &skew));
    TRY(step_new_name(step, "skewed", &name));
    TRY(add_stage(schedule, name, stage->buffer->type, stage_position(schedule, stage),
                  &skew.skewed));
    add_axes(schedule, &skew, &wave);

    const StageAxis *inner = &stage->axes[skew.inner];
    const Index *outer = turned(ir, stage, skew.outer, index_var(ir, stage->axes[skew.outer].var));
    const Index *place = index_add_scaled(ir, wave, outer, -skew.slope);
    const Binding binding = {inner->var, turned(ir, stage, skew.inner, place)};
    Rewrite rewrite = {ir, &binding, 1, .replace = skewed_load, .context = &skew};
    const Value *exists =
        value_apply(ir, OP_BOTH, value_test(ir, place),
                    value_at_most(ir, index_subtract(ir, place, inner->extent), -1));
    skew.skewed->in_steps = true;
    skew.skewed->exists =
        stage->exists ? value_apply(ir, OP_BOTH, exists, rewrite_value(&rewrite, stage->exists))
                      : exists;
    skew.skewed->body = rewrite_value(&rewrite, stage->body);
    put_loops_in_order(ir, skew.skewed);
    rewrite.binding_count = 0;
    stage->body = rewrite_value(&rewrite, stage_element(ir, stage, stage->buffer));
    stage->order = (Order){0};
    for (int i = 0; i < stage->rank && stage->relations.count == 0; i++)
        stage->loops.items[i] = stage->axes[i].loop;
    return success();
}
