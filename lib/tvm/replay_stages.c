/* Ansor's steps that move or add a stage, in terms of kiln's. */
#include "base/text.h"
#include "schedule/step.h"
#include "tvm/numbering.h"
#include "tvm/replay.h"

#include <inttypes.h>

Error apply_compute_root(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    return stage->place == PLACE_ROOT ? success() : APPLY(replay, "compute_root %s", stage->name);
}

Error apply_compute_inline(Replay *replay)
{
    return APPLY(replay, "compute_inline %s", replay->subject->stage->name);
}

Error apply_compute_at(Replay *replay)
{
    AnsorStage *host = NULL;
    Iterator *iterator = NULL;
    TRY(find_numbered_stage(replay, number_at(replay, 2), &host));
    TRY(find_iterator(host, number_at(replay, 3), &iterator));
    /* Inside a made-up loop of one step is the same as just before it. */
    const Stage *stage = iterator->loop ? host->stage : host->stage->host;
    const Loop *loop = iterator->loop ? iterator->loop : host->stage->at;
    return stage ? APPLY(replay, "compute_at %s %s %s", replay->subject->stage->name, stage->name,
                         loop->name)
                 : apply_compute_root(replay);
}

static const char *unused_name(const Replay *replay, const char *suffix)
{
    const char *base = arena_format(replay->arena, "%s.%s", replay->subject->stage->name, suffix);
    const char *name = base;
    Stage *known = NULL;
    for (int number = 2; !find_stage(replay->schedule, name, &known).failed; number++)
        name = arena_format(replay->arena, "%s%d", base, number);
    return name;
}

/* Applies a step that adds the stage `name`, which Ansor puts `after` the subject, or before. */
static Error add_named_stage(Replay *replay, const char *step, const char *name, bool after,
                             AnsorStage **added)
{
    Stage *stage = NULL;
    TRY(APPLY(replay, "%s -> %s", step, name));
    TRY(find_stage(replay->schedule, name, &stage));
    *added = replay_add_stage(replay, stage, (int)number_at(replay, 1) + after);
    if (!after)
        reset_iterators(replay, replay->subject);
    return success();
}

/* A scope other than these is one that only TVM's back ends know, and holds the same values. */
static Error add_cache(Replay *replay, const char *step, bool after)
{
    const char *scope = json_string_value(step_field(replay, 2));
    bool known = same_text(scope, "shared") || same_text(scope, "local");
    const char *name = unused_name(replay, known ? scope : "cache");
    AnsorStage *added = NULL;
    TRY(add_named_stage(replay, step, name, after, &added));
    added->scope = known ? scope : NULL;
    return success();
}

Error apply_cache_read(Replay *replay)
{
    Integers readers = list_at(replay, 3);
    Text step = {.arena = replay->arena};
    text_add(&step, "cache_read %s", replay->subject->stage->name);
    for (int i = 0; i < readers.count; i++) {
        AnsorStage *reader = NULL;
        TRY(find_numbered_stage(replay, readers.items[i], &reader));
        text_add(&step, " %s", reader->stage->name);
    }
    return add_cache(replay, step.data, true);
}

/* Ansor gives the stage fresh loops, where kiln would keep the spatial ones as they are. */
static Error check_spatial_untouched(const Stage *stage)
{
    for (int i = 0; i < stage->rank; i++) {
        if (loop_position(stage, stage->axes[i].loop) != i)
            return failure("earlier steps have changed the spatial loops of %s", stage->name);
    }
    return success();
}

Error apply_cache_write(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    TRY(check_spatial_untouched(stage));
    return add_cache(replay, arena_format(replay->arena, "cache_write %s", stage->name), false);
}

Error apply_rfactor(Replay *replay)
{
    const Stage *stage = replay->subject->stage;
    Iterator *iterator = NULL;
    TRY(check_spatial_untouched(stage));
    TRY(find_iterator(replay->subject, number_at(replay, 2), &iterator));
    if (!iterator->loop)
        return failure("that is not a reduction loop");
    Loops reduced = ansor_partial_loops(replay->arena, &stage->loops, iterator->loop);
    int64_t position = number_at(replay, 3);
    AnsorStage *partial = NULL;
    TRY(add_named_stage(replay,
                        arena_format(replay->arena, "rfactor %s %s %" PRId64, stage->name,
                                     iterator->loop->name,
                                     position < 0 ? position + stage->rank + 1 : position),
                        unused_name(replay, "rf"), false, &partial));
    Text order = {.arena = replay->arena};
    bool moved = false;
    for (int i = 0; i < reduced.count; i++) {
        text_add(&order, " %s", reduced.items[i]->name);
        moved |= !same_text(reduced.items[i]->name,
                            partial->stage->loops.items[partial->stage->rank + i]->name);
    }
    if (moved)
        TRY(APPLY(replay, "reorder %s%s", partial->stage->name, order.data));
    reset_iterators(replay, partial);
    return success();
}
