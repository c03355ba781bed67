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

typedef struct Branch {
    const Value *condition;
    bool taken;
    int level; /* how many loops enclose it */
    double chance;
    const struct Branch *outer;
} Branch;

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

/* A test of x / c alone is simplified to one of x. */
static const Term *dividend(const Term *term)
{
    while (term->kind == TERM_DIV && term->left->count == 1)
        term = term->left->parts[0].term;
    return term;
}

/* Two limits on the same side of one axis, of which the stricter nearly implies the other. */
static bool overlap(const Branch *left, const Branch *right)
{
    if (!left->taken || !right->taken || left->condition->kind != VALUE_TEST ||
        right->condition->kind != VALUE_TEST)
        return false;
    const Index *first = left->condition->indices[0];
    const Index *second = right->condition->indices[0];
    for (const Part *part = first->parts; part < first->parts + first->count; part++) {
        for (const Part *other = second->parts; other < second->parts + second->count; other++) {
            if (dividend(part->term) == dividend(other->term) &&
                (part->coefficient > 0) == (other->coefficient > 0))
                return true;
        }
    }
    return false;
}

/* That all of the branches within at most `level` loops are taken. */
static double joint_chance(const Domain *domain, const Branch *innermost, int level, uint64_t any)
{
    const Branch *groups[MAX_LOOPS];
    double chances[MAX_LOOPS];
    int count = 0;
    for (const Branch *branch = innermost; branch && count < MAX_LOOPS; branch = branch->outer) {
        if (branch->level > level)
            continue;
        int group = 0;
        while (group < count && !overlap(groups[group], branch))
            group++;
        if (group == count) {
            groups[count] = branch;
            chances[count++] = 1;
        }
        bool differs = branch->taken && (branch->condition->uses.variables & any);
        chances[group] =
            fmin(chances[group],
                 differs ? condition_chance(domain, branch->condition, any) : branch->chance);
    }
    double chance = 1;
    for (int group = 0; group < count; group++)
        chance *= chances[group];
    return chance;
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

static void count_runs(const Domain *domain, Store *store, const Branch *branches)
{
    double steps = 1;
    uint64_t inner = 0;
    for (int i = 0; i < store->loop_count; i++) {
        store->loops[i].trips = steps * joint_chance(domain, branches, i, 0);
        if (i < store->rolled)
            steps *= store->loops[i].share;
        else
            inner |= variable_bit(store->loops[i].loop->var);
    }
    uint64_t lane = store->lane ? variable_bit(store->lane) : 0;
    double entered = joint_chance(domain, branches, store->loop_count, inner);
    double issued = joint_chance(domain, branches, store->loop_count, lane);
    double useful = joint_chance(domain, branches, store->loop_count, 0);
    store->blocks = steps * entered;
    store->rows_used = entered > 0 ? fmin(issued / entered, 1) : 1;
    store->lanes_used = issued > 0 ? fmin(useful / issued, 1) : 1;
    if (store->lane)
        store->lanes_used *= (double)store->lane->extent / store->lanes;
}

/* A test that the innermost rolled loop cannot change is taken out of it by specialisation. */
static void count_guards(Store *store, const Branch *branches)
{
    uint64_t stepping = store->rolled ? variable_bit(store->loops[store->rolled - 1].loop->var) : 0;
    for (const Branch *branch = branches; branch; branch = branch->outer) {
        uint64_t variables = branch->condition->uses.variables;
        double copies = block_copies(store, variables);
        store->guard_count++;
        store->variants += branch->level > store->rolled ? copies : 0;
        store->operations.index_slots += variables & stepping ? 2 * sqrt(copies) : 0;
    }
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
    count_runs(&profile->domain, store, branches);
    count_guards(store, branches);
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
