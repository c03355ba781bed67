/* Steps that place stages, and that add them. */
#include "base/text.h"
#include "schedule/recur.h"
#include "schedule/rewrites.h"
#include "schedule/step.h"

static Error place_stage(const Step *step, Place place, Stage *host, Loop *at)
{
    Stage *stage = step->stage;
    if (stage->role == ROLE_OUTPUT && (place != PLACE_ROOT || stage->place != PLACE_ROOT))
        return failure("%s is an output, so every call must store it whole", stage->name);
    stage->slides = NULL;
    stage->place = place;
    stage->host = host;
    stage->at = at;
    stage->placed_by = step->schedule->step;
    return success();
}

Error step_compute_at(Step *step)
{
    Stage *host = NULL;
    TRY(find_stage(step->schedule, step->words.items[0], &host));
    if (host == step->stage || depends_on(step->schedule, step->stage, host))
        return failure("that would be cyclic: %s must be computed before %s can be", host->name,
                       step->stage->name);
    if (!depends_on(step->schedule, host, step->stage))
        return failure("%s does not read %s", host->name, step->stage->name);
    if (host->place == PLACE_INLINE)
        return failure("%s is inlined, so it has no loops", host->name);
    int position = 0;
    TRY(find_loop(step->schedule, host, step->words.items[1], &position));
    return place_stage(step, PLACE_AT, host, host->loops.items[position]);
}

Error check_unattached(const Schedule *schedule, const Stage *stage, bool reduction_only)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *other = schedule->stages.items[i];
        if (other->host == stage && (!reduction_only || other->at->reduces))
            return failure("%s is computed at loop %s of %s", other->name, other->at->name,
                           stage->name);
    }
    return success();
}

Error check_for_cpu(const Step *step)
{
    return schedule_is_for_gpu(step->schedule) ? failure("this step is for CPUs only") : success();
}

Error check_unordered(const Stage *stage)
{
    return stage->order.count ? failure("each element of %s needs those before it along %s",
                                        stage->name, stage->axes[stage->order.axes[0]].var->name)
                              : success();
}

Error check_plain_reduction(const Schedule *schedule, const Stage *stage)
{
    if (!stage->reducer)
        return failure("%s is not a reduction", stage->name);
    if (finds_index(stage->reducer))
        return failure("%s gives an index, and parts of that cannot be combined", stage->name);
    TRY(check_unordered(stage));
    if (stage_reduces_in_place(stage))
        return failure("the reduction of %s is already rewritten", stage->name);
    return check_unattached(schedule, stage, true);
}

Error step_compute_inline(Step *step)
{
    if (step->stage->reducer && step->stage->role != ROLE_OUTPUT)
        return failure("%s is a reduction, so it needs loops of its own", step->stage->name);
    TRY(check_unordered(step->stage));
    TRY(place_stage(step, PLACE_INLINE, NULL, NULL));
    return check_unattached(step->schedule, step->stage, false);
}

Error step_place(Step *step)
{
    return place_stage(step, (Place)step->variant, NULL, NULL);
}

Error step_slide(Step *step)
{
    TRY(check_for_cpu(step));
    if (step->stage->place != PLACE_AT || step->stage->role == ROLE_OUTPUT)
        return failure("%s is attached to no loop that it could slide along", step->stage->name);
    step->stage->slides = step->schedule->step;
    return success();
}

Error step_scope(Step *step)
{
    const char *name = step->words.items[0];
    if (!same_text(name, "shared") && !same_text(name, "local"))
        return failure("unknown scope %s; there are: shared local", name);
    if (step->stage->role == ROLE_OUTPUT)
        return failure("%s is an output, so it lies in the caller's memory; cache_write it first",
                       step->stage->name);
    step->stage->memory = same_text(name, "shared") ? MEMORY_SHARED : MEMORY_LOCAL;
    step->stage->scoped_by = step->schedule->step;
    return success();
}

Error step_double_buffer(Step *step)
{
    if (step->stage->reducer)
        return failure("%s is a reduction, so it cannot be fetched ahead", step->stage->name);
    step->stage->double_buffered = step->schedule->step;
    return success();
}

void copy_axes(Schedule *schedule, Stage *to, const Stage *from, int first, int end)
{
    for (int i = first; i < end; i++)
        add_axis(schedule, to, from->axes[i].var, from->axes[i].extent, i >= from->rank);
}

typedef struct {
    const Buffer *source;
    Buffer *copy;
} Redirect;

/* A cast of a widened copy gives what the cast of the source gave, without narrowing first. */
static const Value *redirect_load(const Rewrite *rewrite, const Value *value)
{
    const Redirect *redirect = rewrite->context;
    const Value *load = value->kind == VALUE_CAST ? value->operands[0] : value;
    if (load->kind != VALUE_LOAD || load->buffer != redirect->source)
        return NULL;
    return value_cast(rewrite->ir, value->type, rewrite_load(rewrite, load, redirect->copy));
}

static Error redirect_reader(const Step *step, const char *name, Redirect *redirect)
{
    Schedule *schedule = step->schedule;
    Stage *reader = NULL;
    TRY(find_stage(schedule, name, &reader));
    TRY(expand_bodies(schedule));
    if (reader->over == step->stage && keeps_elements(schedule->ir, reader))
        return failure("%s leaves elements of %s untouched, so it must read them where they are",
                       name, step->stage->name);
    if (reader == step->stage && reader->order.count)
        return failure("%s reads itself as it goes, so a copy would be out of date", name);
    const Rewrite rewrite = {.ir = schedule->ir, .replace = redirect_load, .context = redirect};
    const Value *body = reader->body ? rewrite_value(&rewrite, reader->body) : NULL;
    if (body && body == reader->body) { /* it may read the tensor through an inlined stage */
        body = rewrite_value(&rewrite, reader->expanded);
        body = body == reader->expanded ? NULL : body;
    }
    if (!body || reader->buffer == redirect->copy)
        return failure("%s does not read %s", name, step->stage->name);
    reader->body = body;
    return success();
}

Error step_cache_read(Step *step)
{
    Schedule *schedule = step->schedule;
    const Stage *source = step->stage;
    Type type = TYPE_F32;
    const char *name = NULL;
    Stage *copy = NULL;
    TRY(step_widening(step, &type));
    TRY(step_new_name(step, "copy", &name));
    TRY(add_stage(schedule, name, type, stage_position(schedule, source) + 1, &copy));
    copy_axes(schedule, copy, source, 0, source->rank);
    copy->body =
        value_cast(schedule->ir, type, stage_element(schedule->ir, source, source->buffer));
    for (int i = 0; i < step->words.count; i++)
        TRY(redirect_reader(step, step->words.items[i], &(Redirect){source->buffer, copy->buffer}));
    return success();
}

/* Takes the reduction's axes and loops from a stage, and leaves what was done to the others. */
static void drop_reduction(Stage *stage)
{
    int loops = 0;
    int relations = 0;
    for (int i = 0; i < stage->loops.count; i++) {
        if (!stage->loops.items[i]->reduces)
            stage->loops.items[loops++] = stage->loops.items[i];
    }
    for (int i = 0; i < stage->relations.count; i++) {
        if (!stage->relations.items[i].whole->reduces)
            stage->relations.items[relations++] = stage->relations.items[i];
    }
    stage->loops.count = loops;
    stage->relations.count = relations;
    stage->axis_count = stage->rank;
    stage->decomposed = false;
}

void replace_reduction(Ir *ir, Stage *stage, const Value *body)
{
    drop_reduction(stage);
    stage->reducer = REDUCE_NONE;
    stage->body = value_cast(ir, stage->buffer->type, body);
}

static Error add_producer(const Step *step, const char *suffix, Stage **added)
{
    const Stage *stage = step->stage;
    const char *name = NULL;
    TRY(step_new_name(step, suffix, &name));
    TRY(add_stage(step->schedule, name,
                  finds_index(stage->reducer) ? stage->buffer->type : stage->body->type,
                  stage_position(step->schedule, stage), added));
    (*added)->reducer = stage->reducer;
    (*added)->in_steps = stage->in_steps;
    return success();
}

/* Moves the computing into a new stage, which the old one copies. */
static Error write_through(Step *step, const char *suffix, Stage **local)
{
    Ir *ir = step->schedule->ir;
    Stage *stage = step->stage;
    TRY(add_producer(step, suffix, local));
    Redirect own = {stage->buffer, (*local)->buffer};
    const Rewrite rewrite = {.ir = ir, .replace = redirect_load, .context = &own};
    copy_axes(step->schedule, *local, stage, 0, stage->axis_count);
    for (int i = stage->rank; i < stage->axis_count && stage->order.count; i++)
        (*local)->axes[i].extent = rewrite_index(&rewrite, stage->axes[i].extent);
    (*local)->body = stage->order.count ? rewrite_value(&rewrite, stage->body) : stage->body;
    (*local)->order = stage->order;
    (*local)->exists = stage->exists;
    put_loops_in_order(ir, *local);
    stage->order = (Order){0};
    replace_reduction(ir, stage, stage_element(ir, *local, (*local)->buffer));
    return success();
}

Error step_cache_write(Step *step)
{
    const Stage *stage = step->stage;
    Stage *local = NULL;
    TRY(expand_bodies(step->schedule));
    if (stage_scans(stage) || (stage->order.count && stage->body->type != stage->buffer->type))
        TRY(check_unordered(stage));
    if (keeps_elements(step->schedule->ir, stage))
        return failure("%s leaves elements of %s untouched, and a copy would store them",
                       stage->name, stage->over->name);
    if (stage_reduces_in_place(stage))
        TRY(check_plain_reduction(step->schedule, stage));
    TRY(check_unattached(step->schedule, stage, !stage->order.count));
    return write_through(step, "local", &local);
}

/* A bin has no blocks to keep a long sum accurate, so f32 is added up in f64. */
Error step_scatter(Step *step)
{
    Schedule *schedule = step->schedule;
    Ir *ir = schedule->ir;
    Stage *stage = step->stage;
    Stage *bins = NULL;
    TRY(check_for_cpu(step));
    TRY(check_plain_reduction(schedule, stage));
    TRY(write_through(step, "bins", &bins));
    if (bins->reducer == REDUCE_SUM && bins->buffer->type == TYPE_F32) {
        bins->buffer->type = TYPE_F64;
        bins->body = value_cast(ir, TYPE_F64, bins->body);
        replace_reduction(ir, stage,
                          value_cast(ir, TYPE_F32, stage_element(ir, bins, bins->buffer)));
    }
    for (int i = 0; i < step->words.count; i++) {
        int position = 0;
        TRY(find_loop(schedule, bins, step->words.items[i], &position));
        Loop *loop = bins->loops.items[position];
        if (loop->reduces)
            return failure("%s is not a dimension of %s", loop->name, stage->name);
        loop->mark = MARK_SCATTER;
        loop->marked_by = schedule->step;
    }
    TRY(expand_bodies(schedule));
    return find_scatter(schedule, bins, marked_bins(bins), &(Scatter){0});
}

/* The body in terms of the reduction loops' values, and the identity where they overshoot. */
static const Value *body_over_loops(Ir *ir, const Stage *stage)
{
    Values tests[2] = {{0}};
    stage_join_loops(ir, stage, tests);
    const Value *inside = value_bool(ir, true);
    for (int i = 0; i < tests[true].count; i++)
        inside = value_apply(ir, OP_BOTH, inside, tests[true].items[i]);
    Binding bindings[MAX_AXES];
    Rewrite rewrite = {.ir = ir, .bindings = bindings};
    for (int i = stage->rank; i < stage->axis_count; i++) {
        const StageAxis *axis = &stage->axes[i];
        const Index *rest =
            index_subtract(ir, rewrite_index(&rewrite, axis->extent), axis->loop->value);
        inside = value_apply(ir, OP_BOTH, inside, value_test(ir, index_affine(ir, rest, 1, -1)));
        bindings[rewrite.binding_count++] = (Binding){axis->var, axis->loop->value};
    }
    return value_select(ir, inside, rewrite_value(&rewrite, stage->body),
                        reducer_identity(ir, reducer_operation(stage->reducer), stage->body->type));
}

static Error check_factorable(const Stage *stage, const Loop *factor)
{
    if (!factor->reduces)
        return failure("%s is not a reduction loop", factor->name);
    int axes = stage->rank;
    for (int i = 0; i < stage->loops.count; i++) {
        const Loop *loop = stage->loops.items[i];
        axes += loop->reduces;
        for (int j = 0; j < stage->rank && loop->reduces; j++) {
            if (same_text(loop->name, stage->axes[j].var->name))
                return failure("loop %s has the name of a dimension", loop->name);
        }
    }
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if (axis_is_data_dependent(stage, i))
            return failure("the extent of %s comes from data", stage->axes[i].var->name);
    }
    return axes > MAX_AXES ? failure("a stage has at most %d axes", MAX_AXES) : success();
}

static const Var *add_loop_as_axis(Schedule *schedule, Stage *partial, Loop *loop, bool reduces)
{
    const Var *var = ir_variable(schedule->ir, loop->name, loop->extent, 1);
    loop->value = add_fixed_axis(schedule, partial, var, reduces);
    return var;
}

Error step_rfactor(Step *step)
{
    Schedule *schedule = step->schedule;
    Stage *stage = step->stage;
    Loop *factor = NULL;
    int64_t position = stage->rank;
    TRY(step_loop(step, 0, &factor));
    if (step->words.count > 1)
        TRY(step_number(step, 1, 0, &position));
    if (position > stage->rank)
        return failure("the new axis goes at a position from 0 to %d", stage->rank);
    TRY(check_factorable(stage, factor));
    TRY(check_plain_reduction(schedule, stage));
    TRY(stage_size_loops(stage, NULL));

    Stage *partial = NULL;
    TRY(add_producer(step, "partial", &partial));
    copy_axes(schedule, partial, stage, 0, (int)position);
    const Var *var = add_loop_as_axis(schedule, partial, factor, false);
    copy_axes(schedule, partial, stage, (int)position, stage->rank);
    for (int i = 0; i < stage->loops.count; i++) {
        Loop *loop = stage->loops.items[i];
        if (!loop->reduces)
            loop->value = index_constant(schedule->ir, 0);
        else if (loop != factor)
            add_loop_as_axis(schedule, partial, loop, true);
    }
    partial->body = body_over_loops(schedule->ir, stage);
    if (partial->axis_count == partial->rank)
        partial->reducer = REDUCE_NONE;
    drop_reduction(stage);
    add_fixed_axis(schedule, stage, var, true);
    stage->body = stage_element(schedule->ir, partial, partial->buffer);
    return success();
}
