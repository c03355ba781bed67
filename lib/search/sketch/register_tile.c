/* Multi-level tiling round a register tile, whose vectors lie along a dimension. The loops are
 *
 *     task (chunks of rows, panels of columns)  [block of the reduction]  [panel]  tiles of rows
 *         the reduction  rows  columns
 *
 * An epilogue takes the outer loops, and its reductions are computed at the innermost of them. */
#include "base/integer.h"
#include "search/sketch/writer.h"

#include <inttypes.h>

/* The axes of a tile; -1 where there is none. */
typedef struct {
    int columns, rows, outer_rows;
    bool shares[MAX_AXES]; /* a vector operand does not depend on this dimension */
    int64_t phases[MAX_AXES];
    int64_t extents[MAX_AXES]; /* of each phase */
    bool transposed;           /* the columns are not the last dimension */
} Tiling;

static bool is_vector_operand(const Value *load, const Stage *sum, int columns)
{
    return load_walk(load, sum->axes[columns].var) >= WALK_CONTIGUOUS;
}

static Tiling find_tiling(const Writer *writer, const Stage *sum, int columns)
{
    Tiling tiling = {columns, -1, -1, .transposed = columns != last_axis(writer, sum, sum->rank)};
    Values loads = expanded_loads(writer->arena, sum);
    for (int axis = sum->rank - 1; axis >= 0; axis--) {
        /* Outputs whose indices are alike modulo a stride take the same branches. */
        int64_t period =
            axis == columns ? 1 : axis_divisor(sum->expanded, sum->axes[axis].var, TERM_MOD);
        tiling.phases[axis] = period <= 4 && axis >= writer->shared_axes ? period : 1;
        tiling.extents[axis] = ceil_divide(axis_extent(writer, sum, axis), tiling.phases[axis]);
        for (int i = 0; i < loads.count && axis != columns; i++)
            tiling.shares[axis] |= is_vector_operand(loads.items[i], sum, columns) &&
                                   !value_uses(loads.items[i], sum->axes[axis].var);
        if (!tiling.shares[axis] || tiling.extents[axis] <= 1 || is_steered(sum, axis))
            continue;
        if (tiling.rows < 0)
            tiling.rows = axis;
        else if (tiling.outer_rows < 0)
            tiling.outer_rows = axis;
    }
    int other = last_axis(writer, sum, columns);
    if (tiling.rows < 0 && other >= 0 && !is_steered(sum, other))
        tiling.rows = other;
    if (tiling.outer_rows >= 0 && 2 * tiling.extents[tiling.rows] + 2 > writer->target->registers)
        tiling.outer_rows = -1;
    return tiling;
}

static bool has_broadcast(const Writer *writer, const Stage *sum, int columns)
{
    Values loads = expanded_loads(writer->arena, sum);
    for (int i = 0; i < loads.count; i++) {
        if (!is_vector_operand(loads.items[i], sum, columns))
            return true;
    }
    return false;
}

static const char *say_tile_knob(Writer *writer, const Stage *sum, const Plan *plan,
                                 const Tiling *tiling)
{
    Values loads = expanded_loads(writer->arena, sum);
    int64_t group = 1;
    for (int i = 0; i < loads.count; i++) {
        if (load_walk(loads.items[i], sum->axes[tiling->columns].var) == WALK_GROUPED)
            group = axis_divisor(loads.items[i], sum->axes[tiling->columns].var, TERM_DIV);
    }
    bool spills_less = !plan->dot || plan->dot == &intrinsics[DOT_BF16] ||
                       strncmp(plan->dot->name, "vnni", 4) == 0;
    const TileShape shape = {
        .outer_rows = tiling->outer_rows < 0 ? 1 : tiling->extents[tiling->outer_rows],
        .rows = tiling->rows < 0 ? 1 : tiling->extents[tiling->rows],
        .columns = larger(tiling->extents[tiling->columns], 1),
        .group = group,
        .lanes = stage_lanes(writer->schedule, sum),
        .registers = writer->target->registers -
                     (spills_less ? 0 : plan->dot->group / 2 * (plan->dot->group - 1)),
        .reuses = tiling->rows >= 0 && tiling->shares[tiling->rows] &&
                  has_broadcast(writer, sum, tiling->columns),
    };
    return say_knob(writer, sum, "tile", tile_choices(writer->arena, &shape));
}

static bool is_tiled(const Tiling *tiling, int axis)
{
    return axis == tiling->columns || axis == tiling->rows || axis == tiling->outer_rows;
}

/* The loops within a tile: the rows, then the columns. */
static const char *tile_loops(Writer *writer, const Stage *stage, const Tiling *tiling,
                              bool columns, const char *suffix)
{
    const int axes[] = {tiling->outer_rows, tiling->rows, columns ? tiling->columns : -1};
    Text text = {.arena = writer->arena};
    for (int i = 0; i < COUNT(axes); i++) {
        if (axes[i] >= 0)
            text_add(&text, " %s%s", axis_name(stage, axes[i]), suffix);
    }
    return text_string(&text);
}

static int64_t reduction_steps(const Stage *sum, int first)
{
    int64_t steps = 1;
    for (int i = first; i < sum->axis_count; i++)
        steps = smaller(steps * smaller(sum->axes[i].var->extent, 1 << 24), 1 << 24);
    return steps;
}

/* The longest reduction axis, which goes innermost; the last if the order must stay. */
static int longest_axis(const Stage *sum)
{
    int longest = sum->axis_count - 1;
    for (int i = sum->rank; i < sum->axis_count; i++) {
        if (sum->axes[i].extent->uses.depth > 0)
            return sum->axis_count - 1;
        if (sum->axes[i].var->extent > sum->axes[longest].var->extent &&
            sum->axes[i].var->extent > 8)
            longest = i;
    }
    return longest;
}

/* Short loops, from the inside out, may be unrolled whole. */
static void say_unrolled_taps(Writer *writer, const Stage *sum)
{
    /* A tile that fills the registers has none for the loads that many taps would share. */
    int64_t most = reduction_steps(sum, sum->rank) > 25 ? 9 : 25;
    Text choices = {.arena = writer->arena};
    Text loops = {.arena = writer->arena};
    for (int axis = sum->axis_count - 1; axis >= sum->rank && reduction_steps(sum, axis) <= most;
         axis--) {
        text_add(&loops, " %s", axis_name(sum, axis));
        text_add(&choices, "%s%s", choices.length ? "," : "", text_string(&loops));
    }
    if (choices.length)
        say(writer, &writer->lines, "unroll %s %s", sum->name,
            say_knob(writer, sum, "taps", text_string(&choices) + 1));
}

/* Splits and unrolls the reduction. Returns its loops, outermost first. */
static const char *say_reduction(Writer *writer, const Stage *sum, const Plan *plan)
{
    int inner = plan->dot ? sum->axis_count - 1 : longest_axis(sum);
    const char *name = axis_name(sum, inner);
    Text loops = {.arena = writer->arena};
    for (int i = sum->rank; i < sum->axis_count; i++) {
        if (i != inner)
            text_add(&loops, " %s", axis_name(sum, i));
    }
    text_add(&loops, " %s", name);
    int64_t extent = sum->axes[inner].var->extent;
    if (plan->dot) {
        say(writer, &writer->lines, "split %s %s %d -> %s %s.group", sum->name, name,
            plan->dot->group, name, name);
        say(writer, &writer->lines, "tensorize %s %s.group %s", sum->name, name, plan->dot->name);
    } else if (extent <= 8) {
        say_unrolled_taps(writer, sum);
        return text_string(&loops);
    }
    if (is_steered(sum, inner))
        return text_string(&loops);
    /* Steps that differ only modulo a divisor fold to constants once they are unrolled. */
    int64_t period = axis_divisor(sum->expanded, sum->axes[inner].var, TERM_MOD);
    int64_t group = axis_divisor(sum->expanded, sum->axes[inner].var, TERM_DIV);
    Numbers steps = {0};
    for (int64_t factor = 1; factor <= 4; factor *= 2)
        add_number(&steps, factor * (period <= 8 ? period : 1), extent);
    add_number(&steps, group <= 32 ? group : 1, extent);
    say(writer, &writer->lines, "split %s %s %s -> %s %s.in", sum->name, name,
        say_knob(writer, sum, "unroll", numbers_text(writer->arena, &steps)), name, name);
    say(writer, &writer->lines, "unroll %s %s.in", sum->name, name);
    text_add(&loops, " %s.in", name);
    return text_string(&loops);
}

/* Cuts a long reduction into blocks whose panels fit a cache. Returns the loop, or "". */
static const char *say_blocks(Writer *writer, const Stage *sum, const Tiling *tiling)
{
    int axis = longest_axis(sum);
    int64_t extent = sum->axes[axis].var->extent;
    if (reduction_steps(sum, sum->rank) < 384 || extent < 64 || is_steered(sum, axis) ||
        tiling->rows < 0 || !tiling->shares[tiling->rows] || sum->body->type != sum->buffer->type)
        return "";
    int64_t others = reduction_steps(sum, sum->rank) / smaller(extent, 1 << 24);
    Numbers sizes = {0};
    for (int64_t steps = 128; steps <= 1024; steps *= 2)
        add_number(
            &sizes,
            round_up(ceil_divide(extent, ceil_divide(extent * others, steps + (steps / 4))), 16),
            extent);
    add_number(&sizes, extent, extent);
    const char *name = axis_name(sum, axis);
    say(writer, &writer->lines, "split %s %s %s -> %s.block %s", sum->name, name,
        say_knob(writer, sum, "block", numbers_text(writer->arena, &sizes)), name, name);
    return arena_format(writer->arena, " %s.block", name);
}

static void say_tile_splits(Writer *writer, const Stage *host, const Tiling *tiling,
                            const char *tile)
{
    const int axes[] = {tiling->outer_rows, tiling->rows, tiling->columns};
    for (int axis = 0; axis < host->rank; axis++) {
        const char *name = axis_name(host, axis);
        if (tiling->phases[axis] > 1)
            say(writer, &writer->lines, "split %s %s %" PRId64 " -> %s %s.phase", host->name, name,
                tiling->phases[axis], name, name);
        for (int i = 0; i < COUNT(axes); i++) {
            if (axes[i] == axis)
                say(writer, &writer->lines, "split %s %s %s%s[%d] -> %s %s.in", host->name, name,
                    i == 1 && index_is_constant(host->axes[axis].extent) ? "even " : "", tile, i,
                    name, name);
        }
    }
}

/* The loops over tiles, in four runs. */
typedef struct {
    Text batch;  /* each step has its own vector operand */
    Text chunks; /* of rows, which threads may share */
    Text rows;   /* within a chunk */
    const char *innermost;
} Outer;

static int choose_chunked_axis(const Writer *writer, const Stage *host, const Tiling *tiling)
{
    int chunked = -1;
    for (int axis = 0; axis < host->rank && !writer->last; axis++) {
        if (axis == tiling->columns || !(tiling->shares[axis] || axis == tiling->rows) ||
            tiling->extents[axis] <= 1)
            continue;
        chunked = axis;
        if (tiling->extents[axis] >= 2 * (int64_t)writer->target->threads)
            break;
    }
    return chunked;
}

static void say_chunks(Writer *writer, const Stage *host, const Tiling *tiling, int axis)
{
    int64_t extent = tiling->extents[axis];
    Numbers counts = {0};
    add_number(&counts, 1, extent);
    for (int64_t count = writer->target->threads; count < extent / (axis == tiling->rows ? 8 : 1);
         count *= count < 16 ? 2 : 4)
        add_number(&counts, count, extent);
    add_number(&counts, writer->target->threads, extent);
    add_number(&counts, extent, extent);
    const char *name = axis_name(host, axis);
    say(writer, &writer->lines, "split %s %s outer %s -> %s.chunk %s", host->name, name,
        say_knob(writer, host, "chunks", numbers_text(writer->arena, &counts)), name, name);
}

static Outer say_outer_loops(Writer *writer, const Stage *host, const Tiling *tiling)
{
    Outer outer = {
        {.arena = writer->arena}, {.arena = writer->arena}, {.arena = writer->arena}, NULL};
    int chunked = choose_chunked_axis(writer, host, tiling);
    for (int axis = (int)larger(writer->shared_axes - 1, 0); axis < host->rank; axis++) {
        const char *name = axis_name(host, axis);
        if (tiling->phases[axis] > 1)
            text_add(&outer.batch, " %s.phase", name);
        if (axis == tiling->columns)
            continue;
        if (axis == chunked) {
            say_chunks(writer, host, tiling, axis);
            text_add(&outer.chunks, " %s.chunk", name);
        }
        if (!tiling->shares[axis] && !is_tiled(tiling, axis)) {
            text_add(&outer.batch, " %s", name);
        } else if (axis < chunked) {
            text_add(&outer.chunks, " %s", name);
        } else {
            text_add(&outer.rows, " %s", name);
            outer.innermost = name;
        }
    }
    return outer;
}

/* Orders the host's loops, and shares the outer ones among the threads. */
static Places say_sharing(Writer *writer, const Stage *host, const Tiling *tiling, Outer *outer,
                          const char *block, const char *inner)
{
    const char *name = host->name;
    const char *batch = text_string(&outer->batch);
    const char *chunks = text_string(&outer->chunks);
    const char *rows = text_string(&outer->rows);
    const char *panel = axis_name(host, tiling->columns);
    const char *task = *block ? block + 1 : "task.all";
    Places places = {arena_format(writer->arena, "%s %s", name, task), NULL,
                     *rows && tiling->rows >= 0 && tiling->shares[tiling->rows]};
    places.task = places.panel;
    if (writer->last) {
        say(writer, &writer->lines, "reorder %s%s %s%s%s%s", name, batch, panel, block, rows,
            inner);
        places.panel = places.task = arena_format(writer->arena, "%s task.all", writer->last->name);
        outer->innermost = outer->innermost ? outer->innermost : panel;
        return places;
    }
    outer->innermost = outer->innermost ? outer->innermost : "task.all";
    if (!*chunks) {
        say(writer, &writer->lines, "reorder %s%s %s%s%s%s", name, batch, panel, block, rows,
            inner);
        say_parallel(writer, name, arena_format(writer->arena, "%s %s", batch, panel));
        return places;
    }
    const char *share =
        say_knob(writer, host, "share",
                 arena_format(writer->arena, "rows %s, tiles %s, columns %s", panel, task, task));
    say(writer, &writer->lines, "if %s[0] == rows:", share);
    say(writer, &writer->lines, "  reorder %s%s%s%s %s%s%s", name, batch, chunks, block, panel,
        rows, inner);
    say(writer, &writer->lines, "  fuse %s%s%s -> task.all", name, batch, chunks);
    for (int columns_first = 0; columns_first < 2; columns_first++) {
        const char *shared = columns_first
                                 ? arena_format(writer->arena, "%s %s%s", batch, panel, chunks)
                                 : arena_format(writer->arena, "%s%s %s", batch, chunks, panel);
        say(writer, &writer->lines, "if %s[0] == %s:", share, columns_first ? "columns" : "tiles");
        say(writer, &writer->lines, "  reorder %s%s%s%s%s", name, shared, block, rows, inner);
        say(writer, &writer->lines, "  fuse %s%s -> task.all", name, shared);
    }
    say(writer, &writer->lines, "%sparallel %s task.all", writer->threaded, name);
    places.panel = arena_format(writer->arena, "%s %s[1]", name, share);
    return places;
}

static void say_tile_marks(Writer *writer, const Stage *stage, const Tiling *tiling, bool unrolled,
                           const char *suffix)
{
    if (unrolled && tiling->rows >= 0)
        say(writer, &writer->lines, "unroll %s%s", stage->name,
            tile_loops(writer, stage, tiling, false, suffix));
    say(writer, &writer->lines, "vectorize %s %s%s", stage->name, axis_name(stage, tiling->columns),
        suffix);
}

/* The epilogue's vectors lie along the rows, and it reads four columns at a time. */
static void say_transposing_epilogue(Writer *writer, const Stage *host, const Tiling *tiling)
{
    const char *columns = axis_name(host, tiling->columns);
    say(writer, &writer->lines, "split %s %s.in 4 -> %s.in %s.quad", host->name, columns, columns,
        columns);
    say(writer, &writer->lines, "unroll %s %s.quad", host->name, columns);
    say(writer, &writer->lines, "vectorize %s %s.in", host->name, axis_name(host, tiling->rows));
}

static void say_attached_sum(Writer *writer, const Stage *sum, const Plan *plan,
                             const Tiling *tiling)
{
    Text untiled = {.arena = writer->arena};
    for (int axis = 0; axis < sum->rank; axis++) {
        if (!is_tiled(tiling, axis))
            text_add(&untiled, " %s", axis_name(sum, axis));
    }
    const char *tile = tile_loops(writer, sum, tiling, true, "");
    const char *reduction = say_reduction(writer, sum, plan);
    say(writer, &writer->lines, "reorder %s%s%s%s", sum->name, text_string(&untiled), reduction,
        tile);
    if (tiling->transposed)
        say(writer, &writer->lines, "layout %s%s%s", sum->name, text_string(&untiled), tile);
    say_tile_marks(writer, sum, tiling, true, "");
}

static void write_with_epilogue(Writer *writer, const Stage *host, const Stages *sums,
                                const Plan *plan, const Tiling *tiling)
{
    Outer outer = say_outer_loops(writer, host, tiling);
    Places places = say_sharing(writer, host, tiling, &outer, "",
                                tile_loops(writer, host, tiling, true, ".in"));
    if (tiling->transposed)
        say_transposing_epilogue(writer, host, tiling);
    else /* a long epilogue gains nothing from registers, and is slow to compile */
        say_tile_marks(writer, host, tiling, !has_costly_function(host->expanded), ".in");
    for (int i = 0; i < sums->count; i++) {
        say(writer, &writer->placements, "compute_at %s %s %s", sums->items[i]->name, host->name,
            outer.innermost);
        say_attached_sum(writer, sums->items[i], plan, tiling);
        write_operands(writer, sums->items[i], plan, &places);
    }
}

void write_register_tile(Writer *writer, const Unit *unit, const Plan *plan)
{
    const Stage *sum = unit->sums.items[0];
    Tiling tiling = find_tiling(writer, sum, plan->axis);
    tiling.transposed = tiling.transposed && tiling.rows == last_axis(writer, sum, sum->rank);
    Stages sums = unit->sums;
    if (tiling.transposed && unit->stage == sum) {
        Stage *local = arena_copy(writer->arena, sum, sizeof *sum);
        local->name = arena_format(writer->arena, "%s.local", sum->name);
        say(writer, &writer->lines, "cache_write %s -> %s", sum->name, local->name);
        sums = (Stages){0};
        PUSH(writer->arena, sums, local);
    }
    say_tile_splits(writer, unit->stage, &tiling, say_tile_knob(writer, sum, plan, &tiling));
    if (sums.items[0] != unit->stage) {
        write_with_epilogue(writer, unit->stage, &sums, plan, &tiling);
        return;
    }
    const char *block = say_blocks(writer, sum, &tiling);
    const char *reduction = say_reduction(writer, sum, plan);
    Outer outer = say_outer_loops(writer, sum, &tiling);
    Places places = say_sharing(writer, sum, &tiling, &outer, block,
                                arena_format(writer->arena, "%s%s", reduction,
                                             tile_loops(writer, sum, &tiling, true, ".in")));
    say_tile_marks(writer, sum, &tiling, true, ".in");
    write_operands(writer, sum, plan, &places);
}

/* Every vector operand is contiguous, or can be packed so at little cost. */
static bool suits_columns(const Writer *writer, const Stage *sum, int axis)
{
    if (axis < writer->shared_axes || is_steered(sum, axis) || axis_extent(writer, sum, axis) < 4)
        return false;
    Tiling tiling = find_tiling(writer, sum, axis);
    Values loads = expanded_loads(writer->arena, sum);
    for (int i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        bool reused = tiling.rows >= 0 && !value_uses(load, sum->axes[tiling.rows].var);
        if (load_walk(load, sum->axes[axis].var) == WALK_STRIDED &&
            load->buffer->stage->role != ROLE_CONST && !reused)
            return false;
    }
    return true;
}

/* Whether the intrinsic can sum the stage's products, perhaps from copies widened to i16. */
static bool suits_dot(const Writer *writer, const Stage *sum, int columns, const Intrinsic *dot)
{
    const Value *body = sum->expanded;
    int inner = sum->axis_count - 1;
    if (!intrinsic_available(dot, writer->target) || sum->reducer != REDUCE_SUM ||
        !value_applies(body, OP_MUL) || body->type != dot->sum ||
        sum->axes[inner].var->extent < dot->group || is_steered(sum, inner))
        return false;
    Type types[2];
    for (int i = 0; i < 2; i++) {
        const Value *factor = sum->body->operand_count == 2 ? sum->body->operands[i] : sum->body;
        if (factor->kind != VALUE_CAST || factor->operands[0]->kind != VALUE_LOAD)
            return false;
        const Value *load = factor->operands[0];
        Walk walk = load_walk(load, sum->axes[inner].var);
        const Stage *source = load->buffer->stage;
        bool packed = source->role == ROLE_CONST
                          ? source->rank > 1 && !same_text(writer->layout, "none")
                          : is_vector_operand(load, sum, columns);
        int64_t stride = 0;
        bool in_order =
            walk == WALK_CONTIGUOUS &&
            index_stride(load->indices[load->index_count - 1], sum->axes[inner].var, &stride) &&
            stride == 1;
        if (walk < WALK_CONTIGUOUS || !(packed || in_order) || (load->uses.traits & USES_OPAQUE))
            return false;
        types[i] =
            dot->left == TYPE_I16 && type_info[load->type].bytes == 1 ? TYPE_I16 : load->type;
    }
    return (types[0] == dot->left && types[1] == dot->right) ||
           (types[1] == dot->left && types[0] == dot->right);
}

static void add_plans(const Writer *writer, const Unit *unit, int axis, const char *name,
                      Plans *plans)
{
    bool exact = false;
    for (const Intrinsic *dot = intrinsics; dot < intrinsics + DOT_COUNT && !exact; dot++) {
        bool suits = true;
        for (int i = 0; i < unit->sums.count; i++)
            suits = suits && suits_dot(writer, unit->sums.items[i], axis, dot);
        if (suits)
            PUSH(writer->arena, *plans,
                 (Plan){arena_format(writer->arena, "%s-%s", name, dot->name), write_register_tile,
                        axis, .dot = dot});
        exact = suits && dot->sum == TYPE_I32; /* never slower than plain multiplications */
    }
    PUSH(writer->arena, *plans, (Plan){name, write_register_tile, axis, .fallback = exact});
}

/* Whether vectors along `axis`, with the last dimension for rows, may repay transposing the tile:
 * the last dimension fills vectors badly, or the vectors would come from a constant. */
static bool suits_transposing(const Writer *writer, const Stage *sum, int axis, int last)
{
    int lanes = stage_lanes(writer->schedule, sum);
    Tiling tiling = find_tiling(writer, sum, axis);
    if (writer->last || axis_extent(writer, sum, axis) < lanes || tiling.rows != last ||
        !tiling.shares[last] || tiling.phases[last] > 1 || !has_broadcast(writer, sum, axis) ||
        !suits_columns(writer, sum, axis))
        return false;
    Values loads = expanded_loads(writer->arena, sum);
    bool constant = true;
    for (int i = 0; i < loads.count; i++) {
        if (is_vector_operand(loads.items[i], sum, axis))
            constant = constant && loads.items[i]->buffer->stage->role == ROLE_CONST;
    }
    int64_t extent = axis_extent(writer, sum, last);
    return constant || 4 * extent < 3 * round_up(extent, lanes);
}

void plan_register_tile(const Writer *writer, const Unit *unit, Plans *plans)
{
    const Stage *sum = unit->sums.count ? unit->sums.items[0] : NULL;
    int last = sum ? last_axis(writer, sum, sum->rank) : -1;
    if (last >= 0 && suits_columns(writer, sum, last))
        add_plans(writer, unit, last, "tile", plans);
    for (int axis = last - 1; axis >= 0; axis--) {
        if (suits_transposing(writer, sum, axis, last)) {
            add_plans(writer, unit, axis, "transposed-tile", plans);
            return;
        }
    }
}
