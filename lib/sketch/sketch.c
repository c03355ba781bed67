/* Asks the rules of each kind in turn, and writes a sketch for each combination that is worth
 * sampling. rules.h describes the kinds. */
#include "base/text.h"
#include "sketch/rules.h"

/* Of one fusion rule. */
enum { MOST_SKETCHES = 12 };

/* Of all samples: Ansor's sketches are a safety net. */
static const double ANSOR_SHARE = 0.04;

/* An inlining rule, and the fusion rules that go with it. Each list ends with NULL. */
typedef struct {
    const InlineRule *inlining;
    FusionRule *const *fusions;
} Start;

typedef struct {
    const Start *starts;
    VectorRule *const *vectors;
    TilingRule *const *tilings;
} Rulebook;

#define FUSIONS(...) ((FusionRule *const[]){__VA_ARGS__, NULL})

static FusionRule *const cpu_fusions[] = {fuse_nested_sums,     fuse_in_row_blocks, fuse_epilogues,
                                          fuse_after_deep_sums, fuse_in_pipelines,  NULL};

static TilingRule *const cpu_tilings[] = {
    plan_histogram, plan_winograd, plan_register_tile, plan_parted_tile, plan_vector_reduction,
    plan_plain,     NULL};

static const Rulebook cpu_rules = {
    (const Start[]){{&cpu_inlining, cpu_fusions},
                    {&apart_inlining, cpu_fusions},
                    {&online_inlining, FUSIONS(fuse_in_row_blocks)},
                    {&stencil_inlining, FUSIONS(fuse_in_pipelines)},
                    {&eager_inlining, FUSIONS(fuse_in_pipelines)},
                    {NULL, NULL}},
    (VectorRule *const[]){vectorize_last_dimension, vectorize_other_dimension, vectorize_reduction,
                          NULL},
    cpu_tilings,
};

/* Only those that pack weights in whole panels. */
static const Rulebook shared_packing_rules = {
    (const Start[]){{&cpu_inlining, FUSIONS(fuse_nested_sums, fuse_epilogues)}, {NULL, NULL}},
    (VectorRule *const[]){vectorize_panels, NULL},
    cpu_tilings,
};

static const Rulebook gpu_rules = {
    (const Start[]){{&gpu_inlining, FUSIONS(fuse_rows_on_gpu, fuse_epilogues, cut_sums_on_gpu)},
                    {NULL, NULL}},
    (VectorRule *const[]){NULL}, /* a thread computes on scalars */
    (TilingRule *const[]){plan_block_tiles, plan_cross_thread, plan_turn, plan_thread_map, NULL},
};

static Sketcher fork_sketcher(const Sketcher *start)
{
    Sketcher sketcher = *start;
    sketcher.loops = builder_fork(start->loops);
    sketcher.placements.draft = sketcher.packs.draft = sketcher.layouts.draft =
        sketcher.loops.draft;
    return sketcher;
}

void add_plan(const Sketcher *sketcher, Unit *unit, Plan plan)
{
    Plans *plans = &unit->plans;
    if (plan.weight == 0)
        return;
    PUSH(sketcher->arena, *plans, plan);
    if (plan.weight > plans->items[0].weight) {
        plans->items[plans->count - 1] = plans->items[0];
        plans->items[0] = plan;
    }
}

void add_vector_plan(const Sketcher *sketcher, Unit *unit, PlanWriter *write, Vectors vectors)
{
    add_plan(sketcher, unit,
             (Plan){vectors.name, write, vectors.weight, vectors.axis, .dot = vectors.dot});
}

/* The first of each unit's plans, but for the unit `varied`, which gets the plan `choice`. */
static Error write_sketch(const Sketcher *start, const Fusion *fusion, int varied, int choice,
                          Sketches *sketches)
{
    Sketcher sketcher = fork_sketcher(start);
    const char *name = arena_format(sketcher.arena, "%s%s", start->prefix, fusion->name);
    double weight = fusion->weight;
    for (int i = 0; i < fusion->units.count; i++) {
        const Unit *unit = &fusion->units.items[i];
        const Plan *plan = &unit->plans.items[i == varied ? choice : 0];
        sketcher.blocks = unit->blocks;
        sketcher.serial = unit->serial;
        plan->write(&sketcher, unit, plan);
        name = arena_format(sketcher.arena, "%s-%s", name, plan->name);
        weight *= plan->weight / unit->plans.items[0].weight;
    }
    if (!target_is_gpu(sketcher.target)) {
        leave_other_constants(&sketcher);
        prefetch_cold_inputs(&sketcher);
    }
    return builder_finish(sketcher.loops, name, weight, sketches);
}

static Error write_family(const Sketcher *start, const Rulebook *rules, const Fusion *fusion,
                          Sketches *sketches)
{
    const Units *units = &fusion->units;
    for (int i = 0; i < units->count; i++) {
        Unit *unit = &units->items[i];
        if (unit->plans.count > 0) /* the fusion rule has seen to it */
            continue;
        Sketcher *sketcher = NEW(start->arena, Sketcher); /* a plan may keep it */
        *sketcher = *start;
        sketcher->blocks = unit->blocks;
        unit->serial = unit->stage->place == PLACE_CREATE || is_tiny(start, unit);
        if (keeps_its_order(sketcher->schedule, unit->stage)) {
            plan_ordered(sketcher, unit);
            continue;
        }
        for (VectorRule *const *rule = rules->vectors; *rule && unit->sums.count > 0; rule++)
            (*rule)(sketcher, unit);
        for (TilingRule *const *rule = rules->tilings; *rule; rule++)
            (*rule)(sketcher, unit);
    }
    int end = sketches->count + MOST_SKETCHES;
    TRY(write_sketch(start, fusion, 0, 0, sketches));
    for (int i = 0; i < units->count; i++) {
        for (int choice = 1; choice < units->items[i].plans.count && sketches->count < end;
             choice++)
            TRY(write_sketch(start, fusion, i, choice, sketches));
    }
    return success();
}

static Error add_ansor_sketches(Arena *arena, const Task *task, const char *layout,
                                const Treatments *none, Sketches *sketches)
{
    Sketcher start;
    TRY(start_sketcher(arena, task, layout, &ansor_inlining, none, &start));
    int first = sketches->count;
    double total = 0;
    for (int i = 0; i < first; i++)
        total += sketches->items[i].weight;
    for (int variant = 0;; variant++) {
        Sketcher sketcher = fork_sketcher(&start);
        const char *name = write_ansor_sketch(&sketcher, variant);
        if (!name)
            break;
        TRY(builder_finish(sketcher.loops, name, 0, sketches));
    }
    for (int i = first; i < sketches->count; i++)
        sketches->items[i].weight = total * ANSOR_SHARE / (sketches->count - first);
    return success();
}

static bool has_all_steps(const Strings *all, const Strings *some)
{
    bool has = true;
    for (int i = 0; i < some->count && has; i++)
        has = is_among(some->items[i], all);
    return has;
}

static Error add_families(Sketcher *start, const Rulebook *rules, FusionRule *const *fusions,
                          Sketches *sketches)
{
    if (!target_is_gpu(start->target))
        offer_threads(start);
    for (; *fusions; fusions++) {
        Sketcher fused = fork_sketcher(start);
        Fusion fusion = {0};
        TRY((*fusions)(&fused, &fusion));
        if (fusion.weight > 0)
            TRY(write_family(&fused, rules, &fusion, sketches));
        if (fusion.weight > 0 && shares_packing(start))
            break;
    }
    return success();
}

static Error add_starts(Arena *arena, const Task *task, const char *layout,
                        const Treatments *treatments, Sketches *sketches)
{
    const Rulebook *rules = target_is_gpu(&task->target)      ? &gpu_rules
                            : task->packing == PACKING_SHARED ? &shared_packing_rules
                                                              : &cpu_rules;
    LIST(Strings) known = {0};
    int first = sketches->count;
    for (const Start *own = rules->starts; own->inlining; own++) {
        Sketcher start;
        TRY(start_sketcher(arena, task, layout, own->inlining, treatments, &start));
        bool repeated = false;
        start.removes_more = known.count > 0;
        for (int i = 0; i < known.count; i++) {
            bool within = has_all_steps(&known.items[i], &start.schedule->steps);
            start.removes_more = start.removes_more && !within;
            repeated = repeated || (within && known.items[i].count == start.schedule->steps.count);
        }
        PUSH(arena, known, start.schedule->steps);
        if (!repeated)
            TRY(add_families(&start, rules, own->fusions, sketches));
    }
    for (int i = first; i < sketches->count; i++)
        sketches->items[i].weight *= treatments->weight;
    return success();
}

Error task_sketches(Arena *arena, const Task *task, const char *layout, Sketches *sketches)
{
    TreatmentList treatments = list_treatments(arena, task);
    for (int i = 0; i < treatments.count; i++)
        TRY(add_starts(arena, task, layout, &treatments.items[i], sketches));
    /* Ansor's rules know of no order among a stage's elements, and of no update in place. */
    bool suits_ansor = !target_is_gpu(&task->target) && task->packing != PACKING_SHARED;
    for (int i = 0; i < task->workload->tensors.count; i++) {
        const Tensor *tensor = &task->workload->tensors.items[i];
        suits_ansor = suits_ansor && !tensor->order.count && tensor->over < 0;
    }
    /* They also tile a size's bound, so a call far below that may fall to one thread. */
    for (int i = 0; i < task->workload->sizes.count; i++)
        suits_ansor = suits_ansor && 2 * task->points[task->point_count - 1][i] >=
                                         task->workload->sizes.items[i].bound;
    return suits_ansor ? add_ansor_sketches(arena, task, layout, &treatments.items[0], sketches)
                       : success();
}
