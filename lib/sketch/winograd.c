/* A convolution by Winograd's method. Each task transforms a block of tiles, multiplies it by the
 * filter once for each point, and transforms it back, all within its cache. */
#include "schedule/winograd.h"

#include "base/integer.h"
#include "sketch/tiling.h"

/* Tiles in a block: at least two register tiles' rows, and no more than keep its transforms in the
 * second cache. If there are too many to offer them all, a middling size stands in. */
enum { SMALLEST_BLOCK = 12, LARGEST_BLOCK = 160, MIDDLING_BLOCK = 28 };
/* Register tiles side by side that read one block of transformed data. */
enum { MOST_PANELS = 8 };
/* So few tiles are one block, whose height is then known. */
enum { FEW_TILES = 32 };
/* With fewer channels, the transforms cost more than the products save. */
enum { FEWEST_CHANNELS = 16 };
/* The error grows quickly with a tile's outputs along an axis, and with its points in all. */
enum { MOST_OUTPUTS = 4, MOST_TILE_POINTS = 64 };
/* In multiplications: what is needed to pay for the transforms. */
static const double LEAST_SAVING = 1.3;

typedef struct {
    const Sketcher *sketcher;
    const Stage *sum, *host;
    Windows windows;
    int outputs, columns, channel, lanes;
    int64_t tiles;
} Convolution;

static bool is_window(const Windows *windows, int axis)
{
    for (int i = 0; i < windows->count; i++) {
        if (windows->slides[i] == axis || windows->taps[i] == axis)
            return true;
    }
    return false;
}

/* The dimensions that neither slide nor are the columns, or only those that `user` uses. */
static LoopList batch_loops(const Convolution *self, const Stage *stage, const Value *user)
{
    LoopList loops = {0};
    for (int axis = 0; axis < stage->rank; axis++) {
        if (!is_window(&self->windows, axis) && axis != self->columns &&
            (!user || value_uses(user, stage->axes[axis].var)))
            add_loop(&loops, axis_loop(stage, axis));
    }
    return loops;
}

/* The stages and loops that the step `winograd` makes; docs/schedules.md lists them. */

static const Stage *transform_stage(const Convolution *self, const char *kind, int window)
{
    return derived_stage(self->sketcher->loops, self->sum,
                         arena_format(self->sketcher->arena, "%s%d", kind, window));
}

static LoopRef window_loop(const Convolution *self, const Stage *stage, const char *kind,
                           int window)
{
    return (LoopRef){stage, arena_format(self->sketcher->arena, "%s.%d", kind, window)};
}

static LoopRef tiles_loop(const Stage *stage)
{
    return (LoopRef){stage, "tile.all"};
}

static Numbers block_sizes(const Convolution *self)
{
    Numbers sizes = {0};
    for (int64_t size = SMALLEST_BLOCK; size < LARGEST_BLOCK; size += size / 2) {
        int64_t blocks = round_up(ceil_divide(self->tiles, size), self->sketcher->target->threads);
        add_number(&sizes, ceil_divide(self->tiles, blocks), self->tiles);
    }
    add_number(&sizes, self->tiles <= LARGEST_BLOCK ? self->tiles : MIDDLING_BLOCK, self->tiles);
    return sizes;
}

/* Threads take blocks of tiles, or each panel of each block. Returns the loop of one panel. */
static LoopRef share_blocks(const Convolution *self, LoopList batch, LoopRef panel)
{
    const Sketcher *sketcher = self->sketcher;
    Builder builder = sketcher->loops;
    const Stage *host = self->host;
    KnobRef size = sketch_number_knob(builder, host, "tiles", block_sizes(self));
    LoopRef block =
        sketch_split_outer(builder, tiles_loop(host), at_most(chosen(size)), "tile.block");
    KnobChoices choices = {0};
    add_loop_choice(sketcher->arena, &choices, "tiles", LOOPS(panel));
    add_loop_choice(sketcher->arena, &choices, "panels", LOOPS(task_loop(host)));
    KnobRef share = sketch_knob(builder, host, "share", choices);
    KnobRef way = knob_part(builder, share, 0);
    sketch_reorder(builder, LOOPS(panel, tiles_loop(host)));
    fuse_into_task(when(builder, way, "tiles"), JOIN(batch, LOOPS(block)));
    fuse_into_task(when(builder, way, "panels"), JOIN(batch, LOOPS(block, panel)));
    sketch_parallel(builder, task_loop(host));
    return chosen_loop(host, knob_part(builder, share, 1));
}

/* Returns the loop at which the products are computed. */
static LoopRef write_host(const Convolution *self, KnobRef tile)
{
    Builder builder = self->sketcher->loops;
    const Stage *host = self->host;
    LoopList slides = {0};
    LoopList offsets = {0};
    for (int i = 0; i < self->windows.count; i++) {
        LoopRef slide = axis_loop(host, self->windows.slides[i]);
        add_loop(&slides, slide);
        add_loop(&offsets, sketch_split_inner(builder, slide, fixed(self->outputs), ".in"));
    }
    Numbers counts =
        doublings(1, MOST_PANELS, ceil_divide(host->axes[self->columns].var->extent, self->lanes));
    Amount width = {.knob = sketch_number_knob(builder, host, "panels", counts),
                    .times = knob_part(builder, tile, TILE_COLUMNS)};
    LoopRef columns = axis_loop(host, self->columns);
    LoopRef panel = sketch_split_outer(builder, columns, width, ".panel");
    LoopRef lanes = sketch_split_inner(builder, columns, fixed(self->lanes), ".in");
    LoopList batch = batch_loops(self, host, NULL);
    sketch_reorder(builder, JOIN(batch, slides, LOOPS(panel, columns), offsets, LOOPS(lanes)));
    sketch_fuse(builder, slides, tiles_loop(host).name);
    LoopRef place = share_blocks(self, batch, panel);
    sketch_unroll(builder, offsets);
    sketch_vectorize(builder, lanes);
    return place;
}

/* One transform of a single tile and vector, which stays in registers. Its first windows have been
 * turned back from points into `offsets`. */
static void write_inner_transform(const Convolution *self, const Stage *stage, int offsets,
                                  LoopRef place, int vector_axis)
{
    Builder builder = self->sketcher->loops;
    LoopList loops = {0};
    for (int i = self->windows.count - 1; i >= 0; i--)
        add_loop(&loops, window_loop(self, stage, i < offsets ? "offset" : "point", i));
    sketch_reorder(builder, loops);
    sketch_unroll(builder, loops);
    sketch_vectorize(builder, axis_loop(stage, vector_axis));
    sketch_compute_at(self->sketcher->placements, stage, place);
}

/* Rows and points an odd number of cache lines apart fall into different sets. */
static void spread_over_sets(const Convolution *self, const Stage *stage)
{
    int line = LINE_BYTES / type_info[self->sum->buffer->type].bytes;
    sketch_storage_align(self->sketcher->loops, tiles_loop(stage), 2 * line, line);
    sketch_storage_align(self->sketcher->loops,
                         window_loop(self, stage, "point", self->windows.count - 1), 2 * line,
                         line);
}

static void write_data(const Convolution *self)
{
    const Sketcher *sketcher = self->sketcher;
    Builder builder = sketcher->loops;
    int last = self->windows.count - 1;
    const Stage *data = transform_stage(self, "data", last);
    LoopRef channel = axis_loop(data, self->channel);
    LoopList tiles = JOIN(batch_loops(self, data, self->windows.data), LOOPS(tiles_loop(data)));
    LoopList points = {0};
    for (int i = 0; i <= last; i++)
        add_loop(&points, window_loop(self, data, "point", i));
    spread_over_sets(self, data);
    LoopRef lanes = sketch_split_inner(builder, channel, fixed(self->lanes), ".in");
    sketch_reorder(builder, JOIN(tiles, LOOPS(channel), points, LOOPS(lanes)));
    sketch_unroll(builder, points);
    sketch_vectorize(builder, lanes);
    KnobRef place = sketch_knob(builder, self->sum, "data", KEYWORDS("task", "root"));
    sketch_compute_at(when(sketcher->placements, place, "task"), data, task_loop(self->host));
    fuse_into_task(when(sketcher->placements, place, "root"), tiles);
    sketch_parallel(when(sketcher->placements, place, "root"), task_loop(data));
    for (int i = 0; i < last; i++)
        write_inner_transform(self, transform_stage(self, "data", i), 0, channel, self->channel);
}

static void write_product(const Convolution *self, const Stage *product, KnobRef tile)
{
    Builder builder = self->sketcher->loops;
    LoopRef columns = axis_loop(product, self->columns);
    LoopRef channel = axis_loop(product, self->channel);
    spread_over_sets(self, product);
    LoopRef rows = sketch_split_inner(builder, tiles_loop(product),
                                      at_most(chosen_part(builder, tile, TILE_ROWS)), "tile.in");
    LoopRef lanes =
        sketch_split_inner(builder, columns, chosen_part(builder, tile, TILE_COLUMNS), ".in");
    KnobRef unrolled = sketch_number_knob(builder, self->sum, "unroll", NUMBERS(1, 4));
    LoopRef steps = sketch_split_inner(builder, channel, chosen(unrolled), ".in");
    sketch_reorder(builder, JOIN(batch_loops(self, product, NULL),
                                 LOOPS(columns, tiles_loop(product), channel, steps, rows, lanes)));
    sketch_unroll(builder, LOOPS(steps, rows));
    sketch_vectorize(builder, lanes);
}

static void write_weights(const Convolution *self, const Stage *product)
{
    const Sketcher *sketcher = self->sketcher;
    const Stage *filter = derived_stage(sketcher->loops, self->sum, "filter");
    const Stage *weights = derived_stage(sketcher->loops, self->sum, "weights");
    sketch_copy(sketcher->packs, READER_ORDER, filter, product, SAME_TYPE, weights);
    sketch_compute_inline(sketcher->packs, filter);
    offer_prefetch(sketcher, self->sum, weights);
    bool constant = self->windows.filter->kind == VALUE_LOAD &&
                    self->windows.filter->buffer->stage->role == ROLE_CONST;
    if (constant && same_text(sketcher->layout, "create"))
        sketch_compute_create(sketcher->packs, weights);
    else
        share_copy(sketcher, sketcher->packs, weights);
}

/* Whether the convolution sums over one more axis, and has one dimension that only its filter has.
 */
static bool find_convolution(const Sketcher *sketcher, const Unit *unit, Convolution *self)
{
    const Stage *sum = self->sum = unit->sums.count == 1 ? unit->sums.items[0] : NULL;
    self->host = unit->stage;
    if (!sum || sketcher->blocks || find_windows(sketcher->schedule, sum, &self->windows).failed ||
        sum->axis_count - sum->rank != self->windows.count + 1 ||
        may_read_infinity(sketcher->schedule, sum))
        return false;
    self->channel = sum->rank;
    while (is_window(&self->windows, self->channel))
        self->channel++;
    self->columns = sum->rank - 1;
    while (self->columns >= 0 && (is_window(&self->windows, self->columns) ||
                                  !value_uses(self->windows.filter, sum->axes[self->columns].var)))
        self->columns--;
    self->lanes = stage_lanes(sketcher->schedule, sum);
    return self->columns >= 0 && !value_uses(self->windows.data, sum->axes[self->columns].var) &&
           value_uses(self->windows.data, sum->axes[self->channel].var) &&
           sum->axes[self->columns].var->extent >= self->lanes &&
           sum->axes[self->channel].var->extent >= FEWEST_CHANNELS;
}

static void write_winograd(Sketcher *sketcher, const Unit *unit, const Plan *plan)
{
    Convolution self = *(const Convolution *)plan->details;
    self.sketcher = sketcher;
    sketch_winograd(sketcher->loops, self.sum, self.outputs);
    if (unit->stage != self.sum)
        sketch_compute_inline(sketcher->loops, self.sum);
    const TileShape shape = {.outer_rows = 1,
                             .rows = self.tiles <= FEW_TILES ? self.tiles : ANY_ROWS,
                             .columns = self.sum->axes[self.columns].var->extent,
                             .group = 1,
                             .reuses = true,
                             .tallest = true};
    KnobRef tile = offer_register_tiles(sketcher, self.sum, shape);
    const Stage *product = derived_stage(sketcher->loops, self.sum, "product");
    sketch_compute_at(sketcher->placements, product, write_host(&self, tile));
    write_data(&self);
    write_product(&self, product, tile);
    write_weights(&self, product);
    for (int i = 0; i < self.windows.count - 1; i++)
        write_inner_transform(&self, transform_stage(&self, "back", i), i + 1,
                              axis_loop(self.host, self.columns), self.columns);
}

void plan_winograd(const Sketcher *sketcher, Unit *unit)
{
    Convolution self = {0};
    if (!find_convolution(sketcher, unit, &self))
        return;
    for (self.outputs = MOST_OUTPUTS; self.outputs >= 2; self.outputs--) {
        double saving = 1;
        int64_t points = 1;
        bool precise = true;
        self.tiles = 1;
        for (int i = 0; i < self.windows.count; i++) {
            const Var *slide = self.sum->axes[self.windows.slides[i]].var;
            /* Spread-out data is mostly zeros, which a direct tile skips. */
            if (axis_divisor(sketcher->arena, self.sum->expanded, slide, TERM_MOD) > 1)
                return;
            int64_t taps = self.sum->axes[self.windows.taps[i]].var->extent;
            int64_t side = self.outputs + taps - 1;
            int64_t tiles = ceil_divide(slide->extent, self.outputs);
            self.tiles *= tiles;
            points *= side;
            precise = precise && side <= MOST_POINTS && points <= MOST_TILE_POINTS;
            saving *= (double)(slide->extent * taps) / (double)(tiles * side);
        }
        if (precise && saving > LEAST_SAVING)
            add_plan(sketcher, unit,
                     (Plan){arena_format(sketcher->arena, "winograd%d", self.outputs),
                            write_winograd, 1, self.columns,
                            .details = arena_copy(sketcher->arena, &self, sizeof self)});
    }
}
