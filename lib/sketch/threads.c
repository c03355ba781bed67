/* How work is shared among a CPU's threads. */
#include "sketch/rules.h"

/* Waking the threads takes a microsecond or two, which a task may not win back if it has less work
 * than this: elements read or written, and vector operations. */
static const double SMALL_TASK = 150e3, FLOPS_AN_OPERATION = 8;

/* Enough that the threads finish a copy at about the same time. */
enum { COPY_TASKS_A_THREAD = 4 };

void offer_one_thread(Sketcher *sketcher)
{
    const Task *task = sketcher->schedule->task;
    double work = task->flops / FLOPS_AN_OPERATION;
    for (int i = 0; i < task->workload->tensors.count; i++)
        work += (double)tensor_elements(task->workload, &task->workload->tensors.items[i],
                                        task->points[0]);
    if (task->target.threads > 1 && work <= SMALL_TASK)
        sketcher->threads = sketch_knob(sketcher->loops, NULL, "threads", KEYWORDS("all", "one"));
}

LoopRef task_loop(const Stage *stage)
{
    return (LoopRef){stage, "task.all"};
}

void fuse_into_task(Builder builder, LoopList loops)
{
    sketch_fuse(builder, loops, task_loop(NULL).name);
}

void share_task(const Sketcher *sketcher, const Stage *stage)
{
    Builder builder = sketcher->loops;
    sketch_parallel(sketcher->threads.name ? when(builder, sketcher->threads, "all") : builder,
                    task_loop(stage));
}

void share_loops(const Sketcher *sketcher, LoopList loops)
{
    if (sketcher->blocks.axes > 0 || loops.count == 0)
        return;
    fuse_into_task(sketcher->loops, loops);
    share_task(sketcher, loops.items[0].stage);
}

void share_copy(const Sketcher *sketcher, Builder builder, const Stage *copy)
{
    sketch_pragma(builder, copy, "auto_parallel",
                  fixed((int64_t)COPY_TASKS_A_THREAD * sketcher->target->threads));
}
