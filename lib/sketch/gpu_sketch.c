/* Groups a task's stages into kernels, and asks each rule how it would schedule each. A sketch
 * takes one plan for every kernel. */
#include "base/integer.h"
#include "schedule/step.h"
#include "sketch/gpu.h"

#include <inttypes.h>
#include <math.h>

enum { LARGEST_INLINED = 64, MOST_SKETCHES = 12 };

/* Steps for each element read, from which shared memory pays, and registers do. */
static const double HEAVY_REUSE = 12, SOME_REUSE = 1.5;

typedef LIST(FusedKernel) FusedKernels;
typedef LIST(GpuPlan) GpuPlans;

/* Arithmetic is cheap beside a launch and a trip through memory, so even functions are repeated. */
static bool is_worth_inlining(const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    Stages readers = stage_readers(schedule, stage);
    if (readers.count == 1 && stage->expanded->size < 16 * LARGEST_INLINED &&
        !readers.items[0]->reducer && matches_elementwise(arena, stage, readers.items[0]))
        return true;
    return stage->expanded->size <= LARGEST_INLINED &&
           (count_reads(schedule, stage) <= 2 || expanded_loads(arena, stage).count <= 2);
}

static double count_outputs(const Stage *stage)
{
    Box whole = whole_box(stage);
    return box_volume(&whole, 0, stage->rank);
}

static double count_steps(const Stage *stage)
{
    Box whole = whole_box(stage);
    return box_volume(&whole, stage->rank, stage->axis_count);
}

/* A stage of rank 0 has no loop to compute a sum in. */
static FusedKernels find_kernels(const Writer *writer)
{
    Units units = find_units(writer);
    FusedKernels kernels = {0};
    for (int i = 0; i < units.count; i++) {
        Unit unit = units.items[i];
        bool apart = unit.stage->rank == 0 && !unit.stage->reducer;
        for (int j = 0; apart && j < unit.sums.count; j++)
            PUSH(writer->arena, kernels,
                 (FusedKernel){unit.sums.items[j], {&unit.sums.items[j], 1, 0}, 0, false});
        PUSH(writer->arena, kernels,
             (FusedKernel){unit.stage, apart ? (Stages){0} : unit.sums, unit.stage->rank, false});
    }
    return kernels;
}

/* Whether teams of threads can compute the kernel's sums, with no reuse lost. */
static bool suits_teams(const Writer *writer, const FusedKernel *kernel)
{
    for (int i = 0; i < kernel->sums.count; i++) {
        const Stage *sum = kernel->sums.items[i];
        if (has_data_dependent_axis(sum) || count_steps(sum) < 8 ||
            sum_reuse(writer->arena, sum) >= HEAVY_REUSE)
            return false;
    }
    return true;
}

static bool holds(const FusedKernel *kernel, const Stage *stage)
{
    for (int i = 0; i < kernel->sums.count; i++) {
        if (kernel->sums.items[i] == stage)
            return true;
    }
    return stage == kernel->stage;
}

/* Whether `guest` has one value for each of the host's rows, which only that row needs. */
static bool can_join(const Writer *writer, const FusedKernel *host, const FusedKernel *guest)
{
    const Stage *stage = guest->stage;
    if (stage->role != ROLE_LET || stage->rank == 0 || !suits_teams(writer, guest) ||
        (host->sums.count > 0 ? stage->rank != host->row_axes : guest->sums.count == 0))
        return false;
    Stages readers = stage_readers(writer->schedule, stage);
    for (int i = 0; i < readers.count; i++) {
        if (readers.items[i]->nest &&
            (!holds(host, readers.items[i]) ||
             common_outer_loops(writer->arena, stage, readers.items[i]) < stage->rank))
            return false;
    }
    return true;
}

static void join(Arena *arena, FusedKernel *host, const FusedKernel *guest)
{
    host->sums.capacity = 0; /* the list may be another's */
    for (int i = 0; i < guest->sums.count; i++)
        PUSH(arena, host->sums, guest->sums.items[i]);
    if (!holds(host, guest->stage))
        PUSH(arena, host->sums, guest->stage);
    host->row_axes = guest->stage->rank;
    host->joined = true;
}

/* Moves reductions over rows into the kernels that use them, as a softmax's or a norm's. */
static FusedKernels join_rows(const Writer *writer, const FusedKernels *apart)
{
    FusedKernel *all =
        arena_copy(writer->arena, apart->items, sizeof(FusedKernel) * (size_t)apart->count);
    for (int host = apart->count - 1; host > 0; host--) {
        bool hosts = all[host].stage && suits_teams(writer, &all[host]);
        for (int guest = host - 1; guest >= 0 && hosts; guest--) {
            if (!all[guest].stage || !can_join(writer, &all[host], &all[guest]))
                continue;
            join(writer->arena, &all[host], &all[guest]);
            all[guest].stage = NULL;
        }
    }
    FusedKernels kernels = {0};
    for (int i = 0; i < apart->count; i++) {
        if (all[i].stage)
            PUSH(writer->arena, kernels, all[i]);
    }
    return kernels;
}

/* What the rules' weights depend on, taken from a kernel's longest sum. */
typedef struct {
    bool reduces, tileable, along_memory;
    double reuse, outputs, steps;
} Traits;

static Traits find_traits(const Writer *writer, const FusedKernel *kernel)
{
    Traits traits = {kernel->sums.count > 0, .outputs = count_outputs(kernel->stage)};
    for (int i = 0; i < kernel->sums.count; i++) {
        const Stage *sum = kernel->sums.items[i];
        if (has_data_dependent_axis(sum))
            return (Traits){.reduces = true};
        if (count_steps(sum) <= traits.steps)
            continue;
        traits.steps = count_steps(sum);
        traits.reuse = sum_reuse(writer->arena, sum);
        traits.along_memory = reduces_along_memory(writer->arena, sum);
        traits.tileable =
            traits.outputs > 1 && (traits.reuse >= SOME_REUSE || needs_tiling(writer->arena, sum));
    }
    return traits;
}

static double weigh_shared_tile(const Traits *traits)
{
    if (!traits->tileable)
        return 0;
    return traits->steps > 32 || traits->reuse >= HEAVY_REUSE ? fmin(traits->reuse / 4, 1) : 0.3;
}

static double weigh_direct_tile(const Traits *traits)
{
    if (!traits->tileable || traits->reuse < SOME_REUSE)
        return 0;
    return traits->reuse < HEAVY_REUSE && !traits->along_memory ? 1 : 0.05;
}

static double weigh_cross_thread(const Traits *traits)
{
    if (traits->steps < 8 || (traits->reuse >= HEAVY_REUSE && traits->outputs > 1024))
        return 0;
    if (traits->reuse < HEAVY_REUSE && (traits->along_memory || traits->outputs <= 256))
        return traits->steps >= 32 ? 2 : 0.5;
    return traits->steps >= 32 ? 0.1 : 0;
}

static double weigh_thread_map(const Traits *traits)
{
    bool serial = traits->steps >= 32 && (traits->along_memory || traits->outputs <= 256);
    return traits->reuse >= HEAVY_REUSE || serial ? 0.02 : 0.5;
}

static double weigh_turn(const Traits *traits)
{
    return traits->reduces ? 0 : 2;
}

static const struct {
    const char *name;
    double (*weigh)(const Traits *traits); /* 0 where the rule does not apply */
    bool (*write)(Writer *writer, const FusedKernel *kernel);
} rules[] = {
    {"tile", weigh_shared_tile, write_shared_tile},
    {"direct", weigh_direct_tile, write_direct_tile},
    {"reduce", weigh_cross_thread, write_cross_thread},
    {"turn", weigh_turn, write_turn},
    {"map", weigh_thread_map, write_thread_map},
};

/* The weightiest comes first. */
static GpuPlans find_plans(const Writer *start, const FusedKernel *kernel)
{
    GpuPlans plans = {0};
    Traits traits = kernel->joined ? (Traits){0} : find_traits(start, kernel);
    for (int i = 0; i < COUNT(rules); i++) {
        double weight =
            kernel->joined ? rules[i].write == write_cross_thread : rules[i].weigh(&traits);
        Writer writer = *start;
        writer.lines = (Strings){0};
        if (weight == 0 || !rules[i].write(&writer, kernel))
            continue;
        GpuPlan plan = {kernel->joined ? "rows" : rules[i].name, writer.lines, weight};
        PUSH(start->arena, plans, plan);
        if (weight > plans.items[0].weight) {
            plans.items[plans.count - 1] = plans.items[0];
            plans.items[0] = plan;
        }
    }
    return plans;
}

typedef struct {
    const Writer *start;
    const char *name;
    double weight;
    int count;
    GpuPlans *plans; /* for each kernel */
} Family;

/* The first plan of every kernel but `varied`, which gets the plan `choice`. */
static Error write_sketch(const Family *family, int varied, int choice, Sketches *sketches)
{
    Writer writer = fork_writer(family->start);
    Text name = {.arena = writer.arena};
    double weight = family->weight;
    text_add(&name, "%s", family->name);
    for (int i = 0; i < family->count; i++) {
        const GpuPlan *plan = &family->plans[i].items[i == varied ? choice : 0];
        for (int j = 0; j < plan->lines.count; j++)
            PUSH(writer.arena, writer.lines, plan->lines.items[j]);
        text_add(&name, "-%s", plan->name);
        weight *= plan->weight / family->plans[i].items[0].weight;
    }
    return add_sketch(&writer, text_string(&name), weight, sketches);
}

static Error write_family(const Writer *start, const char *name, double weight,
                          const FusedKernels *kernels, Sketches *sketches)
{
    Family family = {start, name, weight, kernels->count,
                     NEW_ARRAY(start->arena, GpuPlans, kernels->count + 1)};
    for (int i = 0; i < kernels->count; i++)
        family.plans[i] = find_plans(start, &kernels->items[i]);
    int end = sketches->count + MOST_SKETCHES;
    TRY(write_sketch(&family, 0, 0, sketches));
    for (int i = 0; i < kernels->count; i++) {
        for (int choice = 1; choice < family.plans[i].count && sketches->count < end; choice++)
            TRY(write_sketch(&family, i, choice, sketches));
    }
    return success();
}

/* Into how many parts a sum with few outputs must be cut to keep the card busy, as far as each
 * part stays long enough to be worth its store. */
static double wanted_parts(const Writer *writer, const Stage *sum)
{
    double room = writer->target->gpu.multiprocessors / count_outputs(sum);
    if (sum_reuse(writer->arena, sum) >= HEAVY_REUSE)
        return fmin(fmin(4096 * room, count_steps(sum) / 64), 16);
    if (reduces_along_memory(writer->arena, sum))
        return fmin(4 * room, count_steps(sum) / 1024);
    return fmin(fmin(1024 * room, count_steps(sum) / 16), 256);
}

/* The outermost axis that is long enough, or else the longest. */
static int axis_to_cut(const Stage *sum, double parts)
{
    int chosen = sum->rank;
    for (int axis = sum->rank;
         axis < sum->axis_count && (double)sum->axes[chosen].var->extent < parts; axis++)
        chosen = sum->axes[axis].var->extent > sum->axes[chosen].var->extent ? axis : chosen;
    return chosen;
}

/* The writer's own schedule is cut too, at a middling length, so that the rules see the partial
 * sums as a stage like any other. */
static Error cut_sum(Writer *writer, const Stage *sum, double parts)
{
    int axis = axis_to_cut(sum, parts);
    const char *name = axis_name(sum, axis);
    int64_t extent = sum->axes[axis].var->extent;
    int64_t length = 1;
    while ((double)length * parts < (double)extent && 2 * length < extent)
        length *= 2;
    Numbers lengths = {0};
    add_number(&lengths, length / 2, extent);
    add_number(&lengths, length, extent);
    add_number(&lengths, 2 * length < extent ? 2 * length : length, extent);
    const char *knob = say_knob(writer, sum, "part", numbers_text(writer->arena, &lengths));
    say(writer, &writer->lines, "split %s %s %s -> %s.part %s", sum->name, name, knob, name, name);
    say(writer, &writer->lines, "rfactor %s %s.part 0 -> %s.partial", sum->name, name, sum->name);
    TRY(schedule_apply(writer->schedule,
                       arena_format(writer->arena, "split %s %s %" PRId64 " -> %s.part %s",
                                    sum->name, name, length, name, name)));
    return schedule_apply(writer->schedule, writer->lines.items[writer->lines.count - 1]);
}

/* Sets the weight of sketches with their sums cut, or leaves it 0 if no sum gains from that. */
static Error cut_long_sums(Writer *writer, double *weight)
{
    Stages stages = writer->schedule->stages;
    stages.items = (Stage **)arena_copy(writer->arena, (const void *)stages.items,
                                        sizeof(Stage *) * (size_t)stages.count);
    for (int i = 0; i < stages.count; i++) {
        const Stage *sum = stages.items[i];
        bool cuttable = sum->nest && sum->reducer && !has_data_dependent_axis(sum) &&
                        sum->axis_count < MAX_AXES;
        double parts = cuttable ? wanted_parts(writer, sum) : 0;
        if (parts < 2)
            continue;
        *weight = fmax(*weight, fmin(parts / 8, 8));
        TRY(cut_sum(writer, sum, parts));
    }
    return infer_bounds(writer->schedule);
}

Error add_gpu_sketches(Arena *arena, const Task *task, Sketches *sketches)
{
    Writer start;
    TRY(start_writer(arena, task, "none", is_worth_inlining, &start));
    FusedKernels apart = find_kernels(&start);
    FusedKernels joined = apart.count > 1 ? join_rows(&start, &apart) : apart;
    if (joined.count < apart.count)
        TRY(write_family(&start, "gpu", 8, &joined, sketches));
    TRY(write_family(&start, "gpu", 1, &apart, sketches));
    double weight = 0;
    TRY(cut_long_sums(&start, &weight));
    FusedKernels cut = find_kernels(&start);
    return weight > 0 ? write_family(&start, "gpu-split", weight, &cut, sketches) : success();
}
