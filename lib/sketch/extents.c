/* What rules ask about a stage's axes. */
#include "base/integer.h"
#include "sketch/rules.h"

int64_t axis_extent(const Sketcher *sketcher, const Stage *stage, int axis)
{
    if (axis < sketcher->blocks.axes)
        return axis == sketcher->blocks.axes - 1 ? sketcher->blocks.rows : 1;
    return stage->axes[axis].var->extent;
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

int first_axis(const Sketcher *sketcher)
{
    return (int)larger(sketcher->blocks.axes - 1, 0);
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
