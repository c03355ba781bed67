/* Steps that change the lists of stages and loops are written as they come. Places, marks and
 * pragmas are written last, from the finished schedule: Ansor would forget or refuse those that
 * stood before some of its steps. */
#include "tvm/express.h"

#include "base/text.h"
#include "schedule/bounds.h"
#include "schedule/step.h"
#include "tvm/numbering.h"

/* An `even` split is one of Ansor's if its tiles turn out to be all of one size. */
typedef struct {
    Relation relation;
    json_t *lengths;
    const char *step;
} EvenSplit;

typedef struct {
    Arena *arena;
    Schedule *schedule;
    json_t *expressed;
    Stages stages; /* by Ansor's number */
    Stages reshaped; /* for each step written: the stage that it made or changed, or NULL */
    LIST(EvenSplit) even_splits;
    int layout; /* -1 until a step chooses */
    /* The step being written, and what it found. */
    Strings words;
    Stage *stage;
    int number;
    Loops loops;
} Writer;

static int number_of(const Writer *writer, const Stage *stage)
{
    for (int i = 0; i < writer->stages.count; i++) {
        if (writer->stages.items[i] == stage)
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

static void add_step(Writer *writer, Stage *reshaped, json_t *step)
{
    json_array_append_new(writer->expressed, step);
    PUSH(writer->arena, writer->reshaped, reshaped);
}

static int position_among(const Loops *loops, const Loop *loop)
{
    int position = 0;
    while (position < loops->count && loops->items[position] != loop)
        position++;
    return position;
}

static const Relation *last_relation(const Stage *stage)
{
    return &stage->relations.items[stage->relations.count - 1];
}

/* A split that follows another is written with its own lengths. */
static Error write_split(Writer *writer)
{
    const Relation *split = last_relation(writer->stage);
    json_t *lengths = json_array();
    for (int i = 0; i < split->parts.count - 1; i++)
        json_array_append_new(lengths, json_integer(split->factors[i]));
    bool sized = !stage_size_loops(writer->stage, NULL).failed &&
                 !loop_is_steered(writer->stage, split->whole);
    add_step(writer, writer->stage,
             json_pack("[siiIoi]", "SP", writer->number,
                       position_among(&writer->loops, split->whole),
                       (json_int_t)(sized ? split->whole->extent : 0), lengths,
                       split->kind != SPLIT_OUTER));
    if (split->kind == SPLIT_EVEN)
        PUSH(writer->arena, writer->even_splits,
             (EvenSplit){*split, lengths, writer->schedule->step});
    return success();
}

static json_t *positions(const Loops *loops, const Loops *among)
{
    json_t *list = json_array();
    for (int i = 0; i < loops->count; i++)
        json_array_append_new(list, json_integer(position_among(among, loops->items[i])));
    return list;
}

static Error write_fuse(Writer *writer)
{
    add_step(writer, writer->stage,
             json_pack("[sio]", "FU", writer->number,
                       positions(&last_relation(writer->stage)->parts, &writer->loops)));
    return success();
}

/* From the order `before` to the one that the stage has. */
static void write_order(Writer *writer, Stage *stage, const Loops *before)
{
    bool moved = false;
    for (int i = 0; i < before->count; i++)
        moved |= before->items[i] != stage->loops.items[i];
    if (moved)
        add_step(writer, stage,
                 json_pack("[sio]", "RE", number_of(writer, stage), positions(&stage->loops, before)));
}

static Error write_reorder(Writer *writer)
{
    write_order(writer, writer->stage, &writer->loops);
    return success();
}

/* Gives a number to the stage that the step has put next to its subject. */
static Stage *number_new_stage(Writer *writer, bool after)
{
    const Schedule *schedule = writer->schedule;
    Stage *added = schedule->stages.items[stage_position(schedule, writer->stage) + (after ? 1 : -1)];
    PUSH(writer->arena, writer->stages, added);
    for (int i = writer->stages.count - 1; i > writer->number + after; i--)
        writer->stages.items[i] = writer->stages.items[i - 1];
    writer->stages.items[writer->number + after] = added;
    return added;
}

static Error check_cache_read(Writer *writer)
{
    for (int i = 2; i < writer->words.count && !same_text(writer->words.items[i], "->"); i++) {
        Stage *reader = NULL;
        if (same_text(writer->words.items[i], "as"))
            return failure("Ansor's copies keep their type");
        TRY(find_known(writer, writer->words.items[i], &reader));
        if (!stage_reads(writer->arena, reader, reader->body, writer->stage))
            return failure("Ansor's copies are for stages that read the tensor themselves");
    }
    return success();
}

static Error write_cache_read(Writer *writer)
{
    json_t *readers = json_array();
    for (int i = 2; i < writer->words.count && !same_text(writer->words.items[i], "->"); i++) {
        Stage *reader = NULL;
        if (!find_stage(writer->schedule, writer->words.items[i], &reader).failed)
            json_array_append_new(readers, json_integer(number_of(writer, reader)));
    }
    add_step(writer, number_new_stage(writer, true),
             json_pack("[siso]", "CHR", writer->number, "local", readers));
    return success();
}

static const char *kind_of_step(const Writer *writer, int position)
{
    return json_string_value(json_array_get(json_array_get(writer->expressed, (size_t)position), 0));
}

static bool reshapes(const Writer *writer, int position)
{
    const char *kind = kind_of_step(writer, position);
    return writer->reshaped.items[position] == writer->stage && kind[0] != 'C';
}

static Error check_cache_write(Writer *writer)
{
    for (int i = 0; i < writer->reshaped.count; i++) {
        if (reshapes(writer, i))
            return failure("Ansor's write cache comes before any step on the stage's loops");
    }
    return success();
}

static Error write_cache_write(Writer *writer)
{
    add_step(writer, number_new_stage(writer, false),
             json_pack("[sis]", "CHW", writer->number, "local"));
    return success();
}

static Error check_rfactor(Writer *writer)
{
    const char *rule = "Ansor factors only a part of the split just before, which may follow a fuse";
    int last = writer->reshaped.count - 1;
    int position = 0;
    TRY(find_loop(writer->schedule, writer->stage, writer->words.items[2], &position));
    if (last < 0 || !reshapes(writer, last) || !same_text(kind_of_step(writer, last), "SP"))
        return failure("%s", rule);
    const Relation *split = last_relation(writer->stage);
    if (split->kind == SPLIT_EVEN ||
        position_among(&split->parts, writer->loops.items[position]) == split->parts.count)
        return failure("%s", rule);
    for (int i = 0; i < last; i++) {
        if (reshapes(writer, i) && (i < last - 1 || !same_text(kind_of_step(writer, i), "FU") ||
                                    split[-1].whole != split->whole))
            return failure("%s", rule);
    }
    return success();
}

static Error write_rfactor(Writer *writer)
{
    Stage before = *writer->stage;
    before.loops = writer->loops;
    int position = 0;
    TRY(find_loop(writer->schedule, &before, writer->words.items[2], &position));
    const Loop *factor = before.loops.items[position];
    Stage *partial = number_new_stage(writer, false);
    int axis = 0;
    TRY(find_loop(writer->schedule, partial, factor->name, &axis));
    /* Both stages have fresh loops now. */
    for (int i = 0; i < writer->reshaped.count; i++)
        writer->reshaped.items[i] = reshapes(writer, i) ? NULL : writer->reshaped.items[i];
    add_step(writer, NULL, json_pack("[siii]", "RF", writer->number, position, axis));

    Loops reduced = ansor_partial_loops(writer->arena, &before, factor);
    Loops order = {0};
    for (int i = 0; i < partial->loops.count; i++) {
        position = i;
        if (i >= partial->rank)
            TRY(find_loop(writer->schedule, partial, reduced.items[i - partial->rank]->name,
                          &position));
        PUSH(writer->arena, order, partial->loops.items[position]);
    }
    write_order(writer, partial, &order);
    return success();
}

static Error check_vectorize(Writer *writer)
{
    int position = 0;
    TRY(find_loop(writer->schedule, writer->stage, writer->words.items[2], &position));
    return writer->loops.items[position]->reduces
               ? failure("Ansor cannot vectorise a reduction loop")
               : success();
}

/* An axis may be split later, so its alignment is written at once. */
static Error write_alignment(Writer *writer)
{
    const Alignment *alignment = &writer->stage->alignments.items[writer->stage->alignments.count - 1];
    int position = loop_position(writer->stage, alignment->loop);
    if (position < 0)
        return failure("Ansor aligns an axis only before it is split or fused");
    add_step(writer, writer->stage,
             json_pack("[siiII]", "SA", writer->number, position, (json_int_t)alignment->factor,
                       (json_int_t)alignment->offset));
    return success();
}

static Error write_layout(Writer *writer)
{
    int option = 0;
    while (option < LAYOUT_COUNT - 1 && !same_text(layout_modes[option], writer->words.items[2]))
        option++;
    if (writer->words.count > 3)
        return failure("Ansor's layouts keep their type");
    if (writer->layout >= 0 && writer->layout != option)
        return failure("Ansor has one layout option for all constants");
    writer->layout = option;
    return success();
}

/* `check` comes before kiln applies the step, and `write` after. A step with neither is written
 * from the finished schedule, or is implied. One that is not here has no counterpart. */
static const struct {
    const char *verb;
    Error (*check)(Writer *writer);
    Error (*write)(Writer *writer);
} verbs[] = {
    {"split", NULL, write_split},
    {"follow_split", NULL, write_split},
    {"follow_fused_split", NULL, write_split},
    {"fuse", NULL, write_fuse},
    {"reorder", NULL, write_reorder},
    {"cache_read", check_cache_read, write_cache_read},
    {"cache_write", check_cache_write, write_cache_write},
    {"rfactor", check_rfactor, write_rfactor},
    {"rewrite_layout", NULL, write_layout},
    {"vectorize", check_vectorize, NULL},
    {"parallel", NULL, NULL},
    {"unroll", NULL, NULL},
    {"bind", NULL, NULL},
    {"scope", NULL, NULL},
    {"pragma", NULL, NULL},
    {"storage_align", NULL, write_alignment},
    {"compute_at", NULL, NULL},
    {"compute_inline", NULL, NULL},
    {"compute_root", NULL, NULL},
    {"decompose_reduction", NULL, NULL},
};

static Error write_step(Writer *writer, const char *line)
{
    writer->words = split_words(writer->arena, line);
    if (writer->words.count == 0)
        return schedule_apply(writer->schedule, line);
    int row = 0;
    while (row < COUNT(verbs) && !same_text(verbs[row].verb, writer->words.items[0]))
        row++;
    if (row == COUNT(verbs))
        return failure("Ansor has no step like %s", writer->words.items[0]);
    TRY(find_known(writer, writer->words.items[1], &writer->stage));
    writer->number = number_of(writer, writer->stage);
    writer->loops = (Loops){0};
    for (int i = 0; i < writer->stage->loops.count; i++)
        PUSH(writer->arena, writer->loops, writer->stage->loops.items[i]);
    if (verbs[row].check)
        TRY(verbs[row].check(writer));
    TRY(schedule_apply(writer->schedule, line));
    return verbs[row].write ? verbs[row].write(writer) : success();
}

static Error settle_even_splits(const Writer *writer)
{
    for (int i = 0; i < writer->even_splits.count; i++) {
        const EvenSplit *split = &writer->even_splits.items[i];
        int64_t tile = split->relation.parts.items[1]->extent;
        if (tile < 1 || split->relation.whole->extent % tile != 0)
            return failure("%s: Ansor's tiles are all of one size", split->step);
        json_array_set_new(split->lengths, 0, json_integer(tile));
    }
    return success();
}

static int annotation_of(const Loop *loop)
{
    for (int i = 1; i < ANNOTATION_COUNT; i++) {
        if (annotations[i].mark == loop->mark &&
            (loop->mark != MARK_BIND || same_text(annotations[i].word, loop->detail)))
            return i;
    }
    return 0;
}

static void write_marks(Writer *writer, const Stage *stage, int number)
{
    int64_t written = 0;
    for (int i = 0; i < stage->loops.count; i++) {
        const Loop *loop = stage->loops.items[i];
        int64_t limit =
            loop->unroll_limit > stage->unroll_limit ? loop->unroll_limit : stage->unroll_limit;
        if (annotation_of(loop))
            add_step(writer, NULL, json_pack("[siii]", "AN", number, i, annotation_of(loop)));
        if (limit > written)
            add_step(writer, NULL,
                     json_pack("[siio]", "PR", number, i,
                               json_sprintf("auto_unroll_max_step$%lld", (long long)limit)));
        written = limit > written ? limit : written;
    }
}

/* A copy's scope is part of the step that makes it, and any other stage's follows from its place. */
static void write_scopes(const Writer *writer)
{
    for (int i = 0; i < writer->reshaped.count && schedule_is_for_gpu(writer->schedule); i++) {
        if (kind_of_step(writer, i)[0] == 'C' && stage_is_shared(writer->reshaped.items[i]))
            json_array_set_new(json_array_get(writer->expressed, (size_t)i), 2,
                               json_string("shared"));
    }
}

static void write_state(Writer *writer)
{
    write_scopes(writer);
    for (int i = writer->stages.count - 1; i >= 0; i--) {
        const Stage *stage = writer->stages.items[i];
        if (stage->place == PLACE_INLINE)
            add_step(writer, NULL, json_pack("[si]", "CI", i));
        if (stage->place == PLACE_AT)
            add_step(writer, NULL,
                     json_pack("[siii]", "CA", i, number_of(writer, stage->host),
                               loop_position(stage->host, stage->at)));
    }
    for (int i = 0; i < writer->stages.count; i++) {
        if (writer->stages.items[i]->place != PLACE_INLINE)
            write_marks(writer, writer->stages.items[i], i);
    }
}

Error express_in_ansor(Arena *arena, const Task *task, const Strings *steps, json_t *expressed,
                       int *layout)
{
    if (task->workload->sizes.count > 0)
        return failure("Ansor's shapes are fixed, and %s is given on every call",
                       task->workload->sizes.items[0].name);
    /* The steps are known to be legal from here on. */
    Schedule *legal = NULL;
    TRY(schedule_replay(arena, task, steps, &legal));
    Writer writer = {arena, schedule_new(arena, task), expressed, .layout = -1};
    writer.stages = ansor_stages(writer.schedule, false);
    for (int i = 0; i < steps->count; i++) {
        Error error = write_step(&writer, steps->items[i]);
        if (error.failed)
            return failure("step %d `%s`: %s", i + 1, steps->items[i], error.message);
    }
    TRY(infer_bounds(writer.schedule));
    TRY(settle_even_splits(&writer));
    for (int i = 0; i < writer.stages.count; i++) {
        const Stage *stage = writer.stages.items[i];
        if (stage->place == PLACE_AT && number_of(&writer, stage->host) < 0)
            return failure("%s: %s is not a stage that Ansor has", stage->placed_by,
                           stage->host->name);
    }
    write_state(&writer);
    *layout = writer.layout < 0 ? 0 : writer.layout;
    return success();
}
