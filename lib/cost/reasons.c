/* Why a stage was left unfused or scalar, from what the schedule and the reads show. */
#include "cost/reasons.h"

#include "schedule/bounds.h"
#include "schedule/rewrites.h"
#include "schedule/step.h"
#include "sketch/access.h"

/* Less recomputation than this is not worth a mention. */
static const double NOTABLE_REPEATS = 1.05;

static const Loop *outermost_loop(const Stage *stage)
{
    for (int i = 0; i < stage->loops.count; i++) {
        if (stage->loops.items[i]->extent > 1)
            return stage->loops.items[i];
    }
    return NULL;
}

/* What the indices of a reader's loads from a stage use. */
static Uses uses_in_reads(Arena *arena, const Stage *reader, const Stage *stage)
{
    Uses uses = {0};
    Values loads = stage_loads(arena, reader, reader->expanded);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        for (int d = 0; load->buffer == stage->buffer && d < load->index_count; d++) {
            const Uses *own = &load->indices[d]->uses;
            uses.traits |= own->traits;
            uses.variables |= own->traits & USES_MEMORY ? 0 : own->variables;
        }
    }
    return uses;
}

static const char *why_all_is_needed(Arena *arena, const Stage *stage, const Stage *reader,
                                     const Stage *host, const Loop *loop)
{
    if (marked_bins(stage))
        return "no bin is complete until every term has been placed";
    Uses uses = uses_in_reads(arena, reader, stage);
    for (int axis = 0; axis < reader->rank; axis++) {
        const Var *var = reader->axes[axis].var;
        if (var->extent > 1 && (uses.variables & variable_bit(var)))
            return arena_format(arena,
                                "every step of loop %s of %s needs all of it, though a part of "
                                "%s along %s needs only a part",
                                loop->name, host->name, reader->name, var->name);
    }
    if (uses.traits & USES_MEMORY)
        return arena_format(arena, "%s reads it at places that come from data", reader->name);
    return arena_format(arena, "every element of %s needs all of it", reader->name);
}

/* Attaches the stage in a copy of the schedule, so that the answer is the compiler's own. */
static const char *why_not_attached(const Schedule *schedule, const Stage *stage,
                                    const Stage *reader)
{
    Arena *arena = schedule->ir->arena;
    const Stage *host = stage_root(reader);
    const Loop *loop = outermost_loop(host);
    if (!loop || loop->mark == MARK_VECTORIZE || loop->mark == MARK_TENSORIZE)
        return arena_format(arena, "%s has no outer loop to compute it in", host->name);
    const char *step =
        arena_format(arena, "compute_at %s %s %s", stage->name, host->name, loop->name);
    Strings steps = {0};
    for (int i = 0; i < schedule->steps.count; i++)
        PUSH(arena, steps, schedule->steps.items[i]);
    PUSH(arena, steps, step);
    Schedule *trial = NULL;
    Stage *attached = NULL;
    Error refusal = schedule_replay(arena, schedule->task, &steps, &trial);
    if (!refusal.failed)
        refusal = find_stage(trial, stage->name, &attached);
    if (refusal.failed)
        return arena_format(arena, "it cannot be attached: %s", refusal.message);
    double part = 1;
    double whole = 1;
    for (int d = 0; d < stage->rank; d++) {
        part *= (double)attached->nest->spans[d].size;
        whole *= (double)stage->axes[d].var->extent;
    }
    if (part >= whole)
        return why_all_is_needed(arena, stage, reader, host, loop);
    double repeats = (double)loop->extent * part / whole;
    return arena_format(
        arena,
        "this schedule does not attach it, though it could: `%s` would hold %.0f of its %.0f "
        "elements at a time%s",
        step, part, whole,
        repeats < NOTABLE_REPEATS ? ""
                                  : arena_format(arena, ", and do %.1f times the work", repeats));
}

const char *why_unfused(const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    Stages readers = stage->place == PLACE_ROOT ? stage_readers(schedule, stage) : (Stages){0};
    const Stage *first = NULL;
    for (int i = 0; i < readers.count; i++) {
        const Stage *reader = readers.items[i];
        if (!reader->nest)
            continue;
        first = first ? first : reader;
        if (stage->role == ROLE_OUTPUT)
            return "it is an output, so every call stores it whole";
        if (stage_root(reader) != stage_root(first))
            return arena_format(arena, "its readers %s and %s run under different loops",
                                first->name, reader->name);
    }
    return first ? why_not_attached(schedule, stage, first) : NULL;
}

/* The first load that would take a gather or a transpose along the axis, or NULL. */
static const Value *strided_load(Arena *arena, const Stage *stage, int axis)
{
    Values loads = expanded_loads(arena, stage);
    for (int i = 0; i < loads.count; i++) {
        if (load_walk(loads.items[i], stage->axes[axis].var) == WALK_STRIDED)
            return loads.items[i];
    }
    return NULL;
}

const char *why_scalar(const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    if (!outermost_loop(stage))
        return stage->place == PLACE_AT
                   ? arena_format(arena, "a step of loop %s of %s needs only one element of it",
                                  stage->at->name, stage->host->name)
                   : "it has only one element";
    if (stage_has_mark(stage, MARK_VECTORIZE) || stage_has_mark(stage, MARK_TENSORIZE))
        return "most of its time goes outside its vectorised loop, or that has one step";
    if (marked_bins(stage))
        return "its terms go one at a time to the bins that data gives";
    const char *obstacle = NULL;
    for (int axis = stage->axis_count - 1; axis >= 0; axis--) {
        const char *name = stage->axes[axis].var->name;
        if (stage->axes[axis].var->extent <= 1)
            continue;
        if (axis_is_data_dependent(stage, axis))
            return arena_format(
                arena, "no loop is vectorised, and the extent of %s comes from data", name);
        const Value *load = strided_load(arena, stage, axis);
        if (!load)
            return arena_format(
                arena, "no loop is vectorised, though every read suits lanes along %s", name);
        if (!obstacle)
            obstacle = arena_format(arena, ", and lanes along %s would not be neighbours in %s",
                                    name, load->buffer->name);
    }
    return arena_format(arena, "no loop is vectorised%s", obstacle ? obstacle : "");
}
