/* Ansor takes its steps only in a certain order: a stage is cached or factored before its loops are
 * touched, and placed and annotated after. So only the steps that add stages are written as they
 * come. All else is written last, from the finished schedule. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/bounds.h"
#include "schedule/step.h"
#include "tvm/numbering.h"
#include "tvm/translate.h"

/* A stage as the steps written so far leave it. */
typedef struct {
    Stage *stage;
    Loops loops;   /* NULL is a loop of one step that only Ansor has */
    json_t *maker; /* the step that made it a cache, or NULL */
} Known;

/* An `even` split is one of Ansor's if its tiles turn out to be all of one size. */
typedef struct {
    const Stage *stage;
    const Loop *whole;
    const char *step;
    int64_t tile;
} EvenSplit;

typedef struct {
    Arena *arena;
    Schedule *schedule;
    json_t *expressed;
    LIST(Known) stages; /* by Ansor's number */
    LIST(EvenSplit) even_splits;
    int layout;
    /* The step being written, and its stage. */
    Step step;
    int number;
    Loops reduced; /* of an rfactor: see ansor_partial_loops */
    const Loop *factor;
} Writer;

static int number_of(const Writer *writer, const Stage *stage)
{
    for (int i = 0; i < writer->stages.count; i++) {
        if (writer->stages.items[i].stage == stage)
            return i;
    }
    return -1;
}

static Error find_known(const Writer *writer, const char *name, Stage **stage)
{
    TRY(find_stage(writer->schedule, name, stage));
    return number_of(writer, *stage) < 0 ? failure("%s is not a stage that Ansor has", name)
                                         : success();
}

static Loops axis_loops(Arena *arena, const Stage *stage)
{
    Loops loops = {0};
    for (int i = 0; i < stage->axis_count; i++)
        PUSH(arena, loops, stage->axes[i].loop);
    return loops;
}

static json_t *add_step(const Writer *writer, json_t *step)
{
    json_array_append_new(writer->expressed, step);
    return step;
}

static Loops spliced(Arena *arena, const Loops *loops, int first, int count, const Loops *added)
{
    Loops result = {0};
    for (int i = 0; i < loops->count; i++) {
        for (int j = 0; i == first && j < added->count; j++)
            PUSH(arena, result, added->items[j]);
        if (i < first || i >= first + count)
            PUSH(arena, result, loops->items[i]);
    }
    return result;
}

/* Puts the stage's loops in `order`, and after them any that it leaves out. */
static void write_order(Writer *writer, int number, Loops order)
{
    Loops *loops = &writer->stages.items[number].loops;
    Loops whole = {order.items, order.count, 0}; /* so it is copied if it grows */
    for (int i = 0; i < loops->count; i++) {
        if (!HOLDS(order, loops->items[i]))
            PUSH(writer->arena, whole, loops->items[i]);
    }
    json_t *positions = json_array();
    bool moved = false;
    for (int i = 0; i < whole.count; i++) {
        json_array_append_new(positions, json_integer(POSITION_IN(*loops, whole.items[i])));
        moved |= whole.items[i] != loops->items[i];
    }
    if (moved)
        add_step(writer, json_pack("[siO]", "RE", number, positions));
    json_decref(positions);
    *loops = whole;
}

static void write_fuse(Writer *writer, int number, const Relation *fuse)
{
    Loops *loops = &writer->stages.items[number].loops;
    Loops order = {0}; /* Ansor fuses only neighbours */
    for (int i = 0; i < loops->count && loops->items[i] != fuse->parts.items[0]; i++) {
        if (!HOLDS(fuse->parts, loops->items[i]))
            PUSH(writer->arena, order, loops->items[i]);
    }
    for (int i = 0; i < fuse->parts.count; i++)
        PUSH(writer->arena, order, fuse->parts.items[i]);
    write_order(writer, number, order);
    int first = POSITION_IN(*loops, fuse->parts.items[0]);
    json_t *positions = json_array();
    for (int i = 0; i < fuse->parts.count; i++)
        json_array_append_new(positions, json_integer(first + i));
    add_step(writer, json_pack("[sio]", "FU", number, positions));
    Loop *whole = fuse->whole;
    *loops = spliced(writer->arena, loops, first, fuse->parts.count, &(Loops){&whole, 1, 1});
}

/* A split that follows another is written with its own lengths. */
static void write_split(Writer *writer, int number, const Relation *split)
{
    Known *known = &writer->stages.items[number];
    json_t *lengths = json_array();
    for (int i = 0; i < split->parts.count - 1; i++)
        json_array_append_new(lengths, json_integer(split->factors[i]));
    for (int i = 0; i < writer->even_splits.count; i++) {
        if (writer->even_splits.items[i].whole == split->whole)
            json_array_set_new(lengths, 0, json_integer(writer->even_splits.items[i].tile));
    }
    int position = POSITION_IN(known->loops, split->whole);
    json_int_t extent =
        loop_is_data_dependent(known->stage, split->whole) ? 0 : split->whole->extent;
    add_step(writer, json_pack("[siiIoi]", "SP", number, position, extent, lengths,
                               split->kind != SPLIT_OUTER));
    known->loops = spliced(writer->arena, &known->loops, position, 1, &split->parts);
}

static void write_relation(Writer *writer, int number, const Relation *relation)
{
    (relation->kind == FUSE ? write_fuse : write_split)(writer, number, relation);
}

static Error note_split(Writer *writer)
{
    const Relation *split =
        &writer->step.stage->relations.items[writer->step.stage->relations.count - 1];
    if (split->kind == SPLIT_EVEN)
        PUSH(writer->arena, writer->even_splits,
             (EvenSplit){writer->step.stage, split->whole, writer->schedule->step, 0});
    return success();
}

/* Gives a number to the stage that the step has put next to its subject. */
static Known *number_new_stage(Writer *writer, bool after, json_t *maker)
{
    const Schedule *schedule = writer->schedule;
    Stage *stage =
        schedule->stages.items[stage_position(schedule, writer->step.stage) + (after ? 1 : -1)];
    if (!after)
        writer->stages.items[writer->number].loops = axis_loops(writer->arena, writer->step.stage);
    PUSH(writer->arena, writer->stages, (Known){0});
    Known *added = &writer->stages.items[writer->number + after];
    for (Known *known = &writer->stages.items[writer->stages.count - 1]; known > added; known--)
        *known = known[-1];
    *added = (Known){stage, axis_loops(writer->arena, stage), maker};
    return added;
}

static Error begin_cache_read(Writer *writer)
{
    json_t *readers = json_array();
    add_step(writer, json_pack("[siso]", "CHR", writer->number, "local", readers));
    for (int i = 0; i < writer->step.words.count && !same_text(writer->step.words.items[i], "->");
         i++) {
        Stage *reader = NULL;
        if (same_text(writer->step.words.items[i], "as"))
            return failure("Ansor's copies keep their type");
        TRY(find_known(writer, writer->step.words.items[i], &reader));
        if (!stage_reads(writer->arena, reader, reader->body, writer->step.stage))
            return failure("Ansor's copies are for stages that read the tensor themselves");
        json_array_append_new(readers, json_integer(number_of(writer, reader)));
    }
    return success();
}

static Error end_cache_read(Writer *writer)
{
    number_new_stage(writer, true,
                     json_array_get(writer->expressed, json_array_size(writer->expressed) - 1));
    return success();
}

static Error end_cache_write(Writer *writer)
{
    number_new_stage(writer, false,
                     add_step(writer, json_pack("[sis]", "CHW", writer->number, "local")));
    return success();
}

/* Ansor factors a part of the split just before, so a loop that is whole is split by 1. */
static Error begin_rfactor(Writer *writer)
{
    Stage *stage = writer->step.stage;
    Loop *factor = NULL;
    TRY(step_loop(&writer->step, 0, &factor));
    TRY(stage_size_loops(stage, NULL));
    const Loops *loops = &writer->stages.items[writer->number].loops;
    if (HOLDS(*loops, NULL))
        return failure("Ansor cannot factor these partial results again");
    const Relation *last = NULL;
    for (int i = 0; i < stage->relations.count; i++) {
        const Relation *relation = &stage->relations.items[i];
        if (!relation->whole->reduces)
            continue;
        if (relation->kind == SPLIT_EVEN || !(relation->whole->axes & factor->axes) ||
            (last && (last->kind != FUSE || relation->kind == FUSE)))
            return failure("Ansor factors a reduction only after one fuse and one plain split of "
                           "that loop, at most");
        write_relation(writer, writer->number, relation);
        last = relation;
    }
    if (!last || last->kind == FUSE) {
        Loop *parts[] = {factor, NULL};
        write_split(writer, writer->number,
                    &(Relation){SPLIT_INNER, factor, {parts, 2, 2}, (const int64_t[]){1}});
    }
    writer->reduced = ansor_partial_loops(writer->arena, loops, factor);
    writer->factor = factor;
    return success();
}

static Error end_rfactor(Writer *writer)
{
    int position = POSITION_IN(writer->stages.items[writer->number].loops, writer->factor);
    Known *partial = number_new_stage(writer, false, NULL);
    int found = 0;
    TRY(find_loop(writer->schedule, partial->stage, writer->factor->name, &found));
    add_step(writer, json_pack("[siii]", "RF", writer->number, position, found));
    partial->loops.count = partial->stage->rank;
    for (int i = 0; i < writer->reduced.count; i++) {
        const Loop *loop = writer->reduced.items[i];
        if (loop)
            TRY(find_loop(writer->schedule, partial->stage, loop->name, &found));
        PUSH(writer->arena, partial->loops, loop ? partial->stage->loops.items[found] : NULL);
    }
    return success();
}

static Error begin_vectorize(Writer *writer)
{
    Loop *loop = NULL;
    TRY(step_loop(&writer->step, 0, &loop));
    return loop->reduces ? failure("Ansor cannot vectorise a reduction loop") : success();
}

static Error note_layout(Writer *writer)
{
    int option = 0;
    while (option < LAYOUT_COUNT - 1 &&
           !same_text(layout_modes[option], writer->step.words.items[0]))
        option++;
    if (writer->step.words.count > 1)
        return failure("Ansor's layouts keep their type");
    if (writer->layout && option && writer->layout != option)
        return failure("Ansor repacks all constants at the same time");
    writer->layout = option ? option : writer->layout;
    return success();
}

/* `begin` comes before kiln applies the step, and `end` after. A step with neither is written from
 * the finished schedule, or is implied. One that is not here has no counterpart. */
static const struct {
    const char *verb;
    Error (*begin)(Writer *writer);
    Error (*end)(Writer *writer);
} verbs[] = {
    {"split", NULL, note_split},
    {"cache_read", begin_cache_read, end_cache_read},
    {"cache_write", NULL, end_cache_write},
    {"rfactor", begin_rfactor, end_rfactor},
    {"rewrite_layout", NULL, note_layout},
    {"vectorize", begin_vectorize, NULL},
    {.verb = "follow_split"},
    {.verb = "follow_fused_split"},
    {.verb = "fuse"},
    {.verb = "reorder"},
    {.verb = "parallel"},
    {.verb = "unroll"},
    {.verb = "bind"},
    {.verb = "scope"},
    {.verb = "pragma"},
    {.verb = "storage_align"},
    {.verb = "compute_at"},
    {.verb = "compute_inline"},
    {.verb = "compute_root"},
    {.verb = "decompose_reduction"},
};

static Error write_step(Writer *writer, const char *line)
{
    Strings words = split_words(writer->arena, line);
    if (words.count == 0)
        return schedule_apply(writer->schedule, line);
    int row = 0;
    while (row < COUNT(verbs) && !same_text(verbs[row].verb, words.items[0]))
        row++;
    if (row == COUNT(verbs))
        return failure("Ansor has no step like %s", words.items[0]);
    writer->step = (Step){writer->schedule, .words = {words.items + 2, words.count - 2, 0}};
    TRY(find_known(writer, words.items[1], &writer->step.stage));
    writer->number = number_of(writer, writer->step.stage);
    if (verbs[row].begin)
        TRY(verbs[row].begin(writer));
    TRY(schedule_apply(writer->schedule, line));
    return verbs[row].end ? verbs[row].end(writer) : success();
}

/* Needs the extents that bounds inference gives. */
static Error settle_even_split(EvenSplit *split)
{
    for (int i = 0; i < split->stage->relations.count; i++) {
        const Relation *relation = &split->stage->relations.items[i];
        if (relation->whole != split->whole)
            continue;
        split->tile = split->stage->nest ? relation->parts.items[1]->extent : relation->factors[0];
        if (split->stage->nest && split->whole->extent % split->tile != 0)
            return failure("%s: Ansor's tiles are all of one size", split->step);
    }
    return success();
}

static Error write_loops(Writer *writer, int number)
{
    const Known *known = &writer->stages.items[number];
    Stage *stage = known->stage;
    if (!stage->body || stage->place == PLACE_INLINE)
        return success();
    TRY(stage_size_loops(stage, NULL));
    for (int i = 0; i < stage->alignments.count; i++) {
        const Alignment *alignment = &stage->alignments.items[i];
        add_step(writer,
                 json_pack("[siiII]", "SA", number, POSITION_IN(known->loops, alignment->loop),
                           (json_int_t)alignment->factor, (json_int_t)alignment->offset));
    }
    for (int i = 0; i < stage->relations.count; i++)
        write_relation(writer, number, &stage->relations.items[i]);
    write_order(writer, number, stage->loops);
    return success();
}

static Error write_place(const Writer *writer, int number)
{
    const Known *known = &writer->stages.items[number];
    const Stage *stage = known->stage;
    if (stage->place == PLACE_INLINE && HOLDS(known->loops, NULL))
        return failure("%s: Ansor cannot inline partial results", stage->placed_by);
    if (stage->place == PLACE_INLINE)
        add_step(writer, json_pack("[si]", "CI", number));
    if (stage->place != PLACE_AT)
        return success();
    if (number_of(writer, stage->host) < 0)
        return failure("%s: %s is not a stage that Ansor has", stage->placed_by, stage->host->name);
    add_step(writer, json_pack("[siii]", "CA", number, number_of(writer, stage->host),
                               loop_position(stage->host, stage->at)));
    if (!schedule_is_for_gpu(writer->schedule) || !stage_is_shared(stage))
        return success();
    if (known->maker)
        json_array_set_new(known->maker, 2, json_string("shared"));
    else if (stage->scoped_by)
        return failure("%s: Ansor gives a scope only to a cache", stage->scoped_by);
    return success();
}

static void write_marks(const Writer *writer, int number)
{
    const Stage *stage = writer->stages.items[number].stage;
    int64_t written = 0;
    for (int i = 0; i < stage->loops.count && stage->body && stage->place != PLACE_INLINE; i++) {
        const Loop *loop = stage->loops.items[i];
        int64_t limit = larger(loop->unroll_limit, stage->unroll_limit);
        for (int kind = 1; kind < ANNOTATION_COUNT; kind++) {
            if (annotations[kind].mark == loop->mark &&
                (loop->mark != MARK_BIND || same_text(annotations[kind].word, loop->detail)))
                add_step(writer, json_pack("[siii]", "AN", number, i, kind));
        }
        if (limit > written)
            add_step(writer,
                     json_pack("[siio]", "PR", number, i,
                               json_sprintf("auto_unroll_max_step$%lld", (long long)limit)));
        written = larger(limit, written);
    }
}

static Error write_finished(Writer *writer)
{
    TRY(infer_bounds(writer->schedule));
    for (int i = 0; i < writer->even_splits.count; i++)
        TRY(settle_even_split(&writer->even_splits.items[i]));
    for (int i = 0; i < writer->stages.count; i++)
        TRY(write_loops(writer, i));
    for (int i = writer->stages.count - 1; i >= 0; i--)
        TRY(write_place(writer, i));
    for (int i = 0; i < writer->stages.count; i++)
        write_marks(writer, i);
    return success();
}

Error express_in_ansor(Arena *arena, const Task *task, const Strings *steps, json_t *expressed,
                       int *layout)
{
    if (task->workload->sizes.count > 0)
        return failure("Ansor's shapes are fixed, and %s is given on every call",
                       task->workload->sizes.items[0].name);
    /* From here on, the steps are known to be legal. */
    Schedule *legal = NULL;
    TRY(schedule_replay(arena, task, steps, &legal));
    Writer writer = {arena, schedule_new(arena, task), .expressed = expressed};
    Stages stages = ansor_stages(writer.schedule, false);
    for (int i = 0; i < stages.count; i++)
        PUSH(arena, writer.stages,
             (Known){stages.items[i], axis_loops(arena, stages.items[i]), NULL});
    for (int i = 0; i < steps->count; i++) {
        Error error = write_step(&writer, steps->items[i]);
        if (error.failed)
            return failure("step %d `%s`: %s", i + 1, steps->items[i], error.message);
    }
    *layout = writer.layout;
    return write_finished(&writer);
}
