/* A stage that reads a tensor across its rows. Either its reads or its writes would be scattered,
 * so a block fetches a tile along the tensor's rows and reads it back along its own. */
#include "sketch/gpu.h"

enum { SHORTEST_SIDE = 8 };

/* The dimension along which the load is contiguous, if that is not `column`; else -1. */
static int crossing_axis(const Stage *stage, const Value *load, int column)
{
    if (!load || column < 0 || stage->axes[column].var->extent < SHORTEST_SIDE ||
        (load->uses.traits & (USES_COMPOUND | USES_OPAQUE | USES_CHECK)) ||
        load_walk(load, stage->axes[column].var) != WALK_STRIDED)
        return -1;
    int axis = column - 1;
    while (axis >= 0 && (stage->axes[axis].var->extent < SHORTEST_SIDE ||
                         load_walk(load, stage->axes[axis].var) != WALK_CONTIGUOUS))
        axis--;
    return axis;
}

static int count_loads(Arena *arena, const Stage *stage, const Buffer *buffer)
{
    Values loads = expanded_loads(arena, stage);
    int count = 0;
    for (int i = 0; i < loads.count; i++)
        count += loads.items[i]->buffer == buffer;
    return count;
}

static void say_copy(Writer *writer, const Stage *stage, const Value *load, int column)
{
    const Stage *source = load->buffer->stage;
    const char *copy = arena_format(writer->arena, "%s.shared.%s", source->name, stage->name);
    int across = 0;
    while (!index_uses(load->indices[across], stage->axes[column].var))
        across++;
    say(writer, &writer->lines, "cache_read %s %s -> %s", source->name, stage->name, copy);
    say(writer, &writer->lines, "compute_at %s %s block.all", copy, stage->name);
    say(writer, &writer->lines, "scope %s shared", copy);
    say(writer, &writer->lines, "storage_align %s %s 2 1", copy, axis_name(source, across));
    say(writer, &writer->lines, "pragma %s auto_fetch 1", copy);
    say(writer, &writer->lines, "pragma %s auto_unroll_max_step 16", copy);
}

bool write_turn(Writer *writer, const FusedKernel *kernel)
{
    const Stage *stage = kernel->stage;
    const Value *load = largest_load(writer->arena, stage);
    int column = last_axis(writer, stage, stage->rank);
    int row = crossing_axis(stage, load, column);
    if (row < 0 || count_loads(writer->arena, stage, load->buffer) > 1)
        return false;
    const char *name = stage->name;
    const char *knob = say_knob(writer, stage, "turn", "2 16, 4 8, 8 4, 16 2, 4 16, 8 8, 16 4");
    say(writer, &writer->lines, "split %s %s %s[0] %s[1] -> %s row.own row.thread", name,
        axis_name(stage, row), knob, knob, axis_name(stage, row));
    say(writer, &writer->lines, "split %s %s %d -> %s column.thread", name,
        axis_name(stage, column), writer->target->gpu.warp_size, axis_name(stage, column));
    const char *axes = axis_names(writer->arena, stage, 0, stage->rank);
    say(writer, &writer->lines, "reorder %s%s row.thread column.thread row.own", name, axes);
    say(writer, &writer->lines, "fuse %s%s -> block.all", name, axes);
    say(writer, &writer->lines, "bind %s block.all blockIdx.x", name);
    say(writer, &writer->lines, "bind %s row.thread threadIdx.y", name);
    say(writer, &writer->lines, "bind %s column.thread threadIdx.x", name);
    say(writer, &writer->lines, "unroll %s row.own", name);
    say_copy(writer, stage, load, column);
    return true;
}
