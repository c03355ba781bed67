/* A convolution by Winograd's method. Each task transforms a block of tiles, multiplies it by the
 * filter once for each point, and transforms it back, all within its cache. */
#include "schedule/winograd.h"

#include "base/integer.h"
#include "sketch/writer.h"

#include <inttypes.h>

typedef struct {
    Writer *writer;
    const Stage *sum, *host;
    Windows windows;
    int outputs, columns, channel, lanes;
    int64_t tiles;
    const char *points; /* " point.0 point.1" */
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
static const char *batch_loops(const Convolution *self, const Stage *stage, const Value *user)
{
    Text text = {.arena = self->writer->arena};
    for (int axis = 0; axis < stage->rank; axis++) {
        if (!is_window(&self->windows, axis) && axis != self->columns &&
            (!user || value_uses(user, stage->axes[axis].var)))
            text_add(&text, " %s", axis_name(stage, axis));
    }
    return text_string(&text);
}

static void say_host(const Convolution *self, const char *tile)
{
    Writer *writer = self->writer;
    const Stage *host = self->host;
    Text slides = {.arena = writer->arena};
    Text offsets = {.arena = writer->arena};
    for (int i = 0; i < self->windows.count; i++) {
        const char *name = axis_name(host, self->windows.slides[i]);
        say(writer, &writer->lines, "split %s %s %d -> %s %s.in", host->name, name, self->outputs,
            name, name);
        text_add(&slides, " %s", name);
        text_add(&offsets, " %s.in", name);
    }
    const char *columns = axis_name(host, self->columns);
    const char *batch = batch_loops(self, host, NULL);
    int64_t threads = writer->target->threads;
    Numbers blocks = {0};
    for (int64_t size = 12; size < 160; size += size / 2)
        add_number(&blocks,
                   ceil_divide(self->tiles, round_up(ceil_divide(self->tiles, size), threads)),
                   self->tiles);
    add_number(&blocks, self->tiles <= 160 ? self->tiles : 28, self->tiles);
    Numbers panels = {0};
    for (int64_t count = 1; count <= 8; count *= 2)
        add_number(&panels, count, ceil_divide(host->axes[self->columns].var->extent, self->lanes));
    const char *panel = say_knob(writer, host, "panels", numbers_text(writer->arena, &panels));
    say(writer, &writer->lines, "split %s %s %s*%s[2] -> %s.panel %s", host->name, columns, panel,
        tile, columns, columns);
    say(writer, &writer->lines, "split %s %s %d -> %s %s.in", host->name, columns, self->lanes,
        columns, columns);
    say(writer, &writer->lines, "reorder %s%s%s %s.panel %s%s %s.in", host->name, batch,
        text_string(&slides), columns, columns, text_string(&offsets), columns);
    say(writer, &writer->lines, "fuse %s%s -> tile.all", host->name, text_string(&slides));
    say(writer, &writer->lines, "split %s tile.all even %s -> tile.block tile.all", host->name,
        say_knob(writer, host, "tiles", numbers_text(writer->arena, &blocks)));
    const char *share =
        say_knob(writer, host, "share",
                 arena_format(writer->arena, "tiles %s.panel, panels task.all", columns));
    say(writer, &writer->lines, "reorder %s %s.panel tile.all", host->name, columns);
    say(writer, &writer->lines, "if %s[0] == tiles: fuse %s%s tile.block -> task.all", share,
        host->name, batch);
    say(writer, &writer->lines, "if %s[0] == panels: fuse %s%s tile.block %s.panel -> task.all",
        share, host->name, batch, columns);
    say(writer, &writer->lines, "parallel %s task.all", host->name);
    say(writer, &writer->lines, "unroll %s%s", host->name, text_string(&offsets));
    say(writer, &writer->lines, "vectorize %s %s.in", host->name, columns);
    say(writer, &writer->placements, "compute_at %s.product %s %s[1]", self->sum->name, host->name,
        share);
}

/* One transform of a single tile and vector, which stays in registers. */
static void say_inner_transform(const Convolution *self, const char *kind, int number, int offsets,
                                const char *host, const char *loop, const char *vector)
{
    Writer *writer = self->writer;
    const char *name = arena_format(writer->arena, "%s.%s%d", self->sum->name, kind, number);
    Text loops = {.arena = writer->arena};
    for (int i = self->windows.count - 1; i >= 0; i--)
        text_add(&loops, " %s.%d", i < offsets ? "offset" : "point", i);
    say(writer, &writer->lines, "reorder %s%s", name, text_string(&loops));
    say(writer, &writer->lines, "unroll %s%s", name, text_string(&loops));
    say(writer, &writer->lines, "vectorize %s %s", name, vector);
    say(writer, &writer->placements, "compute_at %s %s %s", name, host, loop);
}

/* Rows and points an odd number of cache lines apart fall into different sets. */
static void say_alignment(const Convolution *self, const char *name)
{
    int line = 64 / type_info[self->sum->buffer->type].bytes;
    say(self->writer, &self->writer->lines, "storage_align %s tile.all %d %d", name, 2 * line,
        line);
    say(self->writer, &self->writer->lines, "storage_align %s point.%d %d %d", name,
        self->windows.count - 1, 2 * line, line);
}

static void say_data(const Convolution *self)
{
    Writer *writer = self->writer;
    int last = self->windows.count - 1;
    const char *name = arena_format(writer->arena, "%s.data%d", self->sum->name, last);
    const char *channel = axis_name(self->sum, self->channel);
    const char *batch = batch_loops(self, self->sum, self->windows.data);
    say_alignment(self, name);
    say(writer, &writer->lines, "split %s %s %d -> %s %s.in", name, channel, self->lanes, channel,
        channel);
    say(writer, &writer->lines, "reorder %s%s tile.all %s%s %s.in", name, batch, channel,
        self->points, channel);
    say(writer, &writer->lines, "unroll %s%s", name, self->points);
    say(writer, &writer->lines, "vectorize %s %s.in", name, channel);
    const char *place = say_knob(writer, self->sum, "data", "task, root");
    say(writer, &writer->placements, "if %s == task: compute_at %s %s task.all", place, name,
        self->host->name);
    say(writer, &writer->placements, "if %s == root:", place);
    say(writer, &writer->placements, "  fuse %s%s tile.all -> task.all", name, batch);
    say(writer, &writer->placements, "  parallel %s task.all", name);
    for (int i = 0; i < last; i++)
        say_inner_transform(self, "data", i, 0, name, channel, channel);
}

static void say_product(const Convolution *self, const char *tile)
{
    Writer *writer = self->writer;
    const char *name = arena_format(writer->arena, "%s.product", self->sum->name);
    const char *columns = axis_name(self->sum, self->columns);
    const char *channel = axis_name(self->sum, self->channel);
    say_alignment(self, name);
    say(writer, &writer->lines, "split %s tile.all even %s[1] -> tile.all tile.in", name, tile);
    say(writer, &writer->lines, "split %s %s %s[2] -> %s %s.in", name, columns, tile, columns,
        columns);
    say(writer, &writer->lines, "split %s %s %s -> %s %s.in", name, channel,
        say_knob(writer, self->sum, "unroll", "1, 4"), channel, channel);
    say(writer, &writer->lines, "reorder %s%s %s tile.all %s %s.in tile.in %s.in", name,
        batch_loops(self, self->sum, NULL), columns, channel, channel, columns);
    say(writer, &writer->lines, "unroll %s %s.in tile.in", name, channel);
    say(writer, &writer->lines, "vectorize %s %s.in", name, columns);
    say(writer, &writer->packs, "pack %s.filter %s -> %s.weights", self->sum->name, name,
        self->sum->name);
    say(writer, &writer->packs, "compute_inline %s.filter", self->sum->name);
    say_prefetch(writer, self->sum, arena_format(writer->arena, "%s.weights", self->sum->name));
    bool constant = self->windows.filter->kind == VALUE_LOAD &&
                    self->windows.filter->buffer->stage->role == ROLE_CONST;
    if (constant && same_text(writer->layout, "create"))
        say(writer, &writer->packs, "compute_create %s.weights", self->sum->name);
    else
        say(writer, &writer->packs, "pragma %s.weights auto_parallel %d", self->sum->name,
            4 * writer->target->threads);
}

/* Whether the convolution sums over one more axis, and has one dimension that only its filter has.
 */
static bool find_convolution(const Writer *writer, const Unit *unit, Convolution *self)
{
    const Stage *sum = self->sum = unit->sums.count == 1 ? unit->sums.items[0] : NULL;
    self->host = unit->stage;
    if (!sum || writer->last || find_windows(writer->schedule, sum, &self->windows).failed ||
        sum->axis_count - sum->rank != self->windows.count + 1)
        return false;
    self->channel = sum->rank;
    while (is_window(&self->windows, self->channel))
        self->channel++;
    self->columns = sum->rank - 1;
    while (self->columns >= 0 && (is_window(&self->windows, self->columns) ||
                                  !value_uses(self->windows.filter, sum->axes[self->columns].var)))
        self->columns--;
    self->lanes = stage_lanes(writer->schedule, sum);
    return self->columns >= 0 && !value_uses(self->windows.data, sum->axes[self->columns].var) &&
           value_uses(self->windows.data, sum->axes[self->channel].var) &&
           sum->axes[self->columns].var->extent >= self->lanes &&
           sum->axes[self->channel].var->extent >= 16;
}

static void write_winograd(Writer *writer, const Unit *unit, const Plan *plan)
{
    Convolution self = {.writer = writer, .outputs = plan->outputs, .tiles = 1};
    find_convolution(writer, unit, &self);
    Text points = {.arena = writer->arena};
    for (int i = 0; i < self.windows.count; i++) {
        self.tiles *= ceil_divide(self.sum->axes[self.windows.slides[i]].var->extent, self.outputs);
        text_add(&points, " point.%d", i);
    }
    self.points = text_string(&points);
    say(writer, &writer->lines, "winograd %s %d", self.sum->name, self.outputs);
    if (self.host != self.sum)
        say(writer, &writer->lines, "compute_inline %s", self.sum->name);
    /* A block's rows are split evenly later, so any number of them may occur. */
    const TileShape shape = {1,
                             self.tiles <= 32 ? self.tiles : 840,
                             self.sum->axes[self.columns].var->extent,
                             1,
                             self.lanes,
                             writer->target->registers,
                             .reuses = true,
                             .tallest = true,
                             .by_lane = target_has(writer->target, "neon")};
    const char *tile = say_knob(writer, self.sum, "tile", tile_choices(writer->arena, &shape));
    say_host(&self, tile);
    say_data(&self);
    say_product(&self, tile);
    for (int i = 0; i < self.windows.count - 1; i++)
        say_inner_transform(&self, "back", i, i + 1, self.host->name,
                            axis_name(self.host, self.columns), axis_name(self.sum, self.columns));
}

void plan_winograd(const Writer *writer, const Unit *unit, Plans *plans)
{
    Convolution self = {0};
    if (!find_convolution(writer, unit, &self))
        return;
    for (int outputs = 4; outputs >= 2; outputs--) {
        double saving = 1;
        int64_t points = 1;
        bool precise = true;
        for (int i = 0; i < self.windows.count; i++) {
            int64_t slide = self.sum->axes[self.windows.slides[i]].var->extent;
            int64_t taps = self.sum->axes[self.windows.taps[i]].var->extent;
            points *= outputs + taps - 1;
            /* Spread-out data is mostly zeros, which a direct tile skips. */
            if (axis_divisor(self.sum->expanded, self.sum->axes[self.windows.slides[i]].var,
                             TERM_MOD) > 1)
                return;
            precise = precise && outputs + taps - 1 <= MOST_POINTS && points <= 64;
            saving *= (double)(slide * taps) /
                      (double)(ceil_divide(slide, outputs) * (outputs + taps - 1));
        }
        if (precise && saving > 1.3)
            PUSH(writer->arena, *plans,
                 (Plan){arena_format(writer->arena, "winograd%d", outputs), write_winograd,
                        self.columns, .outputs = outputs});
    }
}
