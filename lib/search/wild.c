/* Tries random moves, and keeps each that leaves a schedule which is legal, small and quick. */
#include "search/wild.h"

#include "search/postproc/rules.h"
#include "search/wild_draw.h"

#include <math.h>

enum {
    MOST_MOVES = 24,
    USUAL_NODES = 400, /* that a schedule may add to the plain one's code */
    RARE_NODES = 2000,
    MOST_RECOMPUTATION = 8,
    FREE_STEPS = 300000,
    GUESSED_STEPS = 4, /* a guess for a loop whose extent comes from data */
};

static const int64_t FREE_BYTES = 1 << 22;

typedef struct {
    double steps; /* of innermost loops, guarded or not */
    int64_t nodes, bytes;
} Cost;

static double count_steps(const Nest *nest, int levels)
{
    double steps = nest->host ? count_steps(nest->host, nest->host_level + 1) : 1;
    for (int i = 0; i < levels; i++) {
        const Level *level = &nest->levels.items[i];
        double extent = (double)level->var->extent;
        steps *=
            loop_is_data_dependent(nest->stage, level->loop) ? fmin(extent, GUESSED_STEPS) : extent;
    }
    return steps;
}

static Cost cost_of(const Program *program)
{
    Cost cost = {.nodes = program_nodes(program)};
    for (int i = 0; i < program->schedule->stages.count; i++) {
        const Stage *stage = program->schedule->stages.items[i];
        if (!stage->nest)
            continue;
        cost.steps += count_steps(stage->nest, stage->nest->levels.count);
        if (stage->role == ROLE_LET)
            cost.bytes += buffer_size(stage->buffer);
    }
    return cost;
}

/* Replays the steps into `arena`, and lowers them far enough to be sure that they are legal. */
static bool weigh(Arena *arena, const Task *task, const Strings *steps, Schedule **schedule,
                  Cost *cost)
{
    Program *program = NULL;
    if (schedule_replay(arena, task, steps, schedule).failed ||
        lower_schedule(*schedule, LOWER_TO_OFFSETS, &program).failed ||
        verify_launches(program).failed)
        return false;
    *cost = cost_of(program);
    return true;
}

static Cost allowance(const Workload *workload, Cost plain, Random *random)
{
    int64_t bytes = FREE_BYTES + plain.bytes + workload_bytes(workload, NULL, true);
    return (Cost){FREE_STEPS + (MOST_RECOMPUTATION * plain.steps),
                  (2 * plain.nodes) + (random_below(random, 16) ? USUAL_NODES : RARE_NODES),
                  4 * bytes};
}

/* Reductions have the most to go wrong, so they are drawn more often. */
static Stage *draw_stage(const Schedule *schedule, Random *random)
{
    Stage *drawn = NULL;
    int64_t total = 0;
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *stage = schedule->stages.items[i];
        int64_t weight = stage->reducer ? 3 : 1;
        total += stage->nest ? weight : 0;
        if (stage->nest && random_below(random, total) < weight)
            drawn = stage;
    }
    return drawn;
}

/* Any other step would cut a group into slices as it stands, so these come first. */
static Strings draw_groups(Arena *arena, const Task *task, Random *random)
{
    enum { TRIES = 3 };
    Strings steps = {0};
    for (int i = 0; i < TRIES * task->workload->recurrences.count; i++) {
        SCOPED_ARENA(trial);
        const Recurrence *recurrence = &task->workload->recurrences.items[i / TRIES];
        Wild wild = {schedule_new(&trial, task), random, .refused = false};
        wild.stage = wild.schedule->stages.items[recurrence->stages.items[0]];
        for (int j = 0; j < steps.count; j++)
            step(&wild, "%s", steps.items[j]);
        if (!wild.stage->group)
            continue;
        wild_recur(&wild);
        if (!wild.refused)
            PUSH(arena, steps, arena_text(arena, wild.schedule->steps.items[steps.count]));
    }
    return steps;
}

Strings wild_steps(Arena *arena, const Task *task, Random *random)
{
    Strings steps = draw_groups(arena, task, random);
    Arena trial = {0};
    Wild wild = {.random = random};
    Cost cost = {0};
    bool legal = weigh(&trial, task, &steps, &wild.schedule, &cost);
    const Cost most = allowance(task->workload, cost, random);
    for (int64_t moves = 1 + random_below(random, MOST_MOVES); legal && moves > 0; moves--) {
        int kept = steps.count;
        wild.refused = false;
        wild.stage = draw_stage(wild.schedule, random);
        wild_move(&wild);
        for (int i = kept; i < wild.schedule->steps.count && !wild.refused; i++)
            PUSH(arena, steps, arena_format(arena, "%s", wild.schedule->steps.items[i]));
        arena_free(&trial);
        if (weigh(&trial, task, &steps, &wild.schedule, &cost) && cost.steps <= most.steps &&
            cost.nodes <= most.nodes && cost.bytes <= most.bytes)
            continue;
        steps.count = kept;
        legal = weigh(&trial, task, &steps, &wild.schedule, &cost);
    }
    arena_free(&trial);
    return steps;
}
