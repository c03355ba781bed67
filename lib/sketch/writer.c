#include "sketch/writer.h"

#include "base/integer.h"

#include <inttypes.h>

void say(Writer *writer, Strings *lines, const char *format, ...)
{
    Text line = {.arena = writer->arena};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&line, format, arguments);
    va_end(arguments);
    PUSH(writer->arena, *lines, text_string(&line));
}

const char *say_knob(Writer *writer, const Stage *stage, const char *role, const char *choices)
{
    const char *name = arena_format(writer->arena, "%s/%s", stage->name, role);
    say(writer, &writer->lines, "knob %s = choice(%s)", name, choices);
    return name;
}

void add_number(Numbers *numbers, int64_t value, int64_t limit)
{
    value = larger(smaller(value, limit), 1);
    int at = 0;
    while (at < numbers->count && numbers->values[at] < value)
        at++;
    if (numbers->count == COUNT(numbers->values) ||
        (at < numbers->count && numbers->values[at] == value))
        return;
    for (int i = numbers->count++; i > at; i--)
        numbers->values[i] = numbers->values[i - 1];
    numbers->values[at] = value;
}

const char *numbers_text(Arena *arena, const Numbers *numbers)
{
    Text text = {.arena = arena};
    for (int i = 0; i < numbers->count; i++)
        text_add(&text, "%s%" PRId64, i ? ", " : "", numbers->values[i]);
    return text_string(&text);
}

int64_t axis_extent(const Writer *writer, const Stage *stage, int axis)
{
    if (axis < writer->shared_axes)
        return axis == writer->shared_axes - 1 ? writer->block_rows : 1;
    return stage->axes[axis].var->extent;
}

int64_t extent_product(const Stage *stage, int first, int end)
{
    int64_t product = 1;
    for (int i = first; i < end; i++)
        product = smaller(product * smaller(stage->axes[i].var->extent, 1 << 30), 1 << 30);
    return product;
}

int last_axis(const Writer *writer, const Stage *stage, int end)
{
    int axis = end - 1;
    while (axis >= 0 && axis_extent(writer, stage, axis) <= 1)
        axis--;
    return axis;
}

bool is_data_dependent(const Stage *stage, int axis)
{
    for (int i = stage->rank; i < stage->axis_count; i++) {
        const Index *extent = stage->axes[i].extent;
        if ((extent->uses.traits & (USES_MEMORY | USES_CHECK)) &&
            (i == axis || index_uses(extent, stage->axes[axis].var)))
            return true;
    }
    return false;
}

Values expanded_loads(Arena *arena, const Stage *stage)
{
    Values loads = {0};
    collect_loads(arena, stage->expanded, &loads);
    return loads;
}

void say_parallel(Writer *writer, const char *stage, const char *loops)
{
    if (writer->last || !*loops)
        return;
    say(writer, &writer->lines, "fuse %s%s -> task.all", stage, loops);
    say(writer, &writer->lines, "%sparallel %s task.all", writer->threaded, stage);
}
