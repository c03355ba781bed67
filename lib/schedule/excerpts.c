/* Where steps are written out, one that reads a single row or column of the step before gets that
 * as a stage of its own. All else of that step is then read once, and can be inlined or replaced.
 * So an elimination, or Floyd's algorithm, makes one pass over its matrix for several pivots:
 *
 *     P.excerpt0[i] = P.step0[i, k]
 *     P.excerpt1[j] = P.step0[k, j]
 *     P[i, j] = min(P.step0[i, j], P.excerpt0[i] + P.excerpt1[j])
 */
#include "schedule/recur.h"
#include "schedule/step.h"

typedef struct {
    Values loads, excerpts;
} Excerpting;

/* Whether many elements of the reader share the load, and it leaves most of its source unread. */
static bool is_excerpt(const Stage *reader, const Value *load)
{
    const Stage *source = load->buffer->stage;
    if (!(source->in_steps || source->recur) || source == reader || source->reducer ||
        source->order.count)
        return false;
    bool shared = false;
    bool partial = false;
    for (int i = 0; i < reader->axis_count; i++) {
        bool uses = value_uses(load, reader->axes[i].var);
        if (uses && i >= reader->rank)
            return false;
        shared = shared || (!uses && i < reader->rank && reader->axes[i].var->extent > 1);
    }
    for (int d = 0; d < load->index_count; d++) {
        bool fixed = source->axes[d].var->extent > 1;
        for (int i = 0; i < reader->rank; i++)
            fixed = fixed && !index_uses(load->indices[d], reader->axes[i].var);
        if (touches_memory(load->indices[d]->uses) ||
            !range_is_overflow_safe(load->indices[d]->range))
            return false;
        partial = partial || fixed;
    }
    return shared && partial;
}

/* The reader's conditions may be what keeps the load in bounds. */
static const Value *load_if_inside(Ir *ir, const Value *load)
{
    const Value *inside = value_bool(ir, true);
    for (int d = 0; d < load->index_count; d++) {
        const Index *beyond =
            index_subtract(ir, load->indices[d], load->buffer->stage->axes[d].extent);
        inside = value_apply(ir, OP_BOTH, inside,
                             value_apply(ir, OP_BOTH, value_test(ir, load->indices[d]),
                                         value_at_most(ir, beyond, -1)));
    }
    return value_select(ir, inside, load, reducer_identity(ir, OP_ADD, load->type));
}

static const Value *read_excerpt(const Rewrite *rewrite, const Value *value)
{
    const Excerpting *excerpting = rewrite->context;
    int position = POSITION_IN(excerpting->loads, value);
    return position < excerpting->loads.count ? excerpting->excerpts.items[position] : NULL;
}

Error add_excerpts(Slicing *slicing, Stage *slice)
{
    Schedule *schedule = slicing->schedule;
    Ir *ir = schedule->ir;
    Excerpting excerpting = {0};
    Values loads = {0};
    collect_loads(ir->arena, slice->body, &loads);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        Stage *excerpt = NULL;
        if (!is_excerpt(slice, load) || HOLDS(excerpting.loads, load))
            continue;
        TRY(add_stage(schedule,
                      arena_format(ir->arena, "%s.excerpt%d", slice->name, excerpting.loads.count),
                      load->type, stage_position(schedule, slice), &excerpt));
        slicing->position++;
        for (int axis = 0; axis < slice->rank; axis++) {
            if (value_uses(load, slice->axes[axis].var))
                copy_axes(schedule, excerpt, slice, axis, axis + 1);
        }
        excerpt->in_steps = excerpt->is_excerpt = true;
        excerpt->body = load_if_inside(ir, load);
        PUSH(ir->arena, excerpting.loads, load);
        PUSH(ir->arena, excerpting.excerpts, stage_element(ir, excerpt, excerpt->buffer));
    }
    slice->body = rewrite_value(
        &(Rewrite){.ir = ir, .replace = read_excerpt, .context = &excerpting}, slice->body);
    return success();
}
