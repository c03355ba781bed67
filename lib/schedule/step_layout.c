/* Steps that decide how a stage is stored. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/bounds.h"
#include "schedule/step.h"

#include <inttypes.h>

static Error check_own_storage(const Stage *stage)
{
    return stage->role == ROLE_OUTPUT
               ? failure("%s is an output, so it is dense and row-major", stage->name)
               : success();
}

Error step_layout(Step *step)
{
    Stage *stage = step->stage;
    TRY(check_own_storage(stage));
    for (int i = 0; i < stage->relations.count; i++) {
        const Relation *relation = &stage->relations.items[i];
        if (!relation->whole->reduces && (relation->kind == FUSE || relation->kind == SPLIT_EVEN))
            return failure("a layout can only follow plain splits, and %s has others", stage->name);
    }
    Loops layout = {0};
    int spatial = 0;
    for (int i = 0; i < stage->loops.count; i++)
        spatial += !stage->loops.items[i]->reduces;
    for (int i = 0; i < step->words.count; i++) {
        Loop *loop = NULL;
        TRY(step_loop(step, i, &loop));
        if (loop->reduces || step->words.count != spatial || HOLDS(layout, loop))
            return failure("a layout names each spatial loop of %s once, and no other",
                           stage->name);
        PUSH(step->schedule->ir->arena, layout, loop);
    }
    if (spatial > MAX_DIMENSIONS)
        return failure("a layout has at most %d dimensions", MAX_DIMENSIONS);
    stage->layout = layout;
    stage->alignments.count = 0;
    return success();
}

Error step_storage_align(Step *step)
{
    Stage *stage = step->stage;
    Alignment alignment = {0};
    TRY(check_own_storage(stage));
    TRY(step_number(step, 1, 1, &alignment.factor));
    TRY(step_number(step, 2, 0, &alignment.offset));
    if (alignment.factor > 1 << 20)
        return failure("the factor is at most 2^20");
    for (int i = 0; i < (stage->layout.count ? stage->layout.count : stage->rank); i++) {
        alignment.loop = stage->layout.count ? stage->layout.items[i] : stage->axes[i].loop;
        if (same_text(alignment.loop->name, step->words.items[0])) {
            PUSH(step->schedule->ir->arena, stage->alignments, alignment);
            return success();
        }
    }
    return failure("%s is not a dimension of the storage of %s", step->words.items[0], stage->name);
}

Error step_prefetch(Step *step)
{
    return step_number(step, 0, 0, &step->stage->buffer->prefetch);
}

Error step_stream(Step *step)
{
    step->stage->buffer->streams = true;
    return success();
}

/* The digits of a dimension's index, from `unit` up to the next piece's, as one loop walks them. */
typedef struct {
    int dimension;
    int64_t unit;
    int depth;
    const char *name;
} Piece;

typedef LIST(Piece) Pieces;

/* The smallest unit above `unit` at which the reader's loops cut the index cleanly, or 0. */
static int64_t next_cut(Ir *ir, const Index *index, int64_t unit)
{
    int64_t best = 0;
    for (int i = 0; i < index->count; i++) {
        int64_t cut = common_divisor(index->parts[i].coefficient, 0);
        if (cut <= unit || cut % unit != 0 || (best && cut >= best))
            continue;
        const Index *above = index_divide(ir, index, cut);
        bool clean = true;
        for (int j = 0; j < above->count; j++)
            clean = clean && index_coefficient(index, above->parts[j].term) ==
                                 above->parts[j].coefficient * cut;
        best = clean ? cut : best;
    }
    return best;
}

/* In the order that the reader walks them, outermost first, with neighbours joined. */
static Pieces find_pieces(Ir *ir, const Value *load)
{
    Pieces pieces = {0};
    for (int dimension = 0; dimension < load->index_count; dimension++) {
        const Index *index = load->indices[dimension];
        for (int64_t unit = 1, next = 0; unit; unit = next) {
            next = range_is_overflow_safe(index->range) ? next_cut(ir, index, unit) : 0;
            const Index *digits =
                index_divide(ir, next ? index_modulo(ir, index, next) : index, unit);
            Piece piece = {dimension, unit, digits->uses.depth, NULL};
            PUSH(ir->arena, pieces, piece);
            int at = pieces.count - 1;
            for (; at > 0; at--) {
                const Piece *before = &pieces.items[at - 1];
                if (before->depth < piece.depth ||
                    (before->depth == piece.depth && before->dimension != dimension))
                    break;
                pieces.items[at] = *before;
            }
            pieces.items[at] = piece;
        }
    }
    int kept = 0;
    for (int i = 0; i < pieces.count; i++) {
        Piece piece = pieces.items[i];
        const Piece *before = kept ? &pieces.items[kept - 1] : NULL;
        bool joins = before && before->dimension == piece.dimension && before->unit > piece.unit;
        for (int j = 0; j < pieces.count && joins; j++) {
            const Piece *other = &pieces.items[j];
            joins = other->dimension != piece.dimension || other->unit <= piece.unit ||
                    other->unit >= before->unit;
        }
        kept -= joins;
        pieces.items[kept++] = piece;
    }
    pieces.count = kept;
    return pieces;
}

/* Splits a dimension's loop at each piece, from the largest unit down, and names the pieces. */
static Error split_pieces(Schedule *schedule, const Stage *copy, Pieces *pieces, int dimension)
{
    Arena *arena = schedule->ir->arena;
    const char *axis = copy->axes[dimension].var->name;
    const char *rest = axis;
    for (int number = 0;; number++) {
        Piece *top = NULL;
        for (int i = 0; i < pieces->count; i++) {
            Piece *piece = &pieces->items[i];
            if (piece->dimension == dimension && !piece->name && (!top || piece->unit > top->unit))
                top = piece;
        }
        if (!top)
            return success();
        top->name = top->unit == 1 ? rest : arena_format(arena, "%s.%d", axis, number);
        if (top->unit == 1)
            continue;
        const char *inner = arena_format(arena, "%s.%d", axis, number + 1);
        TRY(step_apply_inner(schedule, "split %s %s %" PRId64 " -> %s %s", copy->name, rest,
                             top->unit, top->name, inner));
        rest = inner;
    }
}

/* Vectors along the innermost piece. If the source runs another way, four of its neighbours are
 * read together, which lets the emitter transpose in registers. */
static Error vectorize_copy(Schedule *schedule, const Stage *copy, const Pieces *pieces)
{
    const Piece *last = &pieces->items[pieces->count - 1];
    const Piece *along = last;
    while (along->dimension != copy->rank - 1 || along->unit != 1)
        along--;
    const char *name = copy->name;
    if (along == last)
        return step_apply_inner(schedule, "vectorize %s %s", name, last->name);
    if (type_info[copy->buffer->type].bytes != 4 || copy->body->kind != VALUE_LOAD)
        return success();
    TRY(step_apply_inner(schedule, "split %s %s 4 -> %s pack.rows", name, along->name,
                         along->name));
    TRY(step_apply_inner(schedule, "split %s %s %d -> %s pack.lanes", name, last->name,
                         schedule->task->target.vector_bytes / 4, last->name));
    Text order = {.arena = schedule->ir->arena};
    for (const Piece *piece = along + 1; piece <= last; piece++)
        text_add(&order, " %s", piece->name);
    TRY(step_apply_inner(schedule, "reorder %s%s pack.rows", name, text_string(&order)));
    TRY(step_apply_inner(schedule, "unroll %s pack.rows", name));
    return step_apply_inner(schedule, "vectorize %s pack.lanes", name);
}

/* The copy follows the loops of the first reader. */
static Error pack(Schedule *schedule, const Stage *source, const Strings *readers, Type type,
                  const char *name)
{
    const char *reader_name = readers->items[0];
    Text names = {.arena = schedule->ir->arena};
    for (int i = 0; i < readers->count; i++)
        text_add(&names, " %s", readers->items[i]);
    TRY(step_apply_inner(schedule, "cache_read %s%s as %s -> %s", source->name, text_string(&names),
                         type_info[type].name, name));
    Stage *copy = NULL;
    Stage *reader = NULL;
    TRY(find_stage(schedule, name, &copy));
    TRY(find_stage(schedule, reader_name, &reader));
    if (reader->place == PLACE_INLINE)
        return failure("%s is inlined, so it has no loops to follow", reader_name);
    TRY(infer_bounds_from(schedule, stage_position(schedule, reader), false));
    const Value *load = reader->nest ? find_load(&reader->nest->loads, copy->buffer) : NULL;
    Pieces pieces = load ? find_pieces(schedule->ir, load) : (Pieces){0};
    if (pieces.count == 0)
        return success();
    for (int i = 0; i < copy->rank; i++)
        TRY(split_pieces(schedule, copy, &pieces, i));
    Text order = {.arena = schedule->ir->arena};
    for (int i = 0; i < pieces.count; i++)
        text_add(&order, " %s", pieces.items[i].name);
    TRY(step_apply_inner(schedule, "reorder %s%s", name, text_string(&order)));
    TRY(step_apply_inner(schedule, "layout %s%s", name, text_string(&order)));
    return vectorize_copy(schedule, copy, &pieces);
}

Error step_pack(Step *step)
{
    Type type = TYPE_F32;
    const char *name = NULL;
    TRY(step_widening(step, &type));
    TRY(step_new_name(step, "packed", &name));
    return pack(step->schedule, step->stage, &step->words, type, name);
}

static Error rewrite_for_reader(const Step *step, const Stage *reader, Type type, int number)
{
    Schedule *schedule = step->schedule;
    const char *name = arena_format(schedule->ir->arena, number ? "%s.packed%d" : "%s.packed",
                                    step->stage->name, number + 1);
    TRY(pack(schedule, step->stage, &(Strings){(const char *[]){reader->name}, 1, 0}, type, name));
    if (same_text(step->words.items[0], "create"))
        return step_apply_inner(schedule, "compute_create %s", name);
    Stage *copy = NULL;
    TRY(find_stage(schedule, name, &copy));
    bool shareable = copy->loops.count > 0 && !copy->loops.items[0]->mark;
    return shareable ? step_apply_inner(schedule, "parallel %s @0", name) : success();
}

Error step_rewrite_layout(Step *step)
{
    Schedule *schedule = step->schedule;
    Type type = TYPE_F32;
    TRY(step_widening(step, &type));
    const char *mode = step->words.items[0];
    if (step->words.count != 1 ||
        !(same_text(mode, "none") || same_text(mode, "run") || same_text(mode, "create")))
        return failure("the mode is none, run or create");
    if (step->stage->role != ROLE_CONST)
        return failure("%s is not a constant; pack it instead", step->stage->name);
    if (step->stage->layout_chosen)
        return failure("the layout of %s is already chosen", step->stage->name);
    step->stage->layout_chosen = true;
    if (same_text(mode, "none"))
        return success();
    TRY(expand_bodies(schedule));
    Stages readers = {0};
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *reader = schedule->stages.items[i];
        Values loads = {0};
        if (reader->body && reader->place != PLACE_INLINE && reader->place != PLACE_CREATE)
            collect_loads(schedule->ir->arena, reader->expanded, &loads);
        if (find_load(&loads, step->stage->buffer))
            PUSH(schedule->ir->arena, readers, reader);
    }
    for (int i = 0; i < readers.count; i++)
        TRY(rewrite_for_reader(step, readers.items[i], type, i));
    return success();
}
