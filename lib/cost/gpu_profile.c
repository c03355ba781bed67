/* Finds what one thread does for each stage, and how often. */
#include "base/integer.h"
#include "cost/gpu.h"
#include "lower/passes.h"
#include "sketch/access.h"

#include <math.h>

/* Instructions for a costly function, a division, and a step of a loop. */
static const double FUNCTION_COST = 16, DIVISION_COST = 8, LOOP_COST = 3;

/* The domain of a CPU program comes from its statements, and this one from the nests. */
static void note_levels(Domain *domain, const Nest *nest)
{
    for (int i = 0; i < nest->levels.count; i++) {
        const Level *level = &nest->levels.items[i];
        int64_t extent = level->var->extent;
        if (loop_is_data_dependent(nest->stage, level->loop))
            extent = smaller(extent, level_counts_blocks(nest, i) ? 1 : DATA_DEPENDENT_STEPS);
        domain->vars[level->var->id] = level->var;
        domain->extents[level->var->id] = domain->shares[level->var->id] = larger(extent, 1);
    }
}

static GpuRole role_of(const Level *level, bool outside_shared)
{
    const Loop *loop = level->loop;
    if (loop->mark != MARK_BIND)
        return level->kind == LOOP_UNROLLED || level->kind == LOOP_VECTOR || level->var->extent <= 1
                   ? GPU_ROLE_RUN
                   : GPU_ROLE_ROLLED;
    if (loop->thread <= BLOCK_Z)
        return GPU_ROLE_BLOCK;
    if (outside_shared)
        return GPU_ROLE_NONE;
    return loop->thread == THREAD_VIRTUAL ? GPU_ROLE_RUN : GPU_ROLE_THREAD;
}

static void add_loops(const Profile *profile, GpuStore *store, const Nest *nest, int count,
                      bool outside_shared)
{
    if (nest->host)
        add_loops(profile, store, nest->host, nest->host_level + 1,
                  outside_shared || stage_is_shared(nest->stage));
    for (int i = 0; i < count; i++) {
        const Level *level = &nest->levels.items[i];
        PUSH(profile->arena, store->loops,
             (GpuLoop){level, role_of(level, outside_shared),
                       (double)profile->domain.extents[level->var->id]});
    }
}

static void count_steps(GpuStore *store)
{
    const Nest *nest = store->stage->nest;
    double threads[GRID_AXES] = {1, 1, 1};
    bool straight = true;
    for (int i = store->loops.count - 1; i >= 0; i--) {
        GpuLoop *own = &store->loops.items[i];
        const Loop *loop = own->level->loop;
        bool inside = own->level->var->depth > nest->depth;
        straight = straight && own->role != GPU_ROLE_ROLLED;
        if (own->role == GPU_ROLE_RUN && !straight && loop->mark != MARK_BIND)
            own->role = GPU_ROLE_ROLLED;
        store->variables[own->role] |= variable_bit(own->level->var);
        if (own->role == GPU_ROLE_THREAD) {
            double *along = &threads[loop->thread - THREAD_X];
            *along = fmax(*along, own->extent);
            store->team *= inside && loop->reduces ? own->extent : 1;
        }
        store->copies *= own->role == GPU_ROLE_RUN ? own->extent : 1;
        store->runs *= own->role == GPU_ROLE_ROLLED ? own->extent : 1;
        store->starts *= own->role == GPU_ROLE_ROLLED && !inside ? own->extent : 1;
    }
    store->warps = ceil(threads[0] * threads[1] * threads[2] / WARP_SIZE);
}

double run_copies(const GpuStore *store, const Value *uses)
{
    double copies = 1;
    for (int i = 0; i < store->loops.count; i++) {
        const GpuLoop *own = &store->loops.items[i];
        if (own->role == GPU_ROLE_RUN && own->extent > 1 && value_uses(uses, own->level->var))
            copies *= own->extent;
    }
    return copies;
}

/* A run that lies wholly past a run-time size is skipped; any other costs as much as a full one. */
static void count_guards(const Profile *profile, GpuStore *store)
{
    const Nest *nest = store->stage->nest;
    uint64_t run = store->variables[GPU_ROLE_RUN] | store->variables[GPU_ROLE_THREAD];
    uint64_t rolled = store->variables[GPU_ROLE_ROLLED];
    double entered = 1;
    for (int i = 0; i < nest->guards.count; i++) {
        const Value *test = nest->guards.items[i].test;
        store->useful = fmin(store->useful, condition_chance(&profile->domain, test, 0));
        if ((test->uses.variables & profile->domain.sizes) && (test->uses.variables & rolled))
            entered = fmin(entered, condition_chance(&profile->domain, test, run));
        if ((test->uses.variables & rolled) || store->runs == store->starts)
            store->overhead += INDEX_COST * run_copies(store, test);
    }
    store->runs *= entered;
}

static void count_value(GpuStore *store, const Value *value)
{
    double copies = run_copies(store, value);
    if (value->kind == VALUE_TEST || value->kind == VALUE_CHECK)
        store->overhead += INDEX_COST * copies;
    else if (value_applies(value, OP_DIV) || value_applies(value, OP_MOD))
        store->arithmetic += DIVISION_COST * copies;
    else if (is_costly_function(value))
        store->arithmetic += FUNCTION_COST * copies;
    else if (value->operand_count > 0)
        store->arithmetic += copies;
}

static void count_work(const Profile *profile, GpuStore *store)
{
    const Stage *stage = store->stage;
    const Nest *nest = stage->nest;
    Ir *ir = profile->program->ir;
    Program program = *profile->program; /* addressing may note a constant to keep */
    program.kept.capacity = 0;
    const Value *element = value_load(ir, stage->buffer, nest->element, stage->rank);
    Values nodes = nodes_in(profile->arena, nest->body);
    bool *counted = NEW_ARRAY(profile->arena, bool, ir->count + 1); /* by ir_serial */
    for (int i = 0; i < nodes.count; i++) {
        if (!counted[ir_serial(nodes.items[i])])
            count_value(store, nodes.items[i]);
        counted[ir_serial(nodes.items[i])] = true;
    }
    bool fuses = stage->reducer == REDUCE_SUM && value_applies(nest->body, OP_MUL);
    store->arithmetic += stage->reducer && !fuses ? store->copies : 0;
    store->overhead += store->runs > 1 ? LOOP_COST : 0;
    if (stage->reducer)
        store->accumulators = run_copies(store, element);
    add_gpu_access(profile, store, address_loads(&program, nest, element), true);
    for (int i = 0; i < nest->loads.count; i++)
        add_gpu_access(profile, store, address_loads(&program, nest, nest->loads.items[i]), false);
}

static Store *describe_stage(const Profile *profile, const GpuLaunch *launch, const Stage *stage)
{
    GpuStore *gpu = NEW(profile->arena, GpuStore);
    *gpu = (GpuStore){stage, launch, .runs = 1, .copies = 1, .team = 1, .starts = 1, .useful = 1};
    add_loops(profile, gpu, stage->nest, stage->nest->levels.count, false);
    count_steps(gpu);
    count_guards(profile, gpu);
    count_work(profile, gpu);
    if (stage_is_shared(stage))
        gpu->barriers = gpu->starts * (stage->double_buffered ? 1 : 2);
    if (gpu->team > WARP_SIZE)
        gpu->barriers += 2 * gpu->starts;
    Store *store = NEW(profile->arena, Store);
    *store = (Store){
        .stage = stage, .parallel = -1, .rows_used = gpu->useful, .lanes_used = 1, .gpu = gpu};
    return store;
}

/* The share of a launch's blocks that do not lie wholly past a run-time size. */
static double busy_share(const Profile *profile, const Nest *root)
{
    uint64_t inner = 0;
    for (int i = 0; i < root->levels.count; i++) {
        const Level *level = &root->levels.items[i];
        inner |= role_of(level, false) == GPU_ROLE_BLOCK ? 0 : variable_bit(level->var);
    }
    double share = 1;
    for (int i = 0; i < root->guards.count; i++) {
        const Value *test = root->guards.items[i].test;
        if (test->uses.variables & profile->domain.sizes)
            share = fmin(share, condition_chance(&profile->domain, test, inner));
    }
    return share;
}

static void profile_launch(Profile *profile, const Launch *launch)
{
    const Stages *stages = &profile->program->schedule->stages;
    GpuLaunch *own = NEW(profile->arena, GpuLaunch);
    *own = (GpuLaunch){launch, .blocks = 1, .threads = 1};
    for (int axis = 0; axis < GRID_AXES; axis++) {
        own->blocks *= (double)launch->grid[axis];
        own->threads *= (double)launch->block[axis];
    }
    own->blocks = fmax(round(own->blocks * busy_share(profile, launch->stage->nest)), 1);
    own->warps = ceil(own->threads / WARP_SIZE);
    int first = profile->stores.count;
    for (int i = 0; i < stages->count; i++) {
        const Nest *root = stages->items[i]->nest;
        while (root && root->host)
            root = root->host;
        if (root && root->stage == launch->stage)
            PUSH(profile->arena, profile->stores, describe_stage(profile, own, stages->items[i]));
    }
    estimate_launch(profile, own, profile->stores.items + first, profile->stores.count - first);
}

void profile_launches(Profile *profile)
{
    const Program *program = profile->program;
    for (int i = 0; i < program->schedule->stages.count; i++) {
        if (program->schedule->stages.items[i]->nest)
            note_levels(&profile->domain, program->schedule->stages.items[i]->nest);
    }
    for (int i = 0; i < program->launches.count; i++) {
        if (!program->launches.items[i].in_create && program->launches.items[i].stage->nest)
            profile_launch(profile, &program->launches.items[i]);
    }
    finish_gpu_estimate(profile);
}
