/* What a tiled reduction reads: constants are laid out as it walks them; inputs may be packed, or
 * widened once; and a stage such as padding is inlined or computed ahead. */
#include "sketch/writer.h"

static bool is_laid_out(Writer *writer, Stage *constant)
{
    for (int i = 0; i < writer->constants.count; i++) {
        if (writer->constants.items[i] == constant)
            return true;
    }
    PUSH(writer->arena, writer->constants, constant);
    return false;
}

void say_prefetch(Writer *writer, const Stage *reader, const char *packed)
{
    const char *knob =
        say_knob(writer, reader, arena_format(writer->arena, "%s.ahead", packed), "0, 2048");
    say(writer, &writer->layouts, "if %s != 0: prefetch %s %s", knob, packed, knob);
}

static bool outgrows_cache(const Writer *writer, const Stage *constant)
{
    const Workload *workload = writer->schedule->task->workload;
    int64_t elements =
        tensor_elements(workload, &workload->tensors.items[constant->buffer->tensor], NULL);
    return elements * type_info[constant->buffer->type].bytes / writer->target->threads >
           writer->target->caches[1];
}

void write_constant_layouts(Writer *writer, const Stage *stage, const char *widening)
{
    Values loads = expanded_loads(writer->arena, stage);
    for (int i = 0; i < loads.count; i++) {
        Stage *source = loads.items[i]->buffer->stage;
        if (source->role != ROLE_CONST || is_laid_out(writer, source))
            continue;
        bool plain =
            (source->rank < 2 && !*widening) || (loads.items[i]->uses.traits & USES_OPAQUE);
        bool narrow = *widening && type_info[source->buffer->type].bytes < 4 && !plain;
        say(writer, &writer->layouts, "rewrite_layout %s %s%s", source->name,
            plain ? "none" : writer->layout, narrow ? widening : "");
        if (!plain && !same_text(writer->layout, "none") && outgrows_cache(writer, source))
            say_prefetch(writer, stage, arena_format(writer->arena, "%s.packed", source->name));
    }
}

/* " as TYPE" if the inner loop would otherwise convert the operand at every step, else "". */
static const char *widening_of(const Plan *plan, const Value *load)
{
    if (plan->dot)
        return plan->dot->left == TYPE_I16 && load->type != TYPE_I16 ? " as i16" : "";
    return type_only_stores(load->type) ? " as f32" : "";
}

/* The vectors of a copy lie along its last dimension, or its last two if that is short. */
static void say_copy_loops(Writer *writer, const char *when, const char *name, const Stage *source)
{
    int last = source->rank - 1;
    if (last < 0)
        return;
    if (last > 0 && 2 * source->axes[last].var->extent * type_info[source->buffer->type].bytes <=
                        writer->target->vector_bytes)
        say(writer, &writer->packs, "%sfuse %s @-2 @-1 -> row.all", when, name);
    say(writer, &writer->packs, "%svectorize %s @-1", when, name);
}

/* Within a block of rows, what other stages computed exists only there. */
static bool may_be_at_root(const Writer *writer, const Stage *source)
{
    Values loads = source->body ? expanded_loads(writer->arena, source) : (Values){0};
    bool given = !source->body || source->place == PLACE_INLINE;
    for (int i = 0; i < loads.count; i++)
        given = given && !loads.items[i]->buffer->stage->body;
    return given || !writer->last;
}

static void say_location(Writer *writer, const char *knob, const char *name, const char *place,
                         const Stage *source)
{
    if (!may_be_at_root(writer, source))
        place = arena_format(writer->arena, "%s rows.block", writer->last->name);
    say(writer, &writer->packs, "if %s == task: compute_at %s %s", knob, name, place);
    say(writer, &writer->packs, "if %s == root: pragma %s auto_parallel %d", knob, name,
        4 * writer->target->threads);
}

static const char *say_place_knob(Writer *writer, const Stage *sum, const Stage *source,
                                  const char *otherwise)
{
    const char *choices =
        arena_format(writer->arena, "%s%stask%s", otherwise, *otherwise ? ", " : "",
                     may_be_at_root(writer, source) ? ", root" : "");
    return say_knob(writer, sum, source->name, choices);
}

static void say_pack(Writer *writer, const Stage *sum, const Stage *source, bool needed,
                     const char *widening, const char *place)
{
    const char *knob = say_place_knob(writer, sum, source, needed ? "" : "none");
    const char *name = arena_format(writer->arena, "%s.for.%s", source->name, sum->name);
    say(writer, &writer->packs, "if %s != none: pack %s %s%s -> %s", knob, source->name, sum->name,
        widening, name);
    say_location(writer, knob, name, place, source);
}

static void say_copy(Writer *writer, const Stage *sum, const Stage *source, bool needed,
                     const char *widening, const char *place)
{
    const char *knob = say_place_knob(writer, sum, source, needed ? "" : "none");
    const char *name = arena_format(writer->arena, "%s.for.%s", source->name, sum->name);
    say(writer, &writer->packs, "if %s != none:", knob);
    say(writer, &writer->packs, "  cache_read %s %s%s -> %s", source->name, sum->name, widening,
        name);
    if (source->rank > 1 && source->axes[source->rank - 1].var->extent >=
                                256) /* rows an odd number of lines apart share no set */
        say(writer, &writer->packs, "  storage_align %s %s 64 32", name,
            axis_name(source, source->rank - 2));
    say_copy_loops(writer, "  ", name, source);
    say_location(writer, knob, name, place, source);
}

/* Rows whose distance is a multiple of 2 KiB compete for two sets of the first cache. */
static bool has_conflicting_rows(const Stage *source)
{
    return source->rank > 1 && source->axes[source->rank - 1].var->extent *
                                       type_info[source->buffer->type].bytes % 2048 ==
                                   0;
}

bool reads_only_constants(const Writer *writer, const Stage *source)
{
    Values loads =
        source->place == PLACE_INLINE ? expanded_loads(writer->arena, source) : (Values){0};
    bool constant = source->role == ROLE_CONST || loads.count > 0;
    for (int i = 0; i < loads.count; i++)
        constant = constant && loads.items[i]->buffer->stage->role == ROLE_CONST;
    return constant;
}

static bool is_strided(const Writer *writer, const Value *load, const Var *columns)
{
    Values loads = {0};
    collect_loads(writer->arena, expand_value(writer->schedule->ir, load), &loads);
    for (int i = 0; i < loads.count; i++) {
        if (load_walk(loads.items[i], columns) == WALK_STRIDED)
            return true;
    }
    return false;
}

/* A load or zero, chosen by position: a sum skips the zeros, and so sees a plain load. */
static bool is_padding(const Value *value)
{
    return value->kind == VALUE_SELECT && !(value->operands[0]->uses.traits & USES_MEMORY) &&
           value->operands[1]->kind == VALUE_LOAD && value_is_false(value->operands[2]);
}

/* NEON multiplies by lane, so one load of a packed operand serves four rows of a tile. With several
 * reduction axes, as in a convolution, a pack would repeat each element many times. */
static bool suits_lane_pack(const Writer *writer, const Stage *sum, const Stage *source,
                            const Places *places)
{
    return target_has(writer->target, "neon") && places->reused &&
           sum->axis_count == sum->rank + 1 && may_be_at_root(writer, source);
}

/* Only at the root: beside the tile, the constants of its transposes would take its registers. */
static void say_lane_pack(Writer *writer, const Stage *sum, const Stage *source)
{
    const char *knob = say_knob(writer, sum, source->name, "none, root");
    const char *name = arena_format(writer->arena, "%s.for.%s", source->name, sum->name);
    say(writer, &writer->packs, "if %s == root:", knob);
    say(writer, &writer->packs, "  pack %s %s -> %s", source->name, sum->name, name);
    say(writer, &writer->packs, "  pragma %s auto_parallel %d", name, 4 * writer->target->threads);
}

static void write_operand(Writer *writer, const Stage *sum, const Plan *plan, const Places *places,
                          const Value *load)
{
    const Stage *source = load->buffer->stage;
    const Var *columns = sum->axes[plan->axis].var;
    const char *widening = widening_of(plan, load);
    bool vector = load_walk(load, columns) >= WALK_CONTIGUOUS;
    bool computed = source->place == PLACE_INLINE;
    bool reused = false;
    for (int axis = 0; axis < sum->rank; axis++)
        reused = reused ||
                 (axis_extent(writer, sum, axis) > 1 && !value_uses(load, sum->axes[axis].var));
    bool needed = plan->dot && (vector || *widening || (computed && !is_padding(source->expanded)));
    if (vector && (needed || (reused && places->reused &&
                              !has_select(expand_value(writer->schedule->ir, load)))))
        say_pack(writer, sum, source, needed || is_strided(writer, load, columns), widening,
                 places->panel);
    else if (!vector && reused && !computed && !*widening && !plan->dot &&
             suits_lane_pack(writer, sum, source, places))
        say_lane_pack(writer, sum, source);
    else if (needed ||
             (reused && (computed || *widening || (!vector && has_conflicting_rows(source)))))
        say_copy(writer, sum, source, needed || (*widening && !computed), widening, places->task);
}

void write_operands(Writer *writer, const Stage *sum, const Plan *plan, const Places *places)
{
    Values loads = {0};
    collect_loads(writer->arena, sum->body, &loads);
    const char *widening = "";
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        bool repeated = false;
        for (int j = 0; j < i; j++)
            repeated = repeated || loads.items[j]->buffer == load->buffer;
        if (load->buffer->stage->role == ROLE_CONST && (plan->dot || places->reused))
            widening = widening_of(plan, load);
        if (!repeated && !(load->uses.traits & USES_OPAQUE) &&
            !reads_only_constants(writer, load->buffer->stage))
            write_operand(writer, sum, plan, places, load);
    }
    write_constant_layouts(writer, sum, loads.count <= 2 ? widening : "");
}
