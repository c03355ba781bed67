/* The rules without tiles: a thread for each vector of outputs, or a team of threads for each row
 * that reduces across them. */
#include "base/integer.h"
#include "sketch/gpu.h"

#include <inttypes.h>
#include <math.h>

enum { UNROLLED_STEPS = 27, SMALLEST_TEAM = 4, MOST_TEAM_SIZES = 4, MOST_TEAM_ROWS = 8 };

int kernel_lanes(const Writer *writer, const FusedKernel *kernel)
{
    int64_t lanes = stage_lanes(writer->schedule, kernel->stage);
    for (int i = 0; i < kernel->sums.count; i++)
        lanes = smaller(lanes, stage_lanes(writer->schedule, kernel->sums.items[i]));
    return (int)lanes;
}

const char *axis_names(Arena *arena, const Stage *stage, int first, int end)
{
    Text text = {.arena = arena};
    for (int axis = first; axis < end; axis++)
        text_add(&text, " %s", axis_name(stage, axis));
    return text_string(&text);
}

const char *vector_choices(Arena *arena, int64_t extent, int64_t lanes)
{
    int64_t widest = common_divisor(extent, lanes);
    Numbers widths = {0};
    add_number(&widths, widest / 2, lanes);
    add_number(&widths, widest, lanes);
    return numbers_text(arena, &widths);
}

/* Cuts a vector off `lanes_axis`, and fuses what is left of the axes into the loop `whole`. */
static void say_flattening(Writer *writer, const Stage *stage, int first, int end, int lanes_axis,
                           int lanes, const char *whole)
{
    const char *names = axis_names(writer->arena, stage, first, end);
    if (lanes_axis >= first) {
        const char *name = axis_name(stage, lanes_axis);
        const char *widths =
            vector_choices(writer->arena, stage->axes[lanes_axis].var->extent, lanes);
        say(writer, &writer->lines, "split %s %s %s -> %s vector.lanes", stage->name, name,
            say_knob(writer, stage, "vector", widths), name);
        if (lanes_axis < end - 1)
            say(writer, &writer->lines, "reorder %s%s vector.lanes", stage->name, names);
        say(writer, &writer->lines, "vectorize %s vector.lanes", stage->name);
    }
    say(writer, &writer->lines, "fuse %s%s -> %s", stage->name, names, whole);
}

/* Unrolling lets a thread have several loads on their way at once. */
static void say_serial_sum(Writer *writer, const Stage *sum)
{
    Box whole = whole_box(sum);
    const char *last = axis_name(sum, sum->axis_count - 1);
    if (has_data_dependent_axis(sum))
        return;
    if (box_volume(&whole, sum->rank, sum->axis_count) <= UNROLLED_STEPS) {
        say(writer, &writer->lines, "unroll %s%s", sum->name,
            axis_names(writer->arena, sum, sum->rank, sum->axis_count));
        return;
    }
    say(writer, &writer->lines, "split %s %s %s -> %s step.unrolled", sum->name, last,
        say_knob(writer, sum, "unroll", "1, 4, 8, 16"), last);
    say(writer, &writer->lines, "unroll %s step.unrolled", sum->name);
}

bool write_thread_map(Writer *writer, const FusedKernel *kernel)
{
    const Stage *host = kernel->stage;
    int column = last_axis(writer, host, host->rank);
    for (int i = 0; i < kernel->sums.count && column >= 0; i++)
        column = is_data_dependent(kernel->sums.items[i], column) ? -1 : column;
    if (host->rank > 0) {
        say_flattening(writer, host, 0, host->rank, column, kernel_lanes(writer, kernel),
                       "map.all");
        Box whole = whole_box(host);
        Numbers counts = {0};
        for (int64_t threads = 32; threads <= 512; threads *= 2) {
            if (threads == 32 || (double)threads <= box_volume(&whole, 0, host->rank))
                add_number(&counts, threads, writer->target->gpu.block_threads);
        }
        say(writer, &writer->lines, "split %s map.all %s -> block.all thread.all", host->name,
            say_knob(writer, host, "threads", numbers_text(writer->arena, &counts)));
        say(writer, &writer->lines, "bind %s block.all blockIdx.x", host->name);
        say(writer, &writer->lines, "bind %s thread.all threadIdx.x", host->name);
    }
    for (int i = 0; i < kernel->sums.count; i++) {
        const Stage *sum = kernel->sums.items[i];
        if (sum != host)
            say(writer, &writer->lines, "compute_at %s %s thread.all", sum->name, host->name);
        if (sum != host && column >= 0)
            say(writer, &writer->lines, "vectorize %s %s", sum->name, axis_name(sum, column));
        say_serial_sum(writer, sum);
    }
    return true;
}

/* In vectors: the longest that a team walks. */
static double row_length(const Writer *writer, const FusedKernel *kernel)
{
    double longest = 1;
    for (int i = -1; i < kernel->sums.count; i++) {
        const Stage *stage = i < 0 ? kernel->stage : kernel->sums.items[i];
        Box whole = whole_box(stage);
        int64_t lanes = common_divisor(whole.sizes[larger(stage->axis_count - 1, 0)],
                                       stage_lanes(writer->schedule, stage));
        longest =
            fmax(longest, box_volume(&whole, kernel->row_axes, stage->axis_count) / (double)lanes);
    }
    return longest;
}

/* Rows to a block, and threads to a row. Teams start as large as leaves each thread a vector, and
 * get smaller while the rows are enough to keep the card busy. */
static const char *team_choices(const Writer *writer, const FusedKernel *kernel)
{
    const GpuLimits *limits = &writer->target->gpu;
    Box whole = whole_box(kernel->stage);
    double rows = box_volume(&whole, 0, kernel->row_axes);
    double length = row_length(writer, kernel);
    int64_t largest = SMALLEST_TEAM;
    while (2 * (double)largest <= length && 2 * largest <= limits->block_threads &&
           (largest < 256 || rows < limits->multiprocessors))
        largest *= 2;
    Text text = {.arena = writer->arena};
    for (int64_t team = larger(largest >> (MOST_TEAM_SIZES - 1), SMALLEST_TEAM); team <= largest;
         team *= 2) {
        Numbers heights = {0};
        for (int64_t threads = 32; threads <= smaller(256, limits->block_threads); threads *= 2)
            add_number(&heights, threads / team, (int64_t)fmin(rows, (double)threads));
        for (int i = 0; i < heights.count; i++)
            text_add(&text, "%s%" PRId64 " %" PRId64, text.length ? ", " : "", heights.values[i],
                     team);
    }
    return text_string(&text);
}

/* Neighbouring threads of a team take neighbouring vectors of the row. The loops `rows` go
 * inside. */
static void say_team_walk(Writer *writer, const Stage *stage, int first, const char *team,
                          const char *rows)
{
    int last = last_axis(writer, stage, stage->axis_count);
    bool contiguous = !stage->reducer || reduces_along_memory(writer->arena, stage);
    say_flattening(writer, stage, first, stage->axis_count, contiguous ? last : -1,
                   stage_lanes(writer->schedule, stage), "walk.all");
    say(writer, &writer->lines, "split %s walk.all %s %s[1] -> walk.step walk.unrolled walk.thread",
        stage->name, say_knob(writer, stage, "unroll", "1, 2, 4, 8"), team);
    say(writer, &writer->lines, "reorder %s walk.thread walk.step walk.unrolled%s", stage->name,
        rows);
    say(writer, &writer->lines, "bind %s walk.thread threadIdx.x", stage->name);
    say(writer, &writer->lines, "unroll %s walk.unrolled", stage->name);
}

/* A dimension along which the sums read their largest operands again, or -1. A team that takes
 * several of its rows loads those once. */
static int sharing_axis(const Writer *writer, const FusedKernel *kernel)
{
    for (int axis = kernel->row_axes - 1; axis >= 0 && !kernel->joined; axis--) {
        bool shares = kernel->stage->axes[axis].var->extent > 1;
        for (int i = 0; i < kernel->sums.count; i++) {
            const Value *largest = largest_load(writer->arena, kernel->sums.items[i]);
            shares =
                shares && largest && !value_uses(largest, kernel->sums.items[i]->axes[axis].var);
        }
        if (shares)
            return axis;
    }
    return -1;
}

static void say_rows(Writer *writer, const FusedKernel *kernel, const char *team, int sharing)
{
    const Stage *host = kernel->stage;
    const char *names = axis_names(writer->arena, host, 0, kernel->row_axes);
    if (sharing >= 0) {
        const char *name = axis_name(host, sharing);
        Numbers counts = {0};
        for (int64_t rows = 2; rows <= MOST_TEAM_ROWS; rows *= 2)
            add_number(&counts, rows, host->axes[sharing].var->extent);
        say(writer, &writer->lines, "split %s %s %s -> %s row.own", host->name, name,
            say_knob(writer, host, "rows", numbers_text(writer->arena, &counts)), name);
        say(writer, &writer->lines, "reorder %s%s row.own", host->name, names);
        say(writer, &writer->lines, "unroll %s row.own", host->name);
    }
    say(writer, &writer->lines, "fuse %s%s -> row.all", host->name, names);
    say(writer, &writer->lines, "split %s row.all %s[0] -> block.all row.thread", host->name, team);
    say(writer, &writer->lines, "bind %s block.all blockIdx.x", host->name);
    say(writer, &writer->lines, "bind %s row.thread threadIdx.y", host->name);
}

bool write_cross_thread(Writer *writer, const FusedKernel *kernel)
{
    const Stage *host = kernel->stage;
    const char *team = say_knob(writer, host, "team", team_choices(writer, kernel));
    int sharing = sharing_axis(writer, kernel);
    if (kernel->row_axes > 0)
        say_rows(writer, kernel, team, sharing);
    if (host->axis_count > kernel->row_axes)
        say_team_walk(writer, host, kernel->row_axes, team, sharing >= 0 ? " row.own" : "");
    for (int i = 0; i < kernel->sums.count; i++) {
        const Stage *stage = kernel->sums.items[i];
        if (stage == host)
            continue;
        const char *rows =
            sharing >= 0 ? axis_names(writer->arena, stage, sharing, sharing + 1) : "";
        say(writer, &writer->lines, "compute_at %s %s row.thread", stage->name, host->name);
        if (sharing >= 0)
            say(writer, &writer->lines, "unroll %s%s", stage->name, rows);
        if (stage->reducer)
            say_team_walk(writer, stage, stage->rank, team, rows);
    }
    return true;
}
