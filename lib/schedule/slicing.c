/* Cuts stages into slices, as recur.h shows. Each stage's own Stage becomes the whole tensor, so
 * that later readers need no change. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/recur.h"

#include <inttypes.h>

const Index *slicing_turn(const Slicing *slicing, const Index *index)
{
    Ir *ir = slicing->schedule->ir;
    return slicing->down ? index_affine(ir, index_subtract(ir, slicing->count, index), 1, -1)
                         : index;
}

static const RecurLoop *add_loop(Slicing *slicing, const char *name, int64_t extent, int64_t scale,
                                 const Index **position, const Index *end)
{
    Ir *ir = slicing->schedule->ir;
    RecurLoop *loop = NEW(ir->arena, RecurLoop);
    *loop = (RecurLoop){ir_variable(ir, name, larger(extent, 1), 0), .outer = slicing->steps};
    *position = index_add_scaled(ir, *position, index_var(ir, loop->var), scale);
    loop->runs = value_test(ir, index_affine(ir, index_subtract(ir, end, *position), 1, -1));
    loop->parallel = position == &slicing->origin;
    return slicing->steps = loop;
}

static void add_loops(Slicing *slicing)
{
    Ir *ir = slicing->schedule->ir;
    const Sliced *first = &slicing->stages.items[0];
    int64_t bound = 0;
    for (int i = 0; i < slicing->stages.count; i++) {
        const StageAxis *axis =
            &slicing->stages.items[i].whole->axes[slicing->stages.items[i].axis];
        slicing->count = i > 0 ? index_max(ir, slicing->count, axis->extent) : axis->extent;
        bound = larger(bound, axis->var->extent);
    }
    slicing->origin = index_constant(ir, 0);
    if (first->across >= 0) {
        const StageAxis *axis = &first->whole->axes[first->across];
        slicing->width = larger(smaller(slicing->width, axis->var->extent), 1);
        add_loop(slicing, arena_format(ir->arena, "%s.task", axis->var->name),
                 ceil_divide(axis->var->extent, slicing->width), slicing->width, &slicing->origin,
                 axis->extent);
    }
    const char *name = first->whole->axes[first->axis].var->name;
    slicing->padding = index_modulo(ir, index_affine(ir, slicing->count, -1, 0), slicing->unroll);
    slicing->first = index_affine(ir, slicing->padding, -1, 0);
    if (slicing->block) {
        add_loop(slicing, arena_format(ir->arena, "%s.block", name),
                 ceil_divide(bound, slicing->block), slicing->block, &slicing->first,
                 slicing->count);
        bound = smaller(bound, slicing->block);
    }
    add_loop(slicing, arena_format(ir->arena, "%s.step", name), ceil_divide(bound, slicing->unroll),
             slicing->unroll, &slicing->first,
             index_affine(ir, slicing->count, 1, 1 - slicing->unroll));
}

/* 1 if the stage has a slice at the position, else 0. */
static const Index *slices_at(const Slicing *slicing, const Sliced *stage, const Index *position)
{
    Ir *ir = slicing->schedule->ir;
    const Index *extent = stage->whole->axes[stage->axis].extent;
    const Index *count = index_min(ir, index_affine(ir, position, 1, 1), index_constant(ir, 1));
    if (extent != slicing->count)
        count = index_min(ir, count, index_subtract(ir, extent, slicing_turn(slicing, position)));
    /* A slice that does not use the loop's counter runs outside it, so even if it has no steps. */
    if (slicing->count->range.low <= 0)
        count = index_min(ir, count, slicing->count);
    return index_max(ir, count, index_constant(ir, 0));
}

/* The part of a stage that this task has: the slice at `position`, or with none all the slices. */
static Stage *add_part(Slicing *slicing, const Sliced *stage, const char *name,
                       const Index *position, int place)
{
    Schedule *schedule = slicing->schedule;
    Ir *ir = schedule->ir;
    const Stage *whole = stage->whole;
    Stage *part = NULL;
    Error error = add_stage(schedule, name, whole->buffer->type, place, &part);
    if (error.failed) {
        slicing->error = error;
        return stage->whole;
    }
    slicing->position++;
    part->view.whole = stage->whole;
    for (int i = 0; i < whole->rank; i++) {
        StageAxis axis = whole->axes[i];
        part->view.origin[i] = i == stage->across ? slicing->origin : index_constant(ir, 0);
        if (i == stage->across) {
            axis.var = ir_variable(ir, axis.var->name, slicing->width, 1);
            axis.extent = index_min(ir, index_subtract(ir, axis.extent, slicing->origin),
                                    index_constant(ir, slicing->width));
        } else if (i == stage->axis && position) {
            axis.var = ir_variable(ir, axis.var->name, 1, 1);
            axis.extent = slices_at(slicing, stage, position);
            part->view.origin[i] = slicing_turn(slicing, position);
        }
        add_axis(schedule, part, axis.var, axis.extent, false);
    }
    return part;
}

static Stage *find_view(Slicing *slicing, const Sliced *stage, const char *suffix,
                        const Index *position, const RecurLoop *loop)
{
    Schedule *schedule = slicing->schedule;
    const char *name = arena_format(schedule->ir->arena, "%s.%s", stage->name, suffix);
    for (int i = 0; i < slicing->views.count; i++) {
        if (same_text(slicing->views.items[i]->name, name))
            return slicing->views.items[i];
    }
    Stage *view = add_part(slicing, stage, name, position,
                           stage_position(schedule, slicing->stages.items[0].whole));
    view->role = ROLE_INPUT;
    view->recur = loop;
    PUSH(schedule->ir->arena, slicing->views, view);
    return view;
}

Stage *view_of_all(Slicing *slicing, const Sliced *stage, const RecurLoop *loop)
{
    return find_view(slicing, stage, loop == slicing->steps ? "earlier" : "before", NULL, loop);
}

typedef struct {
    Slicing *slicing;
    const Sliced *reader;
    int64_t copy; /* which of the round's steps */
} Reading;

static const Value *load_part(Ir *ir, Stage *part, const Value *load, int axis)
{
    const Index *indices[MAX_RANK];
    for (int i = 0; i < load->index_count; i++)
        indices[i] = i == axis ? index_constant(ir, 0)
                               : index_subtract(ir, load->indices[i], part->view.origin[i]);
    return value_load(ir, part->buffer, indices, load->index_count);
}

static const Value *redirect_load(const Rewrite *rewrite, const Value *value)
{
    Ir *ir = rewrite->ir;
    const Reading *reading = rewrite->context;
    Slicing *slicing = reading->slicing;
    Sliced *source = slicing->stages.items;
    Sliced *end = source + slicing->stages.count;
    while (source < end && !(value->kind == VALUE_LOAD && value->buffer == source->whole->buffer))
        source++;
    if (source == end)
        return NULL;
    const Value *load = rewrite_load(rewrite, value, value->buffer);
    const Index *position = slicing_turn(slicing, load->indices[source->axis]);
    const Index *back =
        index_subtract(ir, index_affine(ir, slicing->first, 1, reading->copy), position);
    bool is_ready =
        source < reading->reader || (source == reading->reader && source->whole->order.count > 1);
    if (index_is_constant(back) && back->constant >= !is_ready) {
        int64_t before = back->constant - reading->copy;
        source->reach = larger(source->reach, back->constant);
        Stage *part = before <= 0 ? source->slices[-before]
                                  : find_view(slicing, source,
                                              arena_format(ir->arena, "back%" PRId64, before),
                                              position, slicing->steps);
        return load_part(ir, part, load, source->axis);
    }
    if (slicing->unroll > 1)
        slicing->error =
            failure("%s is not always read the same number of steps back", source->name);
    source->reach = INT64_MAX;
    const Value *earlier = load_part(ir, view_of_all(slicing, source, slicing->steps), load, -1);
    const Value *is_earlier =
        value_apply(ir, OP_GT, value_index(ir, back), value_integer(ir, TYPE_I64, 0));
    return is_ready ? value_select(ir, is_earlier, earlier,
                                   load_part(ir, source->slices[0], load, source->axis))
                    : earlier;
}

static void define_slice(Slicing *slicing, const Sliced *stage, int64_t copy)
{
    Schedule *schedule = slicing->schedule;
    Ir *ir = schedule->ir;
    const Stage *whole = stage->whole;
    Stage *slice = stage->slices[copy];
    Binding bindings[MAX_RANK];
    for (int i = 0; i < whole->rank; i++)
        bindings[i] = (Binding){whole->axes[i].var, index_add(ir, slice->view.origin[i],
                                                              index_var(ir, slice->axes[i].var))};
    const Index *position = index_affine(ir, slicing->first, 1, copy);
    const Rewrite rewrite = {ir,
                             bindings,
                             whole->rank,
                             facts_assume(ir, NULL, value_test(ir, position)),
                             .replace = redirect_load,
                             .context = &(Reading){slicing, stage, copy}};
    for (int i = whole->rank; i < whole->axis_count; i++)
        add_axis(schedule, slice, whole->axes[i].var,
                 rewrite_index(&rewrite, whole->axes[i].extent), true);
    slice->in_steps = true;
    slice->reducer = whole->reducer;
    slice->body = rewrite_value(&rewrite, whole->body);
    for (int i = 1; i < whole->order.count; i++)
        slice->order.axes[slice->order.count++] = whole->order.axes[i];
    slice->order.down = whole->order.down & ~(1U << stage->axis);
    put_loops_in_order(ir, slice);
}

/* How many of the last steps' slices the stages after the recurrence read. */
static int64_t count_read_after(const Slicing *slicing, const Sliced *stage)
{
    const Schedule *schedule = slicing->schedule;
    Ir *ir = schedule->ir;
    int64_t slices = stage->whole->role == ROLE_OUTPUT ? INT64_MAX : 0;
    for (int i = slicing->position; i < schedule->stages.count; i++) {
        const Stage *reader = schedule->stages.items[i];
        Values loads = stage_loads(ir->arena, reader, reader->body);
        for (int j = 0; j < loads.count; j++) {
            if (loads.items[j]->buffer != stage->whole->buffer)
                continue;
            const Index *position = slicing_turn(slicing, loads.items[j]->indices[stage->axis]);
            Range later = index_subtract(ir, slicing->count, position)->range;
            slices =
                larger(slices, range_is_overflow_safe(later) ? larger(later.high, 1) : INT64_MAX);
        }
    }
    return slices;
}

/* Of a round's slices, the last few go to the whole tensor, and the others are lets. */
static void store_slices(const Slicing *slicing, const Sliced *stage)
{
    Ir *ir = slicing->schedule->ir;
    Stage *whole = stage->whole;
    int64_t unroll = slicing->unroll;
    int64_t after = count_read_after(slicing, stage);
    int64_t stored = smaller(larger(stage->reach, after), unroll);
    for (int64_t copy = 0; copy < unroll; copy++) {
        Stage *slice = stage->slices[copy];
        bool is_stored = copy >= unroll - stored;
        slice->role = is_stored ? ROLE_OUTPUT : ROLE_LET;
        slice->recur = is_stored ? slicing->steps : NULL;
        slice->view = is_stored ? slice->view : (SliceView){0};
    }
    whole->folding = (Folding){.axis = stage->axis};
    if (stored == 0 || larger(stage->reach, after) > MOST_SLICES)
        return;
    int64_t rounds = larger(ceil_divide(stage->reach, unroll) + 1, ceil_divide(after, unroll));
    const Index *position = index_add(
        ir, slicing_turn(slicing, index_var(ir, whole->axes[stage->axis].var)), slicing->padding);
    const Index *round = index_modulo(ir, index_divide(ir, position, unroll), rounds);
    const Index *place = index_modulo(ir, index_modulo(ir, position, unroll), stored);
    whole->folding =
        (Folding){rounds * stored, stage->axis, index_add_scaled(ir, place, round, stored),
                  .sole_slice = stage->reach == 1 && after <= 1 ? stage->slices[unroll - 1] : NULL};
}

/* It stands after the slices, and to those that read it, it is given. */
static void leave_whole(Slicing *slicing, Stage *whole)
{
    Schedule *schedule = slicing->schedule;
    Stage **stages = schedule->stages.items;
    for (int i = stage_position(schedule, whole); i < slicing->position - 1; i++)
        stages[i] = stages[i + 1];
    stages[slicing->position - 1] = whole;
    whole->role = ROLE_INPUT;
    whole->body = NULL;
    whole->reducer = REDUCE_NONE;
    whole->axis_count = whole->rank;
    whole->loops.count = 0;
    whole->order = (Order){0};
    whole->group = 0;
    whole->earlier = NEW(schedule->ir->arena, Buffer);
}

Error cut_into_slices(Slicing *slicing)
{
    Arena *arena = slicing->schedule->ir->arena;
    Sliced *stages = slicing->stages.items;
    Sliced *end = stages + slicing->stages.count;
    for (Sliced *stage = stages; stage < end; stage++) {
        stage->name = stage->whole->name;
        stage->whole->name = stage->whole->buffer->name =
            arena_format(arena, "%s.all", stage->name);
        slicing->position =
            (int)larger(slicing->position, stage_position(slicing->schedule, stage->whole) + 1);
    }
    add_loops(slicing);
    for (int64_t copy = 0; copy < slicing->unroll; copy++) {
        for (Sliced *stage = stages; stage < end; stage++) {
            const char *name = copy + 1 == slicing->unroll
                                   ? stage->name
                                   : arena_format(arena, "%s.step%" PRId64, stage->name, copy);
            stage->slices[copy] = add_part(
                slicing, stage, name, index_affine(slicing->schedule->ir, slicing->first, 1, copy),
                slicing->position);
            TRY(slicing->error);
            define_slice(slicing, stage, copy);
            TRY(slicing->error);
            if (slicing->unroll > 1)
                TRY(add_excerpts(slicing, stage->slices[copy]));
        }
    }
    for (const Sliced *stage = stages; stage < end; stage++)
        store_slices(slicing, stage);
    if (slicing->block)
        TRY(split_far_terms(slicing));
    for (const Sliced *stage = stages; stage < end; stage++)
        leave_whole(slicing, stage->whole);
    return slicing->error;
}
