/* The step `recur`: which stages it cuts into slices, and along which axes. */
#include "base/text.h"
#include "schedule/recur.h"
#include "schedule/step.h"

static Sliced *find_sliced(const Slicing *slicing, const Buffer *buffer)
{
    for (int i = 0; i < slicing->stages.count; i++) {
        if (slicing->stages.items[i].whole->buffer == buffer)
            return &slicing->stages.items[i];
    }
    return NULL;
}

static Error add_sliced(Slicing *slicing, Stage *stage, int axis)
{
    bool plain = stage->place == PLACE_ROOT && !stage->relations.count && !stage->rate &&
                 !stage->companions.count && !stage->layout.count && !stage_scans(stage);
    for (int i = 0; i < stage->loops.count; i++)
        plain = plain && !stage->loops.items[i]->mark;
    if (!plain || find_sliced(slicing, stage->buffer))
        return failure("%s has been scheduled already; this step comes first", stage->name);
    TRY(check_unattached(slicing->schedule, stage, false));
    PUSH(slicing->schedule->ir->arena, slicing->stages,
         (Sliced){stage, .axis = axis, .across = -1});
    return success();
}

static Error add_members(Slicing *slicing, Stage *stage)
{
    const Workload *workload = slicing->schedule->task->workload;
    int axis = stage->order.axes[0];
    slicing->down = stage->order.down >> axis & 1;
    if (!stage->group)
        return add_sliced(slicing, stage, axis);
    const Recurrence *group = recurrence_of(workload, workload_tensor(workload, stage->name));
    for (int i = 0; i < group->members; i++) {
        TRY(find_stage(slicing->schedule, workload->tensors.items[group->stages.items[i]].name,
                       &stage));
        TRY(add_sliced(slicing, stage, 0));
    }
    return success();
}

/* It needs a dimension along which it reads each slice a fixed number of steps after it is made. */
static Error add_follower(Slicing *slicing, const char *name)
{
    Ir *ir = slicing->schedule->ir;
    Stage *stage = NULL;
    TRY(find_stage(slicing->schedule, name, &stage));
    Values loads = stage_loads(ir->arena, stage, stage->body);
    for (int axis = 0; axis < stage->rank && !stage->order.count && !stage->in_steps; axis++) {
        bool follows = true;
        bool reads = false;
        for (int i = 0; i < loads.count; i++) {
            const Sliced *source = find_sliced(slicing, loads.items[i]->buffer);
            if (!source)
                continue;
            const Index *back = index_subtract(ir, index_var(ir, stage->axes[axis].var),
                                               loads.items[i]->indices[source->axis]);
            follows &= index_is_constant(back) && back->constant * (slicing->down ? -1 : 1) >= 0;
            reads = true;
        }
        if (follows && reads && stage->rank <= MAX_RANK)
            return add_sliced(slicing, stage, axis);
    }
    return failure("%s does not read the slices one after another, along an axis of its own", name);
}

/* Only those after the last may read a whole tensor. */
static Error check_between(const Slicing *slicing)
{
    const Schedule *schedule = slicing->schedule;
    int left = slicing->stages.count;
    for (int i = 0; left > 0; i++) {
        const Stage *stage = schedule->stages.items[i];
        Values loads = stage_loads(schedule->ir->arena, stage, stage->body);
        bool is_sliced = find_sliced(slicing, stage->buffer);
        left -= is_sliced;
        for (int j = 0; j < loads.count && !is_sliced; j++) {
            if (find_sliced(slicing, loads.items[j]->buffer))
                return failure("%s reads %s too, so it must follow the steps as well", stage->name,
                               loads.items[j]->buffer->name);
        }
        if (left < slicing->stages.count && (stage->recur || (stage->group && !is_sliced)))
            return failure("another recurrence lies between the stages");
    }
    return success();
}

static int dimension_named_by(Ir *ir, const Stage *stage, const Index *index)
{
    for (int i = 0; i < stage->rank; i++) {
        if (stage->axes[i].var->extent > 1 && index == index_var(ir, stage->axes[i].var))
            return i;
    }
    return -1;
}

/* Passes `across` between a reader and each stage that it reads. False if one strays across. */
static bool spread_across(const Slicing *slicing, Sliced *reader)
{
    Ir *ir = slicing->schedule->ir;
    Values loads = stage_loads(ir->arena, reader->whole, reader->whole->body);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        Sliced *source = find_sliced(slicing, load->buffer);
        if (!source || (source->across < 0 && reader->across < 0))
            continue;
        for (int d = 0; d < load->index_count && source->across < 0; d++)
            source->across =
                dimension_named_by(ir, reader->whole, load->indices[d]) == reader->across ? d : -1;
        int own = source->across < 0
                      ? -1
                      : dimension_named_by(ir, reader->whole, load->indices[source->across]);
        if (own < 0 || (reader->across >= 0 && own != reader->across))
            return false;
        reader->across = own;
    }
    return true;
}

static Error find_across(Slicing *slicing, const Stage *stage, const char *name)
{
    Sliced *named = find_sliced(slicing, stage->buffer);
    for (int i = 0; i < stage->rank; i++)
        named->across = same_text(stage->axes[i].var->name, name) ? i : named->across;
    if (named->across < 0)
        return failure("%s is not a dimension of %s", name, stage->name);
    bool is_free = true;
    int count = slicing->stages.count;
    for (int i = 0; i < count * (count + 1) && is_free; i++)
        is_free = spread_across(slicing, &slicing->stages.items[i % count]);
    for (const Sliced *own = slicing->stages.items; own < slicing->stages.items + count && is_free;
         own++)
        is_free = own->across >= 0 && own->across != own->axis &&
                  !order_has(&own->whole->order, own->across) &&
                  own->whole->axes[own->across].extent == stage->axes[named->across].extent;
    return is_free
               ? success()
               : failure("%s is not free: each stage needs an axis as long, along which it reads "
                         "the others only in its own place",
                         name);
}

static bool has_clause(const Step *step, int word, const char *keyword, int length)
{
    return word + length <= step->words.count && same_text(step->words.items[word], keyword);
}

Error step_recur(Step *step)
{
    Stage *stage = step->stage;
    Slicing slicing = {step->schedule, .unroll = 1};
    if (!stage->order.count || stage->in_steps)
        return failure(
            "%s does not read itself, or is a slice already; in a group, this step comes "
            "before any other",
            stage->name);
    TRY(add_members(&slicing, stage));
    int word = 0;
    for (; has_clause(step, word, "with", 2); word += 2)
        TRY(add_follower(&slicing, step->words.items[word + 1]));
    TRY(check_between(&slicing));
    if (has_clause(step, word, "across", 3)) {
        TRY(find_across(&slicing, stage, step->words.items[word + 1]));
        TRY(step_number(step, word + 2, 1, &slicing.width));
        word += 3;
    }
    bool unrolls = has_clause(step, word, "unroll", 2);
    if (unrolls || has_clause(step, word, "blocks", 2)) {
        TRY(step_number(step, word + 1, 1, unrolls ? &slicing.unroll : &slicing.block));
        word += 2;
    }
    if (word < step->words.count)
        return failure(
            "expected `with`, `across`, and `unroll` or `blocks`, in that order; found %s",
            step->words.items[word]);
    if (slicing.unroll > MOST_UNROLLED_STEPS)
        return failure("at most %d steps can be written out", MOST_UNROLLED_STEPS);
    return cut_into_slices(&slicing);
}

Error slice_groups(Schedule *schedule)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        if (!schedule->stages.items[i]->group)
            continue;
        Slicing slicing = {schedule, .unroll = 1};
        TRY(add_members(&slicing, schedule->stages.items[i]));
        TRY(cut_into_slices(&slicing));
    }
    return success();
}
