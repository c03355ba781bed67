/* Finds the stores, and how often each runs. */
#include "cost/profile.h"

#include "cost/gpu.h"
#include "schedule/step.h"

#include <math.h>

const struct BoundName bound_names[BOUND_KINDS] = {
    [BOUND_ARITHMETIC] = {"arithmetic", "arithmetic"},
    [BOUND_LOADS] = {"loads", "loads"},
    [BOUND_STORES] = {"stores", "stores"},
    [BOUND_LATENCY] = {"latency", "latency (too few accumulators)"},
    [BOUND_INSTRUCTIONS] = {"instructions", "instruction issue"},
    [BOUND_L2] = {"l1_misses", "misses in L1"},
    [BOUND_L3] = {"l2_misses", "misses in L2"},
    [BOUND_MEMORY] = {"l3_misses", "misses in L3"},
    [BOUND_LOOPS] = {"loops", "short loops"},
    [BOUND_BARRIERS] = {"barriers", "starting and awaiting threads"},
    [GPU_BOUND_ISSUE] = {"issue", "instruction issue"},
    [GPU_BOUND_MEMORY_PIPE] = {"memory_pipe", "shared memory and L1"},
    [GPU_BOUND_L2] = {"l2", "traffic from L2"},
    [GPU_BOUND_DRAM] = {"dram", "traffic from memory"},
    [GPU_BOUND_LATENCY] = {"latency", "latency"},
};

typedef struct {
    Profile *profile;
    LIST(Enclosing) loops;
} Walker;

double block_copies(const Store *store, uint64_t variables)
{
    double copies = 1;
    for (int i = store->rolled; i < store->loop_count; i++) {
        const Stmt *loop = store->loops[i].loop;
        if (loop->loop == LOOP_UNROLLED && (variables & variable_bit(loop->var)))
            copies *= store->loops[i].extent;
    }
    return copies;
}

static void find_block(Store *store)
{
    for (int i = 0; i < store->loop_count; i++) {
        const Enclosing *own = &store->loops[i];
        LoopKind kind = own->loop->loop;
        if (kind == LOOP_SERIAL || kind == LOOP_PARALLEL)
            store->rolled = i + 1;
        if (kind == LOOP_PARALLEL && store->parallel < 0) {
            store->parallel = i;
            store->threads = own->extent / fmax(own->share, 1);
        }
        if (kind == LOOP_VECTOR) {
            store->lane = own->loop->var;
            store->lanes = vector_width(store->lane);
        }
        if (kind == LOOP_DOT)
            store->group = (int)own->extent;
    }
    store->copies = block_copies(store, UINT64_MAX);
}

static void add_store(Walker *walk, const Stmt *stmt, const Branch *branches)
{
    Profile *profile = walk->profile;
    Stage *stage = NULL;
    find_stage(profile->program->schedule, stmt->stage, &stage);
    Store *store = NEW(profile->arena, Store);
    *store = (Store){stmt,
                     stage,
                     NEW_ARRAY(profile->arena, Enclosing, walk->loops.count + 1),
                     walk->loops.count,
                     .parallel = -1,
                     .lanes = 1,
                     .group = 1,
                     .threads = 1};
    for (int i = 0; i < store->loop_count; i++) {
        store->loops[i] = walk->loops.items[i];
        if (!store->loops[i].body->first)
            store->loops[i].body->first = store;
    }
    find_block(store);
    count_runs(profile, store, branches);
    price_guards(store, branches);
    count_operations(profile, store);
    measure_footprints(profile, store);
    PUSH(profile->arena, profile->stores, store);
}

static void walk_stmt(Walker *walk, const Stmt *stmt, const Branch *branches)
{
    const Domain *domain = &walk->profile->domain;
    Arena *arena = walk->profile->arena;
    if (!stmt)
        return;
    if (stmt->kind == STMT_STORE) {
        add_store(walk, stmt, branches);
    } else if (stmt->kind == STMT_IF) {
        double chance = condition_chance(domain, stmt->condition, 0);
        int level = walk->loops.count;
        walk_stmt(walk, stmt->body, &(Branch){stmt->condition, true, level, chance, branches});
        walk_stmt(walk, stmt->otherwise,
                  &(Branch){stmt->condition, false, level, 1 - chance, branches});
    } else if (stmt->kind == STMT_LOOP) {
        int id = stmt->var->id;
        PUSH(arena, walk->loops,
             (Enclosing){stmt, (double)domain->extents[id], (double)domain->shares[id],
                         .body = NEW(arena, Body)});
        walk_stmt(walk, stmt->body, branches);
        walk->loops.count--;
    } else {
        for (int i = 0; i < stmt->child_count; i++)
            walk_stmt(walk, stmt->children[i], branches);
        walk_stmt(walk, stmt->body, branches);
    }
}

Profile *profile_program(const Program *program)
{
    Arena *arena = program->ir->arena;
    Profile *profile = NEW(arena, Profile);
    const Task *task = program->schedule->task;
    *profile = (Profile){arena, program, &task->target, .domain = domain_of(program)};
    if (target_is_gpu(profile->target)) {
        profile_launches(profile);
    } else {
        walk_stmt(&(Walker){.profile = profile}, program->drive, NULL);
        estimate_times(profile);
    }
    profile->efficiency = fmax(task->flops, 1) / profile->peak / profile->seconds;
    return profile;
}

Error profile_steps(Arena *arena, const Task *task, const Strings *steps, Profile **profile)
{
    Schedule *schedule = NULL;
    Program *program = NULL;
    TRY(schedule_replay(arena, task, steps, &schedule));
    TRY(lower_schedule(schedule, LOWER_TO_LOOPS, &program));
    *profile = profile_program(program);
    return success();
}
