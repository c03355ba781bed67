/* The ways in which a recurrence may take its steps. Each is the start of sketches of its own,
 * since it decides which stages the other rules see. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/recur.h"
#include "sketch/rules.h"

/* Elements of a slice. Steps that are fewer are not worth sharing, and with more one thread is not
 * worth trying. */
enum { SMALLEST_SHARED = 2048, LARGEST_UNSHARED = 1 << 19 };
/* Along a scan: the least that is worth threads, the most that is tried without, and the places of
 * a block that has gains. */
enum {
    SHORTEST_SHARED_SCAN = 1 << 14,
    LONGEST_LONE_SCAN = 1 << 21,
    WEIGHTED_BLOCK = 4096,
    SHORTEST_SCAN = 32
};
enum { SHORTEST_BLOCK = 32, LONGEST_BLOCK = 256, MOST_ACROSS = 16 };

typedef enum { WITHIN_PLAIN, WITHIN_SCAN, WITHIN_SHARED_SCAN, WITHIN_SKEW } Within;

typedef struct Treatment {
    const char *name;
    double weight;
    bool slices, across, alone, blocks;
    int unroll;
    Within within; /* what is done to a stage, or slice, that still reads itself */
} Treatment;

static const Treatment all_treatments[] = {
    {"own", 1, .slices = false},
    {"scan", 3, .within = WITHIN_SCAN},
    {"shared-scan", 3, .within = WITHIN_SHARED_SCAN},
    {"skew", 2, .within = WITHIN_SKEW},
    {"steps", 1, .slices = true},
    {"alone", 1, .slices = true, .alone = true},
    {"across", 2, .slices = true, .across = true},
    {"blocks", 4, .slices = true, .blocks = true},
    {"unroll2", 0.1, .slices = true, .unroll = 2},
    {"unroll4", 0.3, .slices = true, .unroll = 4},
    {"unroll8", 0.3, .slices = true, .unroll = 8},
    {"steps-scan", 2, .slices = true, .within = WITHIN_SCAN},
    {"across-scan", 2, .slices = true, .across = true, .within = WITHIN_SCAN},
    {"steps-skew", 1, .slices = true, .within = WITHIN_SKEW},
};

static const Tensor *tensor_of(const Task *task, const Recurrence *recurrence, int turn)
{
    return &task->workload->tensors.items[recurrence->stages.items[turn]];
}

static int64_t step_count(const Task *task, const Recurrence *recurrence)
{
    const Tensor *first = tensor_of(task, recurrence, 0);
    return first->axes[first->order.axes[0]].bound;
}

static const Stage *stage_of(Builder builder, const Recurrence *recurrence, int turn)
{
    Stage *stage = NULL;
    find_stage(builder.draft->live, tensor_of(builder.draft->task, recurrence, turn)->name, &stage);
    return stage;
}

static RecurClauses plain_clauses(Builder builder, const Recurrence *recurrence)
{
    RecurClauses clauses = {0};
    for (int i = recurrence->members; i < recurrence->stages.count; i++)
        PUSH(builder.draft->arena, clauses.followers,
             tensor_of(builder.draft->task, recurrence, i)->name);
    return clauses;
}

/* The outermost axis that is free in all the stages and has a step for each thread, or -1. */
static int find_across(Builder builder, const Recurrence *recurrence)
{
    const Stage *stage = stage_of(builder, recurrence, 0);
    for (int axis = 0; axis < stage->rank; axis++) {
        Builder trial = builder_fork(builder);
        RecurClauses clauses = plain_clauses(builder, recurrence);
        clauses.across = axis_loop(stage, axis);
        clauses.width = fixed(1);
        sketch_recur(trial, stage, &clauses);
        if (!trial.draft->refusal.failed &&
            stage->axes[axis].var->extent >= builder.draft->task->target.threads)
            return axis;
    }
    return -1;
}

static Amount offer_widths(Builder builder, const Stage *stage, int axis)
{
    const Target *target = &builder.draft->task->target;
    int64_t unit =
        axis == stage->rank - 1 ? target->vector_bytes / type_info[stage->buffer->type].bytes : 1;
    int64_t share = round_up(ceil_divide(stage->axes[axis].var->extent, target->threads), unit);
    Numbers widths = doublings(4 * unit, 4 * unit * MOST_ACROSS, share);
    add_number(&widths, share, share);
    KnobRef width = sketch_number_knob(builder, stage, "across", widths);
    builder_assume(builder, widths.count - 1);
    return chosen(width);
}

static void write_recur(Builder builder, const Recurrence *recurrence, const Treatment *treatment)
{
    const Stage *stage = stage_of(builder, recurrence, 0);
    RecurClauses clauses = plain_clauses(builder, recurrence);
    if (treatment->across) {
        int axis = find_across(builder, recurrence);
        clauses.across = axis_loop(stage, axis);
        clauses.width = offer_widths(builder, stage, axis);
    }
    if (treatment->blocks) {
        /* A single block has no earlier ones, and so may give other stages. */
        int64_t longest = smaller(LONGEST_BLOCK, step_count(builder.draft->task, recurrence) - 1);
        Numbers lengths = doublings(SHORTEST_BLOCK, longest, longest);
        clauses.block = chosen(sketch_number_knob(builder, stage, "steps", lengths));
        builder_assume(builder, smaller(2, lengths.count - 1));
    }
    clauses.unroll = fixed(treatment->unroll);
    sketch_recur(builder, stage, &clauses);
}

/* A block for each thread, unless its weights would not stay in cache or its sum be too long. */
static int64_t scan_block(Builder builder, const Stage *stage, int axis, bool has_gain)
{
    const Target *target = &builder.draft->task->target;
    int64_t lanes = target->vector_bytes / type_info[TYPE_F64].bytes;
    int64_t share =
        round_up(ceil_divide(stage->axes[axis].var->extent, target->threads), LINE_BYTES);
    return has_gain ? WEIGHTED_BLOCK : smaller(share, stage->reducer ? LONGEST_RUN * lanes : share);
}

static bool needs_blocks(const Target *target, const Stage *stage, int axis)
{
    return target->threads > 1 && stage->axes[axis].var->extent >= SHORTEST_SHARED_SCAN &&
           extent_product(stage, 0, stage->rank) / stage->axes[axis].var->extent < target->threads;
}

/* Returns whether it wrote anything. */
static bool write_within(Builder builder, const Recurrence *recurrence, int turn, Within within)
{
    const Stage *stage = stage_of(builder, recurrence, turn);
    int axis = stage->order.axes[0];
    if (within == WITHIN_PLAIN || stage->order.count < (within == WITHIN_SKEW ? 2 : 1))
        return false;
    if (within == WITHIN_SKEW) {
        sketch_skew(builder, stage);
        return true;
    }
    Builder trial = builder_fork(builder);
    sketch_scan(trial, stage, 0);
    bool shared = within == WITHIN_SHARED_SCAN;
    bool has_blocks = needs_blocks(&builder.draft->task->target, stage, axis);
    if (trial.draft->refusal.failed || axis != last_axis(&(Sketcher){0}, stage, stage->rank) ||
        (shared ? !has_blocks : has_blocks && stage->axes[axis].var->extent > LONGEST_LONE_SCAN))
        return false;
    bool has_gain = stage_of(trial, recurrence, turn)->body->operands[2];
    sketch_scan(builder, stage, shared ? scan_block(builder, stage, axis, has_gain) : 0);
    return true;
}

/* What the treatment is for, short of trying its steps. */
static bool is_of_use(const Task *task, const Recurrence *recurrence, const Treatment *treatment)
{
    const Tensor *first = tensor_of(task, recurrence, 0);
    bool single = recurrence->stages.count == 1 && !first->group;
    bool folded = true;
    int deepest = 0;
    double work = 0;
    for (int i = 0; i < recurrence->stages.count; i++) {
        const Tensor *tensor = tensor_of(task, recurrence, i);
        double points = 1;
        for (int axis = 0; axis < tensor->rank + tensor->reduce_rank; axis++)
            points *= axis == tensor->order.axes[0] ? 1 : (double)tensor->axes[axis].bound;
        work += points;
        folded = folded && tensor->slices;
        deepest = (int)larger(deepest, tensor->order.count);
    }
    if (!treatment->slices) /* a scan keeps every element */
        return single && !first->reducer && !(folded && treatment->within == WITHIN_SCAN) &&
               !(folded && treatment->within == WITHIN_SHARED_SCAN);
    if (treatment->unroll)
        return folded && deepest == 1 && work >= SMALLEST_SHARED &&
               step_count(task, recurrence) > treatment->unroll;
    if (treatment->blocks)
        return step_count(task, recurrence) > SHORTEST_BLOCK;
    if (treatment->within != WITHIN_PLAIN)
        return true;
    bool needs_slices = !single || first->reducer;
    if (treatment->across)
        return needs_slices;
    if (treatment->alone)
        return needs_slices && task->target.threads > 1 && work >= SMALLEST_SHARED &&
               work <= LARGEST_UNSHARED;
    return needs_slices || (deepest == 1 && work >= SMALLEST_SHARED);
}

static bool suits(Arena *arena, const Task *task, const Recurrence *recurrence,
                  const Treatment *treatment)
{
    if (!is_of_use(task, recurrence, treatment))
        return false;
    Builder builder = builder_start(arena, task);
    if (treatment->across && find_across(builder, recurrence) < 0)
        return false;
    if (treatment->slices)
        write_recur(builder, recurrence, treatment);
    bool changes = treatment->within == WITHIN_PLAIN;
    for (int i = 0; i < recurrence->members && !builder.draft->refusal.failed; i++)
        changes |= write_within(builder, recurrence, i, treatment->within);
    return changes && !builder.draft->refusal.failed;
}

typedef LIST(const Treatment *) Ways;

TreatmentList list_treatments(Arena *arena, const Task *task)
{
    int count = task->workload->recurrences.count;
    Ways *ways = NEW_ARRAY(arena, Ways, count + 1);
    int most = 1;
    for (int r = 0; r < count; r++) {
        for (int i = 0; i < COUNT(all_treatments); i++) {
            if (suits(arena, task, &task->workload->recurrences.items[r], &all_treatments[i]))
                PUSH(arena, ways[r], &all_treatments[i]);
        }
        if (ways[r].count == 0)
            PUSH(arena, ways[r], &all_treatments[0]);
        most = (int)larger(most, ways[r].count);
    }
    TreatmentList list = {0};
    for (int variant = 0; variant < most; variant++) {
        Treatments treatments = {NEW_ARRAY(arena, const Treatment *, count + 1), "", count == 0};
        for (int r = 0; r < count; r++) {
            const Treatment *way = treatments.ways[r] =
                ways[r].items[smaller(variant, ways[r].count - 1)];
            treatments.prefix = arena_format(arena, "%s%s-", treatments.prefix, way->name);
            treatments.weight += way->weight;
        }
        PUSH(arena, list, treatments);
    }
    return list;
}

void treat_recurrences(Sketcher *sketcher, const Treatments *treatments)
{
    const Workload *workload = sketcher->schedule->task->workload;
    for (int r = 0; r < workload->recurrences.count; r++) {
        if (treatments->ways[r]->slices)
            write_recur(sketcher->loops, &workload->recurrences.items[r], treatments->ways[r]);
        sketcher->steps_alone |= treatments->ways[r]->alone;
    }
    for (int r = 0; r < workload->recurrences.count; r++) {
        for (int i = 0; i < workload->recurrences.items[r].members; i++)
            write_within(sketcher->loops, &workload->recurrences.items[r], i,
                         treatments->ways[r]->within);
    }
}

void scan_running_reductions(const Sketcher *sketcher)
{
    const Stages *stages = &sketcher->schedule->stages;
    for (int i = stages->count - 1; i >= 0; i--) {
        const Stage *stage = stages->items[i];
        int axis = 0;
        if (!is_running_reduction(sketcher->schedule->ir, stage, &axis) ||
            stage->axes[axis].var->extent < SHORTEST_SCAN)
            continue;
        int64_t block = scan_block(sketcher->loops, stage, axis, false);
        bool is_long = stage->axes[axis].var->extent > block * sketcher->target->threads;
        Builder trial = builder_fork(sketcher->loops);
        block = is_long || needs_blocks(sketcher->target, stage, axis) ? block : 0;
        sketch_scan(trial, stage, block);
        if (!trial.draft->refusal.failed)
            sketch_scan(sketcher->loops, stage, block);
    }
}
