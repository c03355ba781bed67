/* Inlines what is cheap, groups the rest into units, and asks each rule how it would schedule each
 * unit. A sketch takes one plan for every unit, all at root or all within blocks of rows. */
#include "sketch/sketch.h"

#include "base/integer.h"
#include "sketch/gpu.h"

#include <inttypes.h>

enum { LARGEST_INLINED = 48, MOST_SKETCHES = 12 };

/* In elements read or written, or eights of operations. */
static const double SMALL_TASK = 150e3;

/* Of all samples. */
static const double ANSOR_SHARE = 0.04;

static void (*const rules[])(const Writer *, const Unit *, Plans *) = {
    plan_winograd, plan_register_tile, plan_vector_reduction, plan_plain};

/* Inlining costs nothing if each element is read once; else it must be cheap to compute again. */
static bool is_worth_inlining(const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    Stages readers = stage_readers(schedule, stage);
    if (readers.count == 1 && stage->expanded->size < 20 * LARGEST_INLINED &&
        !readers.items[0]->reducer && matches_elementwise(arena, stage, readers.items[0]))
        return true;
    /* Stencils of stencils would multiply their loads. */
    return !has_costly_function(stage->expanded) && stage->expanded->size <= LARGEST_INLINED &&
           (count_reads(schedule, stage) <= 2 || expanded_loads(arena, stage).count <= 2);
}

static bool is_strict(const Schedule *schedule, const Stage *stage)
{
    return stage->expanded->size <= LARGEST_INLINED &&
           is_strictly_inlinable(schedule->ir->arena, stage);
}

/* Whether a block of the reader's rows along `axis` needs only a block of the stage's, with a halo.
 */
static bool slides_along(Arena *arena, const Stage *stage, const Stage *reader, int axis)
{
    Values loads = stage_loads(arena, reader, reader->expanded);
    bool slides = axis < stage->rank - 1 && axis < reader->rank - 1;
    for (int i = 0; i < loads.count && slides; i++) {
        for (int other = 0; other < reader->rank && loads.items[i]->buffer == stage->buffer;
             other++) {
            int64_t stride = 0;
            slides =
                slides &&
                index_stride(loads.items[i]->indices[axis], reader->axes[other].var, &stride) &&
                (other == axis ? stride > 0 : stride == 0);
        }
    }
    return slides;
}

/* How many leading axes all stages share with their readers, if they all lead to one output. */
static int count_shared_axes(const Writer *writer, const Units *units, bool halos)
{
    if (units->count < 2)
        return 0;
    const Stage *last = units->items[units->count - 1].stage;
    int shared = last->rank;
    for (int i = 0; i < writer->schedule->stages.count; i++) {
        const Stage *stage = writer->schedule->stages.items[i];
        Stages readers =
            stage->nest && stage != last ? stage_readers(writer->schedule, stage) : (Stages){0};
        if (stage->role == ROLE_OUTPUT && stage != last)
            return 0;
        for (int j = 0; j < readers.count; j++) {
            int common = common_outer_loops(writer->arena, stage, readers.items[j]);
            common += halos && slides_along(writer->arena, stage, readers.items[j], common);
            shared = (int)smaller(shared, common);
        }
        if (stage->nest && needs_tiling(writer->arena, stage))
            shared = (int)smaller(shared, stage->rank - 1);
    }
    while (shared > 0 && last->axes[shared - 1].var->extent <= 1)
        shared--;
    return shared;
}

/* Each task is a chunk of rows, which it takes a block at a time through every stage. */
static void say_row_blocks(Writer *writer, const Units *units, bool halos)
{
    const Stage *last = writer->last;
    int axis = writer->shared_axes - 1;
    int64_t extent = last->axes[axis].var->extent;
    bool reuses = false;
    for (int i = 0; i < units->count; i++) {
        const Stage *sum = units->items[i].sums.count ? units->items[i].sums.items[0] : NULL;
        Values loads = sum ? expanded_loads(writer->arena, sum) : (Values){0};
        for (int j = 0; j < loads.count; j++)
            reuses = reuses || (needs_tiling(writer->arena, sum) &&
                                !value_uses(loads.items[j], sum->axes[axis].var));
    }
    /* Long runs of rows, cut from a size's bound, would leave a small call to one thread. */
    bool sized = !index_is_constant(last->axes[axis].extent);
    int64_t longest = sized ? smaller(extent, 32) : extent;
    Numbers blocks = {0};
    for (int64_t rows = 1; rows <= 16; rows *= 2)
        add_number(&blocks, halos ? 2 * rows : rows * (reuses ? 6 : 1), longest);
    for (int64_t rows = 16; rows <= 128 && reuses && !halos; rows *= 2)
        add_number(&blocks, rows, longest);
    writer->block_rows = smaller(reuses ? 840 : 16, extent);
    Text outer = {.arena = writer->arena};
    int64_t steps = 1;
    for (int i = 0; i < axis; i++) {
        text_add(&outer, " %s", axis_name(last, i));
        steps *= last->axes[i].var->extent;
    }
    Numbers chunks = {0};
    add_number(&chunks, writer->target->threads / common_divisor(steps, writer->target->threads),
               extent);
    add_number(&chunks, writer->target->threads, extent);
    const char *name = axis_name(last, axis);
    if (!sized)
        say(writer, &writer->lines, "split %s %s outer %s -> rows.chunk %s", last->name, name,
            say_knob(writer, last, "row_chunks", numbers_text(writer->arena, &chunks)), name);
    say(writer, &writer->lines,
        sized ? "split %s %s 1 %s -> rows.chunk rows.block %s" : "split %s %s %s -> rows.block %s",
        last->name, name, say_knob(writer, last, "row_block", numbers_text(writer->arena, &blocks)),
        name);
    say(writer, &writer->lines, "fuse %s%s rows.chunk -> task.all", last->name,
        text_string(&outer));
    say(writer, &writer->lines, "%sparallel %s task.all", writer->threaded, last->name);
    for (int i = 0; i < units->count - 1; i++)
        say(writer, &writer->placements, "compute_at %s %s rows.block", units->items[i].stage->name,
            last->name);
}

/* The first plan of every unit but `varied`, which gets the plan `choice`. */
static Error write_sketch(const Writer *start, const Units *units, const Plans *plans, int varied,
                          int choice, Sketches *sketches)
{
    Writer writer = fork_writer(start);
    Text name = {.arena = writer.arena};
    double weight = writer.last ? 2 : 1;
    text_add(&name, "%s", writer.last ? "rows" : "root");
    for (int i = 0; i < units->count; i++) {
        const Plan *plan = &plans[i].items[i == varied ? choice : 0];
        plan->write(&writer, &units->items[i], plan);
        text_add(&name, "-%s", plan->name);
        weight *= plan->fallback ? 0.05 : 1;
    }
    for (int i = 0; i < writer.schedule->stages.count; i++) {
        if (writer.schedule->stages.items[i]->nest) {
            Writer rest = writer;
            rest.layout = "none"; /* what no reduction reads is read once, in its own order */
            write_constant_layouts(&rest, writer.schedule->stages.items[i], "");
            writer.layouts = rest.layouts;
            writer.constants = rest.constants;
        }
    }
    return add_sketch(&writer, text_string(&name), weight, sketches);
}

static Error write_sketches(const Writer *start, const Units *units, Sketches *sketches)
{
    Plans *plans = NEW_ARRAY(start->arena, Plans, units->count);
    for (int i = 0; i < units->count; i++) {
        for (int rule = 0; rule < COUNT(rules); rule++)
            rules[rule](start, &units->items[i], &plans[i]);
    }
    int end = sketches->count + MOST_SKETCHES;
    TRY(write_sketch(start, units, plans, 0, 0, sketches));
    for (int i = 0; i < units->count; i++) {
        for (int choice = 1; choice < plans[i].count && sketches->count < end; choice++)
            TRY(write_sketch(start, units, plans, i, choice, sketches));
    }
    return success();
}

static Error add_ansor_sketches(Arena *arena, const Task *task, const char *layout,
                                Sketches *sketches)
{
    Writer start;
    TRY(start_writer(arena, task, layout, is_strict, &start));
    int first = sketches->count;
    double total = 0;
    for (int i = 0; i < first; i++)
        total += sketches->items[i].weight;
    for (int variant = 0;; variant++) {
        Writer writer = fork_writer(&start);
        const char *name = NULL;
        if (!write_ansor_sketch(&writer, variant, &name))
            break;
        TRY(add_sketch(&writer, name, 0, sketches));
    }
    for (int i = first; i < sketches->count; i++)
        sketches->items[i].weight = total * ANSOR_SHARE / (sketches->count - first);
    return success();
}

/* Waking the threads takes a microsecond or two, which a small task may not win back. */
static void say_thread_knob(Writer *writer)
{
    const Task *task = writer->schedule->task;
    double work = task->flops / 8;
    for (int i = 0; i < task->workload->tensors.count; i++)
        work += (double)tensor_elements(task->workload, &task->workload->tensors.items[i],
                                        task->points[0]);
    if (task->target.threads == 1 || work > SMALL_TASK)
        return;
    say(writer, &writer->lines, "knob task/threads = choice(all, one)");
    writer->threaded = "if task/threads == all: ";
}

Error task_sketches(Arena *arena, const Task *task, const char *layout, Sketches *sketches)
{
    if (target_is_gpu(&task->target))
        return add_gpu_sketches(arena, task, sketches);
    Writer start;
    TRY(start_writer(arena, task, layout, is_worth_inlining, &start));
    say_thread_knob(&start);
    Units units = find_units(&start);
    int shared = count_shared_axes(&start, &units, false);
    bool halos = shared == 0;
    shared = halos ? count_shared_axes(&start, &units, true) : shared;
    if (shared > 0 && units.count > 1) {
        Writer rows = fork_writer(&start);
        rows.last = units.items[units.count - 1].stage;
        rows.shared_axes = shared;
        say_row_blocks(&rows, &units, halos);
        TRY(write_sketches(&rows, &units, sketches));
    }
    TRY(write_sketches(&start, &units, sketches));
    return add_ansor_sketches(arena, task, layout, sketches);
}
