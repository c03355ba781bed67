/* Adding marks to loops, and with that rewrite-parallel-vectorize-unroll. The pragmas can be
 * written before tile sizes are known; the marks that they stand for cannot. */
#include "base/text.h"
#include "schedule/step.h"
#include "search/postproc/rules.h"

#include <inttypes.h>

Error add_step(Finishing *finishing, const char *format, ...)
{
    Text line = {.arena = finishing->schedule->ir->arena};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&line, format, arguments);
    va_end(arguments);
    TRY(schedule_apply(finishing->schedule, text_string(&line)));
    return infer_bounds(finishing->schedule);
}

Error fuse_outer_loops(Finishing *finishing, const Stage *stage, int count)
{
    Text loops = {.arena = finishing->schedule->ir->arena};
    for (int i = 0; i < count; i++)
        text_add(&loops, " %s", stage->loops.items[i]->name);
    return count > 1 ? add_step(finishing, "fuse %s%s", stage->name, text_string(&loops))
                     : success();
}

Error vectorize_part(Finishing *finishing, const Stage *stage, const Loop *loop, int64_t lanes)
{
    TRY(add_step(finishing, "split %s %s %" PRId64 " -> %s %s.lanes", stage->name, loop->name,
                 lanes, loop->name, loop->name));
    return add_step(finishing, "vectorize %s %s.lanes", stage->name, loop->name);
}

static bool decides_extent(const Stage *stage, const Loop *loop)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        for (int axis = 0; axis < stage->rank; axis++) {
            if ((loop->axes & (1U << axis)) && (stage->axes[i].extent->uses.traits & USES_MEMORY) &&
                index_uses(stage->axes[i].extent, stage->axes[axis].var))
                return true;
        }
    }
    return false;
}

/* The innermost spatial loop, in pieces of at most the pragma's length. */
static Error vectorize_innermost(Finishing *finishing, const Stage *stage)
{
    int position = stage->loops.count - 1;
    while (position >= 0 && stage->loops.items[position]->extent <= 1 &&
           !loop_has_attached(finishing->schedule, stage->loops.items[position]))
        position--;
    const Loop *loop = position >= 0 ? stage->loops.items[position] : NULL;
    if (!loop || !loop_is_free(finishing->schedule, stage, loop) ||
        loop_has_attached(finishing->schedule, loop) || decides_extent(stage, loop) ||
        stage->auto_vectorize < 2)
        return success();
    if (loop->extent <= stage->auto_vectorize)
        return add_step(finishing, "vectorize %s %s", stage->name, loop->name);
    return vectorize_part(finishing, stage, loop, stage->auto_vectorize);
}

/* The outer spatial loops, fused until they have enough steps or one holds another stage. */
static Error parallelize_outermost(Finishing *finishing, const Stage *stage)
{
    int64_t steps = 1;
    int count = 0;
    while (count < stage->loops.count &&
           loop_is_free(finishing->schedule, stage, stage->loops.items[count]) &&
           steps < stage->auto_parallel) {
        const Loop *loop = stage->loops.items[count++];
        if (__builtin_mul_overflow(steps, loop->extent, &steps) ||
            loop_has_attached(finishing->schedule, loop))
            break;
    }
    if (steps <= 1)
        return success();
    TRY(fuse_outer_loops(finishing, stage, count));
    return add_step(finishing, "parallel %s %s", stage->name, stage->loops.items[0]->name);
}

/* Lowering honours auto_unroll_max_step by itself; this writes down what it chose. */
static Error unroll_innermost(Finishing *finishing, const Stage *stage)
{
    Text loops = {.arena = finishing->schedule->ir->arena};
    for (int i = 0; i < stage->nest->levels.count; i++) {
        const Level *level = &stage->nest->levels.items[i];
        bool named = i > 0 && level_counts_blocks(stage->nest, i - 1);
        if (level->kind == LOOP_UNROLLED && !level->loop->mark && level->var->extent > 1 && !named)
            text_add(&loops, " %s", level->loop->name);
    }
    return loops.length ? add_step(finishing, "unroll %s%s", stage->name, text_string(&loops))
                        : success();
}

Error rewrite_parallel_vectorize_unroll(Finishing *finishing, const Stage *stage)
{
    if (!stage_has_mark(stage, MARK_VECTORIZE))
        TRY(vectorize_innermost(finishing, stage));
    if (stage->place == PLACE_ROOT && !stage_has_mark(stage, MARK_PARALLEL))
        TRY(parallelize_outermost(finishing, stage));
    return unroll_innermost(finishing, stage);
}
