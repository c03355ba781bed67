/* How work is shared among a CPU's threads. */
#include "sketch/rules.h"

/* Waking the threads takes a microsecond or two, which a task may not win back if it has less work
 * than this: elements read or written, and vector operations. */
static const double SMALL_TASK = 150e3, FLOPS_AN_OPERATION = 8;

/* Vector operations that take about as long as the threads need to meet. */
static const double TINY_STAGE = 6000;
/* So many terms take longer than that to come from the other threads' caches. */
enum { FETCHED_TERMS = 16384 };

/* Enough that the threads finish a copy at about the same time. */
enum { COPY_TASKS_A_THREAD = 4 };

static bool is_uneven(const Stage *stage)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        Uses uses = stage->axes[i].extent->uses;
        if (uses.depth > 0 && !touches_memory(uses) &&
            stage->axes[i].var->extent > LONGEST_SHORT_AXIS)
            return true;
    }
    return cuts_a_triangle(stage, stage->expanded);
}

static double count_operations(const Sketcher *sketcher, const Stage *stage)
{
    return (double)extent_product(stage, 0, stage->axis_count) * stage->expanded->size /
           stage_lanes(sketcher->schedule, stage);
}

bool is_tiny(const Sketcher *sketcher, const Unit *unit)
{
    double operations = count_operations(sketcher, unit->stage);
    for (int i = 0; i < unit->sums.count; i++)
        operations += count_operations(sketcher, unit->sums.items[i]);
    bool fetches = extent_product(unit->stage, 0, unit->stage->axis_count) >= FETCHED_TERMS;
    return operations < TINY_STAGE &&
           ((!sketcher->threads.name && !fetches) || unit->stage->nest->recur);
}

void offer_threads(Sketcher *sketcher)
{
    const Task *task = sketcher->schedule->task;
    double work = task->flops / FLOPS_AN_OPERATION;
    for (int i = 0; i < task->workload->tensors.count; i++)
        work += (double)tensor_elements(task->workload, &task->workload->tensors.items[i],
                                        task->points[0]);
    if (task->target.threads > 1 && work <= SMALL_TASK)
        sketcher->threads = sketch_knob(sketcher->loops, NULL, "threads", KEYWORDS("all", "one"));
    bool uneven = false;
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        const Stage *stage = sketcher->schedule->stages.items[i];
        uneven = uneven || (stage->nest && is_uneven(stage) &&
                            count_operations(sketcher, stage) > SMALL_TASK);
    }
    if (task->target.threads > 1 && uneven && !sketcher->threads.name)
        sketcher->deal = sketch_knob(sketcher->loops, NULL, "deal", KEYWORDS("runs", "turns"));
}

LoopRef task_loop(const Stage *stage)
{
    return (LoopRef){stage, "task.all"};
}

void fuse_into_task(Builder builder, LoopList loops)
{
    sketch_fuse(builder, loops, task_loop(NULL).name);
}

static bool steps_on_one_thread(const Sketcher *sketcher, const Stage *stage)
{
    for (const RecurLoop *loop = stage->nest ? stage->nest->recur : NULL; loop;
         loop = loop->outer) {
        if (loop->parallel || sketcher->steps_alone)
            return true;
    }
    return false;
}

void share_task(const Sketcher *sketcher, const Stage *stage)
{
    Builder builder = sketcher->loops;
    LoopRef task = task_loop(stage);
    if (sketcher->serial || steps_on_one_thread(sketcher, stage))
        return;
    if (sketcher->deal.name) {
        Builder turns = when(builder, sketcher->deal, "turns");
        LoopRef thread =
            sketch_split_inner(turns, task, fixed(sketcher->target->threads), "task.thread");
        sketch_reorder(turns, LOOPS(thread, task));
        sketch_parallel(turns, thread);
        builder = when(builder, sketcher->deal, "runs");
    }
    sketch_parallel(sketcher->threads.name ? when(builder, sketcher->threads, "all") : builder,
                    task);
}

void share_loops(const Sketcher *sketcher, LoopList loops)
{
    if (sketcher->blocks || loops.count == 0)
        return;
    fuse_into_task(sketcher->loops, loops);
    share_task(sketcher, loops.items[0].stage);
}

void share_copy(const Sketcher *sketcher, Builder builder, const Stage *copy)
{
    sketch_pragma(builder, copy, "auto_parallel",
                  fixed((int64_t)COPY_TASKS_A_THREAD * sketcher->target->threads));
}
