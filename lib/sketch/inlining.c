/* Which stages are computed again wherever they are read. Sizes count a body's nodes. */
#include "sketch/rules.h"

struct InlineRule {
    int cheap;     /* the largest body that is cheap to repeat */
    int read_once; /* such a body costs nothing to inline, until its reader is slow to compile */
    bool repeats_functions, strict;
};

/* On a GPU, arithmetic costs little beside a launch and a trip through memory. */
const InlineRule cpu_inlining = {.cheap = 48, .read_once = 960};
const InlineRule gpu_inlining = {.cheap = 64, .read_once = 1024, .repeats_functions = true};
const InlineRule ansor_inlining = {.cheap = 48, .strict = true};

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

static bool inlines(const InlineRule *rule, const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    const Value *body = stage->expanded;
    if (body->size < rule->read_once && fusable_consumer(schedule, stage))
        return true;
    if (body->size > rule->cheap ||
        (contents_of(arena, body).costly_function && !rule->repeats_functions))
        return false;
    return rule->strict ? is_strictly_inlinable(arena, stage)
                        : count_reads(schedule, stage) <= FEW_LOADS ||
                              loads_in(arena, body).count <= FEW_LOADS;
}

Error start_sketcher(Arena *arena, const Task *task, const char *layout, const InlineRule *rule,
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
        if (stage->role != ROLE_LET || stage->reducer || !inlines(rule, schedule, stage))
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
