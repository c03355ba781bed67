/* Ansor's CPU sketches: tiles that divide their extents, in the order SSRSRS, and annotations left
 * to a postprocessor. They are seldom the fastest, but assume nothing about the stage. */
#include "sketch/rules.h"

/* These are Ansor's own defaults. */
enum { LARGEST_INNERMOST = 64, TASKS_PER_THREAD = 16 };
#define UNROLL_LIMITS NUMBERS(0, 16, 64, 512)

enum { SPATIAL_LEVELS = 4, REDUCTION_LEVELS = 2 };
/* Unrolling two such axes gives at most 64 copies of the body. */
enum { LONGEST_CHOOSER = 8, MOST_CHOOSERS = 2 };

typedef struct {
    Sketcher *sketcher;
    int variant;
    bool more;                        /* some stage has this many variants */
    Text name;                        /* of the rules applied */
    Stages hosts;                     /* that a reduction is fused into, which sets their loops */
    const Stage *readers[MAX_STAGES]; /* by position: the new stage that took over its reads */
    bool holds[MAX_STAGES];           /* a producer may be computed in its loops */
} AnsorSketch;

static int choose(AnsorSketch *ansor, int count)
{
    ansor->more = ansor->more || ansor->variant < count;
    return ansor->variant % count;
}

/* `written` is `stage`, or the new stage that took over its loops. */
static void annotate(const Sketcher *sketcher, const Stage *stage, const Stage *written, bool root,
                     bool reduces)
{
    Builder builder = sketcher->loops;
    if (root)
        sketch_pragma(builder, written, "auto_parallel",
                      fixed((int64_t)TASKS_PER_THREAD * sketcher->target->threads));
    sketch_pragma(builder, written, "auto_vectorize", fixed(LARGEST_INNERMOST));
    if (reduces)
        sketch_pragma(builder, written, "auto_unroll_max_step",
                      chosen(sketch_number_knob(builder, stage, "unroll", UNROLL_LIMITS)));
}

static void write_tiling(Builder builder, const Stage *stage, const Stage *written)
{
    LoopList spatial[SPATIAL_LEVELS] = {0};
    LoopList reduction[REDUCTION_LEVELS] = {0};
    for (int axis = 0; axis < stage->axis_count; axis++) {
        LoopRef loop = axis_loop(written, axis);
        bool reduces = axis >= stage->rank;
        KnobRef factors =
            sketch_factors_knob(builder, stage, loop.name, stage->axes[axis].var->extent,
                                reduces ? REDUCTION_LEVELS : SPATIAL_LEVELS, LARGEST_INNERMOST);
        Split split = {{chosen(factors)}, {".0", ".1", reduces ? NULL : ".2", ".3"}};
        add_parts(reduces ? reduction : spatial, sketch_split(builder, loop, split));
    }
    sketch_reorder(
        builder, JOIN(spatial[0], spatial[1], reduction[0], spatial[2], reduction[1], spatial[3]));
}

/* Splits the host alike to one or two levels, and computes the tile at the last loop of those. */
static void write_fusion(const Sketcher *sketcher, const Stage *tiled, const Stage *host, int depth)
{
    Builder builder = sketcher->loops;
    LoopList levels[3] = {0};
    for (int axis = 0; axis < host->rank; axis++)
        add_parts(levels, sketch_follow_split(builder, axis_loop(host, axis),
                                              axis_loop(tiled, axis), depth + 1));
    sketch_reorder(builder, JOIN(levels[0], levels[1], levels[2]));
    sketch_compute_at(builder, tiled, levels[depth - 1].items[host->rank - 1]);
    annotate(sketcher, host, host, true, false);
}

static bool can_factor(const Sketcher *sketcher, const Stage *stage, bool tiled)
{
    int64_t spatial = extent_product(stage, 0, stage->rank);
    int64_t steps = extent_product(stage, stage->rank, stage->axis_count);
    if (!is_plain_reduction(stage) || is_data_dependent(stage, ANY_AXIS) || steps >= HUGE_EXTENT)
        return false;
    return tiled ? spatial <= steps &&
                       spatial <= (int64_t)TASKS_PER_THREAD * sketcher->target->threads
                 : steps > sketcher->target->threads;
}

static void write_rfactor(AnsorSketch *ansor, const Stage *stage, bool inner)
{
    const Sketcher *sketcher = ansor->sketcher;
    Builder builder = sketcher->loops;
    LoopRef all =
        sketch_fuse(builder, axis_loops(stage, stage->rank, stage->axis_count), "sum.all");
    KnobRef factors = sketch_factors_knob(builder, stage, "parts",
                                          extent_product(stage, stage->rank, stage->axis_count), 2,
                                          LARGEST_INNERMOST);
    LoopList parts = sketch_split(builder, all, (Split){{chosen(factors)}, {"sum.0", "sum.1"}});
    const Stage *partial = sketch_rfactor(builder, parts.items[inner], false);
    if (inner)
        sketch_reorder(
            builder, LOOPS(same_loop(partial, parts.items[0]), same_loop(partial, parts.items[1])));
    ansor->readers[stage_position(sketcher->schedule, stage)] = partial;
    annotate(sketcher, stage, partial, true, true);
    annotate(sketcher, stage, stage, true, false);
    text_add(&ansor->name, "-rfactor%d", inner);
}

static bool rule_multi_level_tiling(AnsorSketch *ansor, Stage *stage)
{
    Sketcher *sketcher = ansor->sketcher;
    if (!needs_tiling(sketcher->arena, stage) || is_data_dependent(stage, ANY_AXIS))
        return false;
    Stage *consumer = fusable_consumer(sketcher->schedule, stage);
    /* Alone, fused at one level or two, and then the two ways of rfactor. */
    int variant = choose(ansor, can_factor(sketcher, stage, true) ? 5 : 3);
    if (variant >= 3) {
        write_rfactor(ansor, stage, variant == 4);
        return true;
    }
    const Stage *tiled = stage;
    if (variant > 0 && (!consumer || HOLDS(ansor->hosts, consumer))) {
        tiled = sketch_cache_write(sketcher->loops, stage);
        consumer = stage;
        ansor->readers[stage_position(sketcher->schedule, stage)] = tiled;
    }
    write_tiling(sketcher->loops, stage, tiled);
    annotate(sketcher, stage, tiled, variant == 0, stage->reducer);
    if (variant > 0) {
        write_fusion(sketcher, tiled, consumer, variant);
        PUSH(sketcher->arena, ansor->hosts, consumer);
        text_add(&ansor->name, "-%s%d", consumer == stage ? "cache" : "fuse", variant);
    } else {
        text_add(&ansor->name, "-tile");
    }
    PUSH(sketcher->arena, ansor->hosts, stage);
    return true;
}

static bool rule_rfactor(AnsorSketch *ansor, Stage *stage)
{
    int variant = can_factor(ansor->sketcher, stage, false) ? choose(ansor, 3) : 0;
    if (variant > 0)
        write_rfactor(ansor, stage, variant == 2);
    return variant > 0;
}

/* Short axes that only choose among expressions are unrolled innermost, so the conditions fold. */
static bool rule_constant_conditions(AnsorSketch *ansor, Stage *stage)
{
    Sketcher *sketcher = ansor->sketcher;
    Values nodes = nodes_in(sketcher->arena, stage->expanded);
    LoopList plain = {0};
    LoopList choosing = {0};
    for (int axis = 0; axis < stage->rank; axis++) {
        const Var *var = stage->axes[axis].var;
        bool chooses = false;
        for (int i = 0; i < nodes.count && var->extent <= LONGEST_CHOOSER; i++) {
            const Value *test = nodes.items[i];
            chooses |= test->kind == VALUE_TEST && test->indices[0]->count == 1 &&
                       test->indices[0]->parts[0].term->var == var;
        }
        add_loop(chooses ? &choosing : &plain, axis_loop(stage, axis));
    }
    if (stage->reducer || choosing.count == 0 || choosing.count > MOST_CHOOSERS)
        return false;
    sketch_reorder(sketcher->loops, JOIN(plain, choosing));
    sketch_unroll(sketcher->loops, choosing);
    annotate(sketcher, stage, stage, true, false);
    text_add(&ansor->name, "-constant");
    return true;
}

/* The stage keeps its loops, and a knob chooses where it is computed. */
static void rule_skip(AnsorSketch *ansor, const Stage *stage)
{
    const Sketcher *sketcher = ansor->sketcher;
    annotate(sketcher, stage, stage, true, stage->reducer);
    Stages readers = stage_readers(sketcher->schedule, stage);
    if (stage->role == ROLE_OUTPUT || readers.count != 1)
        return;
    const Stage *reader = readers.items[0];
    const Stage *heir = ansor->readers[stage_position(sketcher->schedule, reader)];
    ansor->holds[stage_position(sketcher->schedule, reader)] = true;
    bool keeps_loops = stage->reducer || ansor->holds[stage_position(sketcher->schedule, stage)];
    KnobChoices places = keeps_loops ? KEYWORDS("root") : KEYWORDS("root", "inline");
    int positions = (reader->rank * (HOLDS(ansor->hosts, reader) ? 2 : 1)) - 1;
    for (int i = 0; i < positions; i++)
        add_loop_choice(sketcher->arena, &places, NULL, LOOPS(loop_at(sketcher->loops, reader, i)));
    KnobRef place = sketch_knob(sketcher->loops, stage, "location", places);
    sketch_compute_inline(when(sketcher->placements, place, "inline"), stage);
    sketch_compute_at(unless(unless(sketcher->placements, place, "root"), place, "inline"), stage,
                      chosen_loop(heir ? heir : reader, place));
}

/* The first that applies to a stage is final. */
static bool (*const rules[])(AnsorSketch *, Stage *) = {rule_multi_level_tiling, rule_rfactor,
                                                        rule_constant_conditions};

const char *write_ansor_sketch(Sketcher *sketcher, int variant)
{
    AnsorSketch ansor = {sketcher, variant, variant == 0, .name = {.arena = sketcher->arena}};
    text_add(&ansor.name, "ansor");
    Stages skipped = {0};
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        Stage *stage = sketcher->schedule->stages.items[i];
        bool done = !stage->body || stage->place == PLACE_INLINE || HOLDS(ansor.hosts, stage);
        for (int rule = 0; rule < COUNT(rules) && !done; rule++)
            done = rules[rule](&ansor, stage);
        if (!done)
            PUSH(sketcher->arena, skipped, stage);
    }
    for (int i = 0; i < skipped.count; i++)
        rule_skip(&ansor, skipped.items[i]);
    return ansor.more ? text_string(&ansor.name) : NULL;
}
