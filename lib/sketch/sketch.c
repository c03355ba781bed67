/* Asks the rules of each kind in turn, and writes a sketch for each combination that is worth
 * sampling. rules.h describes the kinds. */
#include "sketch/rules.h"

/* Of one fusion rule. */
enum { MOST_SKETCHES = 12 };

/* Of all samples: Ansor's sketches are a safety net. */
static const double ANSOR_SHARE = 0.04;

/* Each list ends with NULL. */
typedef struct {
    InlineRule *inlines;
    FusionRule *const *fusions;
    TilingRule *const *tilings;
    void (*finish)(Sketcher *sketcher); /* or NULL */
} Rulebook;

static const Rulebook cpu_rules = {
    inlines_on_cpu,
    (FusionRule *const[]){fuse_in_row_blocks, fuse_epilogues, NULL},
    (TilingRule *const[]){plan_winograd, plan_register_tile, plan_vector_reduction, plan_plain,
                          NULL},
    leave_other_constants,
};

static const Rulebook gpu_rules = {
    inlines_on_gpu,
    (FusionRule *const[]){fuse_rows_on_gpu, fuse_epilogues_on_gpu, cut_sums_on_gpu, NULL},
    (TilingRule *const[]){plan_shared_tile, plan_direct_tile, plan_cross_thread, plan_turn,
                          plan_thread_map, NULL},
    NULL,
};

Sketcher fork_sketcher(const Sketcher *start)
{
    Sketcher sketcher = *start;
    sketcher.loops = builder_fork(start->loops);
    sketcher.placements.draft = sketcher.packs.draft = sketcher.layouts.draft =
        sketcher.loops.draft;
    return sketcher;
}

void add_plan(const Sketcher *sketcher, Plans *plans, Plan plan)
{
    if (plan.weight == 0)
        return;
    PUSH(sketcher->arena, *plans, plan);
    if (plan.weight > plans->items[0].weight) {
        plans->items[plans->count - 1] = plans->items[0];
        plans->items[0] = plan;
    }
}

/* The sketches of one fusion rule. */
typedef struct {
    const Rulebook *rules;
    Sketcher start;
    Fusion fusion;
    Plans *plans; /* for each unit */
} Family;

/* The first plan of every unit but `varied`, which gets the plan `choice`. */
static Error write_sketch(const Family *family, int varied, int choice, Sketches *sketches)
{
    Sketcher sketcher = fork_sketcher(&family->start);
    Text name = {.arena = sketcher.arena};
    double weight = family->fusion.weight;
    text_add(&name, "%s", family->fusion.name);
    for (int i = 0; i < family->fusion.units.count; i++) {
        const Plan *plan = &family->plans[i].items[i == varied ? choice : 0];
        plan->write(&sketcher, &family->fusion.units.items[i], plan);
        text_add(&name, "-%s", plan->name);
        weight *= plan->weight / family->plans[i].items[0].weight;
    }
    if (family->rules->finish)
        family->rules->finish(&sketcher);
    return builder_finish(sketcher.loops, text_string(&name), weight, sketches);
}

static Error write_family(Family *family, Sketches *sketches)
{
    const Units *units = &family->fusion.units;
    family->plans = NEW_ARRAY(family->start.arena, Plans, units->count);
    for (int i = 0; i < units->count; i++) {
        for (TilingRule *const *rule = family->rules->tilings; *rule; rule++)
            (*rule)(&family->start, &units->items[i], &family->plans[i]);
    }
    int end = sketches->count + MOST_SKETCHES;
    TRY(write_sketch(family, 0, 0, sketches));
    for (int i = 0; i < units->count; i++) {
        for (int choice = 1; choice < family->plans[i].count && sketches->count < end; choice++)
            TRY(write_sketch(family, i, choice, sketches));
    }
    return success();
}

static Error add_ansor_sketches(Arena *arena, const Task *task, const char *layout,
                                Sketches *sketches)
{
    Sketcher start;
    TRY(start_sketcher(arena, task, layout, inlines_strictly, &start));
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

Error task_sketches(Arena *arena, const Task *task, const char *layout, Sketches *sketches)
{
    bool on_gpu = target_is_gpu(&task->target);
    const Rulebook *rules = on_gpu ? &gpu_rules : &cpu_rules;
    Sketcher start;
    TRY(start_sketcher(arena, task, layout, rules->inlines, &start));
    if (!on_gpu)
        offer_one_thread(&start);
    for (FusionRule *const *fuse = rules->fusions; *fuse; fuse++) {
        Family family = {rules, .start = fork_sketcher(&start)};
        TRY((*fuse)(&family.start, &family.fusion));
        if (family.fusion.weight > 0)
            TRY(write_family(&family, sketches));
    }
    return on_gpu ? success() : add_ansor_sketches(arena, task, layout, sketches);
}
