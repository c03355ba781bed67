/* What a tiled reduction reads: constants are laid out as it walks them; inputs may be packed, or
 * widened once; and a stage such as padding is inlined or computed ahead. */
#include "sketch/rules.h"

/* Bytes. Far enough ahead to cover a trip to memory at a tile's rate of reading, and for
 * what is cold, at the rate of a core that does nothing else. */
enum { PREFETCH_DISTANCE = 2048, COLD_DISTANCE = 4096 };
/* Rows a multiple of this many bytes apart compete for two sets of the first cache. */
enum { CONFLICTING_STRIDE = 2048 };
/* Elements. A copy's long rows are put an odd number of lines apart, so that they share no set. */
enum { SHORTEST_PADDED_ROW = 256, ROW_PERIOD = 64, ROW_OFFSET = 32 };

void offer_prefetch(const Sketcher *sketcher, const Stage *reader, const Stage *packed)
{
    if (sketcher->schedule->task->cold_constants) {
        sketch_prefetch(sketcher->layouts, packed, fixed(COLD_DISTANCE));
        return;
    }
    const char *role = arena_format(sketcher->arena, "%s.ahead", packed->name);
    KnobRef bytes =
        sketch_number_knob(sketcher->loops, reader, role, NUMBERS(0, PREFETCH_DISTANCE));
    sketch_prefetch(unless(sketcher->layouts, bytes, "0"), packed, chosen(bytes));
}

static bool comes_from_afar(const Sketcher *sketcher, const Stage *constant)
{
    const Workload *workload = sketcher->schedule->task->workload;
    int64_t elements =
        tensor_elements(workload, &workload->tensors.items[constant->buffer->tensor], NULL);
    int level = sketcher->schedule->task->cold_constants ? 0 : 1;
    return elements * type_info[constant->buffer->type].bytes / sketcher->target->threads >
           sketcher->target->caches[level];
}

void write_constant_layouts(Sketcher *sketcher, const Stage *stage, Type widened)
{
    Values loads = expanded_loads(sketcher->arena, stage);
    for (int i = 0; i < loads.count; i++) {
        Stage *source = loads.items[i]->buffer->stage;
        if (source->role != ROLE_CONST || HOLDS(sketcher->constants, source))
            continue;
        PUSH(sketcher->arena, sketcher->constants, source);
        bool plain = (source->rank < 2 && widened == SAME_TYPE) ||
                     (loads.items[i]->uses.traits & USES_OPAQUE);
        bool narrow = type_info[source->buffer->type].bytes < 4 && !plain;
        sketch_rewrite_layout(sketcher->layouts, source, plain ? "none" : sketcher->layout,
                              narrow ? widened : SAME_TYPE);
        if (!plain && !same_text(sketcher->layout, "none") && comes_from_afar(sketcher, source))
            offer_prefetch(sketcher, stage, derived_stage(sketcher->loops, source, "packed"));
    }
}

void prefetch_cold_scales(const Sketcher *sketcher, const Stage *packed)
{
    if (sketcher->schedule->task->cold_constants)
        sketch_prefetch(sketcher->layouts, packed, fixed(COLD_DISTANCE / 4));
}

void prefetch_cold_inputs(const Sketcher *sketcher)
{
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        const Stage *stage = sketcher->schedule->stages.items[i];
        int tensor = stage->buffer->tensor;
        if (tensor >= 0 && (sketcher->schedule->task->cold_inputs >> tensor & 1))
            sketch_prefetch(sketcher->layouts, stage, fixed(COLD_DISTANCE));
    }
}

void leave_other_constants(Sketcher *sketcher)
{
    sketcher->layout = "none";
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        if (sketcher->schedule->stages.items[i]->nest)
            write_constant_layouts(sketcher, sketcher->schedule->stages.items[i], SAME_TYPE);
    }
}

const Stage *copy_for(const Sketcher *sketcher, const Stage *source, const Stage *reader)
{
    return derived_stage(sketcher->loops, source,
                         arena_format(sketcher->arena, "for.%s", reader->name));
}

void pack_at_root(const Sketcher *sketcher, Builder builder, const Stage *source, const Stage *sum,
                  const Stage *reader)
{
    const Stage *copy = copy_for(sketcher, source, sum);
    sketch_copy(builder, READER_ORDER, source, reader, SAME_TYPE, copy);
    share_copy(sketcher, builder, copy);
}

/* The type to which the inner loop would otherwise convert the operand at every step. */
static Type widened_type(const Plan *plan, const Value *load)
{
    if (plan->dot)
        return plan->dot->left == TYPE_I16 && load->type != TYPE_I16 ? TYPE_I16 : SAME_TYPE;
    return type_only_stores(load->type) ? TYPE_F32 : SAME_TYPE;
}

/* The vectors of a copy lie along its last dimension, or its last two if that is short. */
static void vectorize_copy(const Sketcher *sketcher, Builder builder, const Stage *copy)
{
    int last = copy->rank - 1;
    if (last < 0)
        return;
    if (last > 0 && 2 * copy->axes[last].var->extent * type_info[copy->buffer->type].bytes <=
                        sketcher->target->vector_bytes)
        sketch_fuse(builder, LOOPS(loop_at(builder, copy, -2), loop_at(builder, copy, -1)),
                    "row.all");
    sketch_vectorize(builder, loop_at(builder, copy, -1));
}

/* Within a block of rows, what other stages computed exists only there. */
static bool may_be_at_root(const Sketcher *sketcher, const Stage *source)
{
    Values loads =
        source->place == PLACE_INLINE ? expanded_loads(sketcher->arena, source) : (Values){0};
    bool outside = !block_part(sketcher, source);
    for (int i = 0; i < loads.count; i++)
        outside = outside && !block_part(sketcher, loads.items[i]->buffer->stage);
    return outside;
}

/* A copy of an operand that the search may choose to make. */
typedef struct {
    const Stage *sum, *source;
    Type type;
    bool needed; /* so the search chooses only where */
    CopyOrder order;
    LoopRef within; /* if it is not made at the root */
} OperandCopy;

static void offer_copy(const Sketcher *sketcher, OperandCopy offer)
{
    const Stage *source = offer.source;
    bool at_root = may_be_at_root(sketcher, source);
    KnobChoices places = offer.needed ? KEYWORDS("task") : KEYWORDS("none", "task");
    if (at_root && !(sketcher->blocks && sketcher->blocks->bounded))
        add_keyword(sketcher->arena, &places, "root");
    KnobRef place = sketch_knob(sketcher->loops, offer.sum, source->name, places);
    Builder made = unless(sketcher->packs, place, "none");
    const Stage *copy = copy_for(sketcher, source, offer.sum);
    sketch_copy(made, offer.order, source, offer.sum, offer.type, copy);
    if (offer.order == SOURCE_ORDER) {
        if (source->rank > 1 && source->axes[source->rank - 1].var->extent >= SHORTEST_PADDED_ROW)
            sketch_storage_align(made, axis_loop(copy, copy->rank - 2), ROW_PERIOD, ROW_OFFSET);
        vectorize_copy(sketcher, made, copy);
    }
    sketch_compute_at(when(sketcher->packs, place, "task"), copy,
                      at_root ? offer.within : sketcher->blocks->block);
    share_copy(sketcher, when(sketcher->packs, place, "root"), copy);
}

static bool has_conflicting_rows(const Stage *source)
{
    if (source->rank < 2)
        return false;
    int64_t elements = source->axes[source->rank - 1].var->extent;
    return elements * type_info[source->buffer->type].bytes % CONFLICTING_STRIDE == 0;
}

bool reads_only_constants(const Sketcher *sketcher, const Stage *source)
{
    Values loads =
        source->place == PLACE_INLINE ? expanded_loads(sketcher->arena, source) : (Values){0};
    bool constant = source->role == ROLE_CONST || loads.count > 0;
    for (int i = 0; i < loads.count; i++)
        constant = constant && loads.items[i]->buffer->stage->role == ROLE_CONST;
    return constant;
}

/* A load or zero, chosen by position: a sum skips the zeros, and so sees a plain load. */
static bool is_padding(const Value *value)
{
    return value->kind == VALUE_SELECT && !(value->operands[0]->uses.traits & USES_MEMORY) &&
           value->operands[1]->kind == VALUE_LOAD && value_is_false(value->operands[2]);
}

/* NEON multiplies by lane, so one load of a packed operand serves four rows of a tile. With several
 * reduction axes, as in a convolution, a pack would repeat each element many times. It is only
 * made at the root: beside the tile, the constants of its transposes would take its registers. */
static bool offer_lane_pack(const Sketcher *sketcher, const Stage *sum, const Stage *source)
{
    if (!target_has(sketcher->target, "neon") || sum->axis_count != sum->rank + 1 ||
        !may_be_at_root(sketcher, source))
        return false;
    KnobRef place = sketch_knob(sketcher->loops, sum, source->name, KEYWORDS("none", "root"));
    pack_at_root(sketcher, when(sketcher->packs, place, "root"), source, sum, sum);
    return true;
}

static void write_operand(Sketcher *sketcher, const Stage *sum, const Plan *plan,
                          const CopyPlaces *places, const Value *load)
{
    const Stage *source = load->buffer->stage;
    const Var *columns = sum->axes[plan->axis].var;
    Type type = widened_type(plan, load);
    bool widens = type != SAME_TYPE;
    bool vector = load_walk(load, columns) >= WALK_CONTIGUOUS;
    bool computed = source->place == PLACE_INLINE;
    const Value *expanded = expand_value(sketcher->schedule->ir, load);
    Values loads = loads_in(sketcher->arena, expanded);
    bool strided = false;
    for (int i = 0; i < loads.count; i++)
        strided |= load_walk(loads.items[i], columns) == WALK_STRIDED;
    bool reused = false;
    for (int axis = 0; axis < sum->rank; axis++)
        reused = reused ||
                 (axis_extent(sketcher, sum, axis) > 1 && !value_uses(load, sum->axes[axis].var));
    if (!vector && reused && places->reused && !computed && !widens && !plan->dot &&
        offer_lane_pack(sketcher, sum, source))
        return;
    bool needed = plan->dot && (vector || widens || (computed && !is_padding(source->expanded)));
    if (vector &&
        (needed || (reused && places->reused && !contents_of(sketcher->arena, expanded).select)))
        offer_copy(sketcher, (OperandCopy){sum, source, type, needed || strided, READER_ORDER,
                                           places->panel});
    else if (needed ||
             (reused && (computed || widens || (!vector && has_conflicting_rows(source)))))
        offer_copy(sketcher, (OperandCopy){sum, source, type, needed || (widens && !computed),
                                           SOURCE_ORDER, places->task});
}

void write_operands(Sketcher *sketcher, const Stage *sum, const Plan *plan,
                    const CopyPlaces *places)
{
    Values loads = loads_in(sketcher->arena, sum->body);
    Type widened = SAME_TYPE;
    bool keeps_type = sketcher->schedule->task->packing >= PACKING_NARROW;
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        bool repeated = count_loads(loads, i, load->buffer) > 0;
        if (load->buffer->stage->role == ROLE_CONST && (plan->dot || places->reused))
            widened = keeps_type && !plan->dot ? SAME_TYPE : widened_type(plan, load);
        if (!repeated && !(load->uses.traits & USES_OPAQUE) &&
            !reads_only_constants(sketcher, load->buffer->stage))
            write_operand(sketcher, sum, plan, places, load);
    }
    write_constant_layouts(sketcher, sum, loads.count <= 2 ? widened : SAME_TYPE);
}
