/* The part of random_workload.c that draws extents and indices. */
#pragma once

#include "base/random.h"
#include "base/text.h"
#include "workload/workload.h"

#include <inttypes.h>

enum { MOST_RANK = 5, MOST_ELEMENTS = 4000, MOST_TERMS = 16000 };

typedef struct {
    const char *text;
    int bound;
    bool varies; /* with a size */
} Extent;

/* An index, which is below `extent` wherever `guard` holds. */
typedef struct {
    const char *text;
    Extent extent;
    const char *guard;
} Subscript;

typedef LIST(Subscript) Subscripts;

typedef struct {
    const char *name;
    Type type;
    Subscripts shape;
} Defined;

typedef struct {
    Arena *arena;
    Random random;
    Text source;
    LIST(Defined) tensors;
    LIST(Extent) sizes;
    int names, stages_left;
    bool for_gpu; /* so it draws nothing that only CPUs have */
} Maker;

#define FORMAT(...) arena_format(maker->arena, __VA_ARGS__)
#define PICK(table) ((table)[below(maker, COUNT(table))])

static int below(Maker *maker, int count)
{
    return (int)random_below(&maker->random, count);
}

static bool one_in(Maker *maker, int count)
{
    return below(maker, count) == 0;
}

static bool on_cpu_one_in(Maker *maker, int count)
{
    return !maker->for_gpu && one_in(maker, count);
}

static Extent fixed(Maker *maker, int extent)
{
    return (Extent){FORMAT("%d", extent), extent, false};
}

static Extent draw_extent(Maker *maker, int most)
{
    static const int extents[] = {1, 2,  2,  3,  3,  3,  4,  4,  5,  5,  6,  7,  7, 8,
                                  9, 11, 12, 13, 16, 17, 19, 24, 31, 32, 33, 37, 67};
    if (maker->sizes.count > 0 && one_in(maker, 3)) {
        Extent size = maker->sizes.items[below(maker, maker->sizes.count)];
        if (size.bound <= most)
            return size;
    }
    int extent = one_in(maker, 90) ? 0 : PICK(extents);
    return fixed(maker, extent <= most ? extent : 1 + below(maker, most > 1 ? most : 1));
}

static int elements(const Subscripts *shape)
{
    int count = 1;
    for (int i = 0; i < shape->count; i++)
        count *= shape->items[i].extent.bound ? shape->items[i].extent.bound : 1;
    return count;
}

static Type draw_type(Maker *maker)
{
    return one_in(maker, 2)   ? (Type)below(maker, TYPE_COUNT)
           : one_in(maker, 2) ? TYPE_F32
                              : TYPE_I32;
}

static Type computing(Type type)
{
    return type_only_stores(type) ? TYPE_F32 : type;
}

static const char *cast(Maker *maker, Type from, Type to, const char *value)
{
    return from == to ? value : FORMAT("%s(%s)", type_info[to].name, value);
}

static Subscript draw_axis(Maker *maker, const Subscripts *axes)
{
    return axes->count ? axes->items[below(maker, axes->count)]
                       : (Subscript){"0", fixed(maker, 1), NULL};
}

typedef enum { LIST_INDICES, LIST_EXTENTS, LIST_AXES } ListForm;

static const char *listed(Maker *maker, const Subscripts *list, ListForm form)
{
    Text text = {.arena = maker->arena};
    for (int i = 0; i < list->count; i++)
        text_add(&text, "%s%s%s%s", i ? ", " : "", form == LIST_EXTENTS ? "" : list->items[i].text,
                 form == LIST_AXES ? " < " : "",
                 form == LIST_INDICES ? "" : list->items[i].extent.text);
    return text_string(&text);
}

/* A `stride` clause, with gaps and perhaps the axes in another order; or mostly nothing. */
static const char *draw_strides(Maker *maker, const Subscripts *shape, bool may_repeat)
{
    if (shape->count == 0 || !on_cpu_one_in(maker, 8))
        return "";
    Subscripts strides = {NEW_ARRAY(maker->arena, Subscript, shape->count), shape->count, 0};
    const char *stride = FORMAT("%d", one_in(maker, 2) ? 1 : 2 + below(maker, 3));
    int turn = one_in(maker, 3) ? below(maker, shape->count) : 0;
    for (int i = shape->count - 1; i >= 0; i--) {
        int axis = (i + turn) % shape->count;
        strides.items[axis].text = may_repeat && one_in(maker, 8) ? "0" : stride;
        stride = FORMAT("(%s * max(%s, 0) + %d)", stride, shape->items[axis].extent.text,
                        below(maker, 4));
    }
    return FORMAT(" stride [%s]", listed(maker, &strides, LIST_INDICES));
}

static const char *declare_as(Maker *maker, const char *role, Type type, const Subscripts *shape,
                              const char *clauses)
{
    const char *name = FORMAT("%c%d", role[0] == 'c' ? 'W' : 'X', ++maker->names);
    text_add(&maker->source, "%s %s: %s[%s]%s\n", role, name, type_info[type].name,
             listed(maker, shape, LIST_EXTENTS), clauses);
    return name;
}

static const char *declare(Maker *maker, Type type, const Subscripts *shape, const char *range)
{
    bool constant = one_in(maker, 3);
    for (int i = 0; i < shape->count; i++)
        constant = constant && !shape->items[i].extent.varies;
    return constant ? declare_as(maker, "const", type, shape, range)
                    : declare_as(maker, "input", type, shape,
                                 FORMAT("%s%s", draw_strides(maker, shape, true), range));
}

/* A value from `low` to `high` in the test data, about which the compiler knows nothing. */
static const char *index_data_read(Maker *maker, Subscript axis, int low, int high)
{
    static const Type types[] = {TYPE_I32, TYPE_I32, TYPE_I64, TYPE_I16, TYPE_I8, TYPE_U8};
    Type type = high > INT8_MAX ? TYPE_I32 : PICK(types);
    const char *range = FORMAT(" in [%d, %d]", type == TYPE_U8 ? 0 : low, high);
    const char *name = declare(maker, type, &(Subscripts){&axis, 1, 1}, range);
    if (one_in(maker, 4)) {
        text_add(&maker->source, "let %s_: i32[i < %s] = i32(%s[i])\n", name, axis.extent.text,
                 name);
        name = FORMAT("%s_", name);
    }
    return FORMAT("i64(%s[%s])", name, axis.text);
}

static Subscript guarded(Maker *maker, const char *index, Extent extent)
{
    return (Subscript){index, extent, FORMAT("%s >= 0 && %s < %s", index, index, extent.text)};
}

static Subscript window(Maker *maker, Subscript slide, int stride, Subscript tap, int dilation)
{
    int last = (stride * (slide.extent.bound - 1)) + (dilation * (tap.extent.bound - 1));
    Extent extent = fixed(maker, last < 0 ? 0 : last + 1);
    if (slide.extent.varies && tap.extent.bound > 0)
        extent = (Extent){FORMAT("(%d * %s + %d)", stride, slide.extent.text,
                                 (dilation * (tap.extent.bound - 1)) + 1 - stride),
                          extent.bound, true};
    return (Subscript){FORMAT("%d * %s + %d * %s", stride, slide.text, dilation, tap.text), extent,
                       NULL};
}

/* Arithmetic on axes, which the compiler reasons about. Some of it nearly or quite overflows. */
static const char *draw_arithmetic(Maker *maker, const Subscripts *axes, int depth)
{
    static const char *const operators[] = {"+", "+", "-",  "-",  "*", "*",   "/",  "/",
                                            "%", "%", "<<", ">>", "&", "min", "max"};
    static const int powers[] = {7, 15, 28, 31, 32, 46, 55, 57, 58, 61, 62};
    if (depth == 0)
        return FORMAT("i64(%s)", draw_axis(maker, axes).text);
    const char *symbol = PICK(operators);
    const char *left = draw_arithmetic(maker, axes, depth - 1);
    int64_t constant = one_in(maker, 5) ? INT64_C(1) << PICK(powers) : 2 + below(maker, 11);
    constant = (constant + below(maker, 3)) - 1;
    const char *right = FORMAT("%s%" PRId64, one_in(maker, 8) ? "-" : "", constant);
    if (one_in(maker, strchr("+-m", symbol[0]) ? 2 : 10))
        right = draw_arithmetic(maker, axes, below(maker, depth));
    return symbol[0] == 'm' ? FORMAT("%s(%s, %s)", symbol, left, right)
                            : FORMAT("(%s %s %s)", left, symbol, right);
}

/* Something other than `axis` itself. */
static Subscript twist(Maker *maker, const Subscripts *axes, Subscript axis)
{
    Subscript other = draw_axis(maker, axes);
    const char *i = axis.text;
    Extent extent = axis.extent;
    int by = 1 + below(maker, 4);
    int period = 2 + below(maker, 7);
    switch (below(maker, 15)) {
    case 0:
        return (Subscript){FORMAT("%s - 1 - %s", extent.text, i), extent, NULL};
    case 1:
        return window(maker, axis, 1 + (by / 3), other, 1 + (period / 7));
    case 2:
        return window(maker, axis, by + 1, (Subscript){"1", fixed(maker, 2), NULL}, period % 3);
    case 3:
        return guarded(maker, FORMAT("%d * %s + %s - %d", 1 + (by / 4), i, other.text, period / 3),
                       extent);
    case 4:
        return guarded(maker, FORMAT("%s - %s + %d", i, other.text, by - 1), extent);
    case 5:
        return (Subscript){FORMAT("(%s + %d) / %d", i, by - 1, period),
                           fixed(maker, ((extent.bound + by - 2) / period) + 1), NULL};
    case 6:
        return (Subscript){FORMAT("(%d * %s - %d) %% %d", 1 + (by / 3), i, by - 1, period),
                           fixed(maker, period), NULL};
    case 7:
        return (Subscript){FORMAT("min(max(%s + %d, 0), %s - 1)", i, period - 5, extent.text),
                           extent, NULL};
    case 8:
        return (Subscript){FORMAT("(%s %c %s) %% %d", i, "*^+-"[by - 1], other.text, period),
                           fixed(maker, period), NULL};
    case 9:
        return (Subscript){FORMAT("%s %% %d", draw_arithmetic(maker, axes, by), 3 * period),
                           fixed(maker, 3 * period), NULL};
    case 10:
        return (Subscript){
            FORMAT("max(min(%s, %d), 0)", draw_arithmetic(maker, axes, by), (3 * period) - 1),
            fixed(maker, 3 * period), NULL};
    case 11:
        return (Subscript){index_data_read(maker, axis, 0, period - 1), fixed(maker, period), NULL};
    case 12:
        return (Subscript){FORMAT("%s + %s", i, index_data_read(maker, other, 0, period)),
                           fixed(maker, extent.bound + period), NULL};
    case 13:
        return guarded(maker, FORMAT("%s - %s", i, index_data_read(maker, other, -by, period)),
                       extent);
    default:
        return (Subscript){FORMAT("%s %% %d", index_data_read(maker, axis, -9, 99), period),
                           fixed(maker, period), NULL};
    }
}

/* Most of the axes, now and then in another order or twisted. */
static Subscripts draw_subscripts(Maker *maker, const Subscripts *axes)
{
    Subscripts drawn = {0};
    for (int i = 0; i < axes->count && drawn.count < MOST_RANK; i++) {
        if (one_in(maker, 4))
            continue;
        Subscript next = one_in(maker, 4) ? twist(maker, axes, axes->items[i]) : axes->items[i];
        if (elements(&drawn) * next.extent.bound > MOST_ELEMENTS)
            continue;
        PUSH(maker->arena, drawn, next);
        int place = one_in(maker, 4) ? below(maker, drawn.count) : drawn.count - 1;
        drawn.items[drawn.count - 1] = drawn.items[place];
        drawn.items[place] = next;
    }
    /* One of a few interleaved channels. */
    int channels = 2 + below(maker, 7);
    if (one_in(maker, 8) && drawn.count < MOST_RANK && elements(&drawn) * channels <= MOST_ELEMENTS)
        PUSH(maker->arena, drawn,
             (Subscript){FORMAT("%d", below(maker, channels)), fixed(maker, channels), NULL});
    return drawn;
}

static Subscript fit_subscript(Maker *maker, const Subscripts *axes, Extent extent)
{
    Subscript axis = draw_axis(maker, axes);
    for (int tries = 0; tries < 8 && !same_text(axis.extent.text, extent.text); tries++)
        axis = draw_axis(maker, axes);
    if (same_text(axis.extent.text, extent.text) && !one_in(maker, 3))
        return axis;
    Subscript twisted = one_in(maker, 3) ? twist(maker, axes, axis) : axis;
    const char *index = FORMAT("%s + %d", twisted.text, below(maker, 5) - 2);
    if (extent.varies || extent.bound == 0 || one_in(maker, 2))
        return guarded(maker, index, extent);
    return (Subscript){FORMAT("(%s) %% %s", index, extent.text), extent, NULL};
}
