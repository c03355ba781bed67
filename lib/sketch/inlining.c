/* Which stages are computed again wherever they are read. Sizes count a body's nodes. */
#include "sketch/rules.h"

/* The largest body that is cheap to repeat. On a GPU, arithmetic costs little beside a launch and
 * a trip through memory. */
enum { CHEAP_ON_CPU = 48, CHEAP_ON_GPU = 64 };
/* A body that is read once costs nothing to inline, until its reader is slow to compile. */
enum { LARGEST_ON_CPU = 960, LARGEST_ON_GPU = 1024 };
/* Stencils of stencils would multiply their loads, so one of the two must have this few. */
enum { FEW_LOADS = 2 };

/* The different loads of `stage` that its readers' own bodies have. */
static int count_reads(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    int count = 0;
    for (int i = 0; i < readers.count; i++) {
        Values loads = stage_loads(schedule->ir->arena, readers.items[i], readers.items[i]->body);
        count += count_loads(loads, loads.count, stage->buffer);
    }
    return count;
}

static bool is_read_once(const Schedule *schedule, const Stage *stage, int largest)
{
    return stage->expanded->size < largest && fusable_consumer(schedule, stage);
}

static bool is_cheap(const Schedule *schedule, const Stage *stage, int largest)
{
    return stage->expanded->size <= largest &&
           (count_reads(schedule, stage) <= FEW_LOADS ||
            expanded_loads(schedule->ir->arena, stage).count <= FEW_LOADS);
}

bool inlines_on_cpu(const Schedule *schedule, const Stage *stage)
{
    return is_read_once(schedule, stage, LARGEST_ON_CPU) ||
           (!contents_of(stage->expanded).costly_function &&
            is_cheap(schedule, stage, CHEAP_ON_CPU));
}

bool inlines_on_gpu(const Schedule *schedule, const Stage *stage)
{
    return is_read_once(schedule, stage, LARGEST_ON_GPU) || is_cheap(schedule, stage, CHEAP_ON_GPU);
}

bool inlines_strictly(const Schedule *schedule, const Stage *stage)
{
    return stage->expanded->size <= CHEAP_ON_CPU &&
           is_strictly_inlinable(schedule->ir->arena, stage);
}

Error start_sketcher(Arena *arena, const Task *task, const char *layout, InlineRule *inlines,
                     Sketcher *sketcher)
{
    Builder loops = builder_start(arena, task);
    SketchDraft *draft = loops.draft;
    Schedule *schedule = draft->live;
    *sketcher = (Sketcher){arena,
                           schedule,
                           &task->target,
                           loops,
                           {draft, .section = SECTION_PLACEMENTS},
                           {draft, .section = SECTION_PACKS},
                           {draft, .section = SECTION_LAYOUTS},
                           .layout = layout};
    TRY(expand_bodies(schedule));
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *stage = schedule->stages.items[i];
        if (stage->role != ROLE_LET || stage->reducer || !inlines(schedule, stage))
            continue;
        /* Only trying shows whether a reader would grow too large. */
        stage->place = PLACE_INLINE;
        if (expand_bodies(schedule).failed) {
            stage->place = PLACE_ROOT;
            TRY(expand_bodies(schedule));
        } else {
            sketch_compute_inline(loops, stage);
        }
    }
    return infer_bounds(schedule);
}
