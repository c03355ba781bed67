/* What rules ask about a stage's axes. */
#include "base/integer.h"
#include "sketch/rules.h"

/* A shorter axis is taken for a window's, whose conditions only pad. */
enum { SHORTEST_SIDE = 32 };

const BlockPart *block_part(const Sketcher *sketcher, const Stage *stage)
{
    for (int i = 0; sketcher->blocks && i < sketcher->blocks->parts.count; i++) {
        if (sketcher->blocks->parts.items[i].buffer == stage->buffer)
            return &sketcher->blocks->parts.items[i];
    }
    return NULL;
}

bool is_blocked(const Sketcher *sketcher, const Stage *stage, int axis)
{
    const BlockPart *part = block_part(sketcher, stage);
    return part && part->extents[axis] > 0;
}

int64_t axis_extent(const Sketcher *sketcher, const Stage *stage, int axis)
{
    return is_blocked(sketcher, stage, axis) ? block_part(sketcher, stage)->extents[axis]
                                             : stage->axes[axis].var->extent;
}

int64_t block_product(const Sketcher *sketcher, const Stage *stage, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product =
            smaller(product * smaller(axis_extent(sketcher, stage, i), HUGE_EXTENT), HUGE_EXTENT);
    return product;
}

int64_t extent_product(const Stage *stage, int first, int end)
{
    return block_product(&(Sketcher){0}, stage, first, end);
}

double stage_bytes(const Stage *stage)
{
    return (double)extent_product(stage, 0, stage->rank) * type_info[stage->buffer->type].bytes;
}

int last_axis(const Sketcher *sketcher, const Stage *stage, int end)
{
    int axis = end - 1;
    while (axis >= 0 && axis_extent(sketcher, stage, axis) <= 1)
        axis--;
    return axis;
}

bool is_data_dependent(const Stage *stage, int axis)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        const Index *extent = stage->axes[i].extent;
        if (touches_memory(extent->uses) &&
            (axis == ANY_AXIS || i == axis || index_uses(extent, stage->axes[axis].var)))
            return true;
    }
    return false;
}

bool decides_extent(const Stage *reader, const Stage *source)
{
    for (int i = 0; i < reader->nest->guards.count; i++) {
        Arena arena = {0};
        Values loads = loads_in(&arena, reader->nest->guards.items[i].test);
        bool decides = find_load(&loads, source->buffer);
        arena_free(&arena);
        if (decides)
            return true;
    }
    return false;
}

bool cuts_a_triangle(const Stage *stage, const Value *value)
{
    int sides = 0;
    for (int i = 0; i < stage->axis_count && value->kind == VALUE_TEST; i++)
        sides +=
            stage->axes[i].var->extent >= SHORTEST_SIDE && value_uses(value, stage->axes[i].var);
    for (int i = 0; i < value->operand_count && sides < 2; i++)
        sides = (value->operands[i]->uses.traits & USES_TEST) &&
                        cuts_a_triangle(stage, value->operands[i])
                    ? 2
                    : 0;
    return sides >= 2 && !(value->kind == VALUE_TEST && touches_memory(value->uses));
}
