/* Ansor's CPU sketches: tiles that divide their extents, in the order SSRSRS, and annotations left
 * to a postprocessor. They are seldom the fastest, but assume nothing about the stage. */
#include "base/integer.h"
#include "sketch/writer.h"

#include <inttypes.h>

enum { LARGEST_INNERMOST = 64, TASKS_PER_THREAD = 16 };

typedef struct {
    Writer *writer;
    int variant;
    bool more;                       /* some stage has this many variants */
    Text name;                       /* of the rules applied */
    Stages hosts;                    /* that a reduction is fused into, which sets their loops */
    const char *readers[MAX_STAGES]; /* by position: the new stage that took over its reads */
    bool holds[MAX_STAGES];          /* a producer may be computed in its loops */
} Sketcher;

static bool has_data_dependent_extent(const Stage *stage)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        if (is_data_dependent(stage, i))
            return true;
    }
    return false;
}

static int choose(Sketcher *sketcher, int count)
{
    sketcher->more = sketcher->more || sketcher->variant < count;
    return sketcher->variant % count;
}

static void say_annotations(Writer *writer, const Stage *stage, const char *name, bool root,
                            bool reduces)
{
    if (root)
        say(writer, &writer->lines, "pragma %s auto_parallel %d", name,
            TASKS_PER_THREAD * writer->target->threads);
    say(writer, &writer->lines, "pragma %s auto_vectorize %d", name, LARGEST_INNERMOST);
    if (reduces)
        say(writer, &writer->lines, "pragma %s auto_unroll_max_step %s", name,
            say_knob(writer, stage, "unroll", "0, 16, 64, 512"));
}

static void add_level(Text *order, const Stage *stage, int first, int end, int level)
{
    for (int axis = first; axis < end; axis++)
        text_add(order, " %s.%d", axis_name(stage, axis), level);
}

/* `name` has the axes of `stage`. */
static void say_tiling(Writer *writer, const Stage *stage, const char *name)
{
    for (int axis = 0; axis < stage->axis_count; axis++) {
        const char *loop = axis_name(stage, axis);
        int parts = axis < stage->rank ? 4 : 2;
        say(writer, &writer->lines, "knob %s/%s = factors(%" PRId64 ", %d, %d)", stage->name, loop,
            stage->axes[axis].var->extent, parts, LARGEST_INNERMOST);
        Text names = {.arena = writer->arena};
        for (int level = 0; level < parts; level++)
            add_level(&names, stage, axis, axis + 1, level);
        say(writer, &writer->lines, "split %s %s %s/%s ->%s", name, loop, stage->name, loop,
            text_string(&names));
    }
    Text order = {.arena = writer->arena};
    int levels[2] = {0};
    for (const char *kind = "SSRSRS"; *kind; kind++) {
        bool reduces = *kind == 'R';
        add_level(&order, stage, reduces ? stage->rank : 0,
                  reduces ? stage->axis_count : stage->rank, levels[reduces]++);
    }
    say(writer, &writer->lines, "reorder %s%s", name, text_string(&order));
}

/* Splits the consumer alike to one or two levels, and computes the tile at the last loop of those.
 */
static void say_fusion(Writer *writer, const Stage *stage, const char *name, const Stage *host,
                       int levels)
{
    Text order = {.arena = writer->arena};
    for (int axis = 0; axis < host->rank; axis++) {
        Text names = {.arena = writer->arena};
        for (int level = 0; level <= levels; level++)
            add_level(&names, host, axis, axis + 1, level);
        say(writer, &writer->lines, "follow_split %s %s %s %s ->%s", host->name,
            axis_name(host, axis), name, axis_name(stage, axis), text_string(&names));
    }
    for (int level = 0; level <= levels; level++)
        add_level(&order, host, 0, host->rank, level);
    say(writer, &writer->lines, "reorder %s%s", host->name, text_string(&order));
    say(writer, &writer->lines, "compute_at %s %s %s.%d", name, host->name,
        axis_name(host, host->rank - 1), levels - 1);
    say_annotations(writer, host, host->name, true, false);
}

static bool is_host(const Sketcher *sketcher, const Stage *stage)
{
    for (int i = 0; i < sketcher->hosts.count; i++) {
        if (sketcher->hosts.items[i] == stage)
            return true;
    }
    return false;
}

static bool can_factor(const Writer *writer, const Stage *stage, bool tiled)
{
    int64_t spatial = extent_product(stage, 0, stage->rank);
    int64_t steps = extent_product(stage, stage->rank, stage->axis_count);
    if (!stage->reducer || has_data_dependent_extent(stage) || steps >= 1 << 30)
        return false;
    return tiled
               ? spatial <= steps && spatial <= (int64_t)TASKS_PER_THREAD * writer->target->threads
               : steps > writer->target->threads;
}

static void say_rfactor(Sketcher *sketcher, const Stage *stage, bool inner)
{
    Writer *writer = sketcher->writer;
    Text loops = {.arena = writer->arena};
    for (int axis = stage->rank; axis < stage->axis_count; axis++)
        text_add(&loops, " %s", axis_name(stage, axis));
    const char *name = stage->name;
    say(writer, &writer->lines, "fuse %s%s -> sum.all", name, text_string(&loops));
    say(writer, &writer->lines, "knob %s/parts = factors(%" PRId64 ", 2, %d)", name,
        extent_product(stage, stage->rank, stage->axis_count), LARGEST_INNERMOST);
    say(writer, &writer->lines, "split %s sum.all %s/parts -> sum.0 sum.1", name, name);
    say(writer, &writer->lines, "rfactor %s sum.%d -> %s.partial", name, inner, name);
    if (inner)
        say(writer, &writer->lines, "reorder %s.partial sum.0 sum.1", name);
    const char *partial = arena_format(writer->arena, "%s.partial", name);
    sketcher->readers[stage_position(writer->schedule, stage)] = partial;
    say_annotations(writer, stage, partial, true, true);
    say_annotations(writer, stage, name, true, false);
    text_add(&sketcher->name, "-rfactor%d", inner);
}

static bool rule_multi_level_tiling(Sketcher *sketcher, Stage *stage)
{
    Writer *writer = sketcher->writer;
    if (!needs_tiling(writer->arena, stage) || has_data_dependent_extent(stage))
        return false;
    Stage *consumer = fusable_consumer(writer->schedule, stage);
    int variant = choose(sketcher, can_factor(writer, stage, true) ? 5 : 3);
    if (variant >= 3) {
        say_rfactor(sketcher, stage, variant == 4);
        return true;
    }
    const char *name = stage->name;
    if (variant > 0 && (!consumer || is_host(sketcher, consumer))) {
        name = arena_format(writer->arena, "%s.local", name);
        say(writer, &writer->lines, "cache_write %s -> %s", stage->name, name);
        consumer = stage;
        sketcher->readers[stage_position(writer->schedule, stage)] = name;
    }
    say_tiling(writer, stage, name);
    say_annotations(writer, stage, name, variant == 0, stage->reducer);
    if (variant > 0) {
        say_fusion(writer, stage, name, consumer, variant);
        PUSH(writer->arena, sketcher->hosts, consumer);
    }
    PUSH(writer->arena, sketcher->hosts, stage);
    text_add(&sketcher->name,
             variant == 0        ? "-tile"
             : consumer == stage ? "-cache%d"
                                 : "-fuse%d",
             variant);
    return true;
}

static bool rule_rfactor(Sketcher *sketcher, Stage *stage)
{
    int variant = can_factor(sketcher->writer, stage, false) ? choose(sketcher, 3) : 0;
    if (variant > 0)
        say_rfactor(sketcher, stage, variant == 2);
    return variant > 0;
}

typedef struct {
    const Stage *stage;
    uint32_t axes;
} Choosers;

static void note_chooser(const Value *value, void *context)
{
    Choosers *choosers = context;
    for (int axis = 0;
         value->kind == VALUE_TEST && value->indices[0]->count == 1 && axis < choosers->stage->rank;
         axis++) {
        const Var *var = choosers->stage->axes[axis].var;
        if (value->indices[0]->parts[0].term->var == var && var->extent <= 8)
            choosers->axes |= 1U << axis;
    }
}

/* Short axes that only choose among expressions are unrolled innermost, so the conditions fold. */
static bool rule_constant_conditions(Sketcher *sketcher, Stage *stage)
{
    Writer *writer = sketcher->writer;
    Choosers choosers = {stage, 0};
    visit_value(stage->expanded, note_chooser, &choosers);
    if (stage->reducer || !choosers.axes || __builtin_popcount(choosers.axes) > 2)
        return false;
    Text loops[2] = {{.arena = writer->arena}, {.arena = writer->arena}};
    for (int axis = 0; axis < stage->rank; axis++)
        text_add(&loops[(choosers.axes >> axis) & 1], " %s", axis_name(stage, axis));
    say(writer, &writer->lines, "reorder %s%s%s", stage->name, text_string(&loops[0]),
        text_string(&loops[1]));
    say(writer, &writer->lines, "unroll %s%s", stage->name, text_string(&loops[1]));
    say_annotations(writer, stage, stage->name, true, false);
    text_add(&sketcher->name, "-constant");
    return true;
}

/* The stage keeps its loops, and a knob chooses where it is computed. */
static bool rule_skip(Sketcher *sketcher, Stage *stage)
{
    Writer *writer = sketcher->writer;
    say_annotations(writer, stage, stage->name, true, stage->reducer);
    Stages readers = stage_readers(writer->schedule, stage);
    if (stage->role == ROLE_OUTPUT || readers.count != 1)
        return true;
    const Stage *reader = readers.items[0];
    const char *heir = sketcher->readers[stage_position(writer->schedule, reader)];
    Text places = {.arena = writer->arena};
    sketcher->holds[stage_position(writer->schedule, reader)] = true;
    bool keeps_loops = stage->reducer || sketcher->holds[stage_position(writer->schedule, stage)];
    text_add(&places, keeps_loops ? "root" : "root, inline");
    for (int position = 0; position < reader->rank * (is_host(sketcher, reader) ? 2 : 1) - 1;
         position++)
        text_add(&places, ", @%d", position);
    const char *knob = say_knob(writer, stage, "location", text_string(&places));
    say(writer, &writer->placements, "if %s == inline: compute_inline %s", knob, stage->name);
    say(writer, &writer->placements, "if %s != root and %s != inline: compute_at %s %s %s", knob,
        knob, stage->name, heir ? heir : reader->name, knob);
    return true;
}

/* The first that applies to a stage is final. */
static bool (*const rules[])(Sketcher *, Stage *) = {rule_multi_level_tiling, rule_rfactor,
                                                     rule_constant_conditions};

bool write_ansor_sketch(Writer *writer, int variant, const char **name)
{
    Sketcher sketcher = {writer, variant, variant == 0, .name = {.arena = writer->arena}};
    text_add(&sketcher.name, "ansor");
    Stages skipped = {0};
    for (int i = 0; i < writer->schedule->stages.count; i++) {
        Stage *stage = writer->schedule->stages.items[i];
        bool done = !stage->body || stage->place == PLACE_INLINE || is_host(&sketcher, stage);
        for (int rule = 0; rule < COUNT(rules) && !done; rule++)
            done = rules[rule](&sketcher, stage);
        if (!done)
            PUSH(writer->arena, skipped, stage);
    }
    for (int i = 0; i < skipped.count; i++)
        rule_skip(&sketcher, skipped.items[i]);
    *name = text_string(&sketcher.name);
    return sketcher.more;
}
