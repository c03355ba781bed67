/* Outputs that share the loops of another stage: all of them, or just the outer ones. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/rewrites.h"
#include "schedule/step.h"

/* A free dimension of `host` as long as `axis`, of the same name if there is one; or -1. */
static int matching_dimension(const Stage *host, const StageAxis *axis, uint32_t taken)
{
    int found = -1;
    for (int i = 0; i < host->rank; i++) {
        if (!(taken >> i & 1) && host->axes[i].extent == axis->extent &&
            (found < 0 || same_text(host->axes[i].var->name, axis->var->name)))
            found = i;
    }
    return found;
}

Error match_companion(const Stage *stage, const Stage *host, int dimensions[MAX_AXES])
{
    uint32_t taken = 0;
    for (int i = 0; i < stage->rank; i++) {
        dimensions[i] = matching_dimension(host, &stage->axes[i], taken);
        if (dimensions[i] < 0)
            return failure("%s has no dimension as long as %s of %s", host->name,
                           stage->axes[i].var->name, stage->name);
        taken |= 1U << dimensions[i];
    }
    for (int i = 0; i < host->rank; i++) {
        if (!(taken >> i & 1) && host->axes[i].extent->range.low < 1)
            return failure("%s may be empty where %s is not", host->name, stage->name);
    }
    return success();
}

Error check_joinable(const Schedule *schedule, const Stage *stage, const Stage *host)
{
    TRY(check_unordered(stage));
    TRY(check_unordered(host));
    if (stage->over || host->over)
        return failure("%s lies over an input, so it keeps its loops to itself",
                       stage->over ? stage->name : host->name);
    int ends[] = {stage_position(schedule, stage), stage_position(schedule, host)};
    for (int64_t i = smaller(ends[0], ends[1]); i <= larger(ends[0], ends[1]); i++) {
        if (schedule->stages.items[i]->in_steps || schedule->stages.items[i]->recur)
            return failure("%s runs in the steps of a recurrence", schedule->stages.items[i]->name);
    }
    return success();
}

/* Puts `stage`, what it needs, and what shares the loops of those, before `host`. */
static Error move_before(Schedule *schedule, Stage *stage, const Stage *host)
{
    Stages *stages = &schedule->stages;
    Stages stayed = {0};
    int end = stage_position(schedule, host);
    bool moves[MAX_STAGES] = {0};
    moves[stage_position(schedule, stage)] = true;
    for (int i = stages->count - 1; i >= end; i--) {
        for (int j = i + 1; j < stages->count && !moves[i]; j++)
            moves[i] = moves[j] && (stages->items[i]->host == stages->items[j] ||
                                    depends_on(schedule, stages->items[j], stages->items[i]));
    }
    if (moves[end])
        return failure("that would be cyclic: %s must be computed before %s can be", host->name,
                       stage->name);
    for (int i = end; i < stages->count; i++) {
        if (moves[i])
            stages->items[end++] = stages->items[i];
        else
            PUSH(schedule->ir->arena, stayed, stages->items[i]);
    }
    for (int i = 0; i < stayed.count; i++)
        stages->items[end + i] = stayed.items[i];
    return success();
}

/* Bounds inference sees to it that the loops match. */
static Error share_outer_loops(Step *step, Stage *host)
{
    Schedule *schedule = step->schedule;
    Stage *stage = step->stage;
    int position = 0;
    TRY(find_loop(schedule, host, step->words.items[1], &position));
    if (stage->role != ROLE_OUTPUT || stage->place != PLACE_ROOT || stage->companions.count > 0)
        return failure("%s is not an output with loops to itself; use compute_at", stage->name);
    if (host->place != PLACE_ROOT || !host->body)
        return failure("%s has no loops at the root", host->name);
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *other = schedule->stages.items[i];
        if (other->host == stage && other->role == ROLE_OUTPUT)
            return failure("%s shares the loops of %s", other->name, stage->name);
    }
    TRY(move_before(schedule, stage, host));
    stage->place = PLACE_AT;
    stage->host = host;
    stage->at = host->loops.items[position];
    stage->placed_by = schedule->step;
    return success();
}

Error step_compute_with(Step *step)
{
    Schedule *schedule = step->schedule;
    Stage *stage = step->stage;
    Stage *host = NULL;
    TRY(check_for_cpu(step));
    TRY(find_stage(schedule, step->words.items[0], &host));
    TRY(check_joinable(schedule, stage, host));
    if (step->words.count > 1)
        return share_outer_loops(step, host);
    if (stage->role != ROLE_OUTPUT || host->role != ROLE_OUTPUT || host->place != PLACE_ROOT ||
        stage->place != PLACE_ROOT)
        return failure("expected two outputs with loops of their own");
    if (stage->reducer || host->reducer)
        return failure("%s is a reduction; cache_write it first",
                       stage->reducer ? stage->name : host->name);
    if (stage->companions.count > 0)
        return failure("the loops of %s store %s", stage->name, stage->companions.items[0]->name);
    TRY(check_unattached(schedule, stage, false));
    int dimensions[MAX_AXES] = {0};
    const Index *indices[MAX_AXES] = {0};
    TRY(match_companion(stage, host, dimensions));
    TRY(move_before(schedule, stage, host));
    for (int i = 0; i < stage->rank; i++)
        indices[i] = index_var(schedule->ir, host->axes[dimensions[i]].var);
    stage->body = stage_body_at(schedule->ir, stage, stage->body, indices, stage->rank);
    for (int i = 0; i < stage->rank; i++)
        stage->axes[i].var = host->axes[dimensions[i]].var;
    stage->place = PLACE_INLINE;
    stage->placed_by = schedule->step;
    PUSH(schedule->ir->arena, host->companions, stage);
    return expand_bodies(schedule);
}
