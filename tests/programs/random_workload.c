/* random_workload FIRST COUNT TARGET writes wSEED.kiln for each of COUNT seeds. A workload grows
 * from its outputs back: a read either makes a tensor to fit its indices, or fits indices to an old
 * one. The order in which C evaluates arguments is open, so at most one of them may draw a number.
 */
#include "base/file.h"
#include "random_recurrences.h"

#include <stdio.h>
#include <stdlib.h>

/* Adds an axis to `axes`, and returns it as `over` declares it. */
static const char *add_reduction_axis(Maker *maker, Subscripts *axes, const char *name)
{
    Subscript other = draw_axis(maker, axes);
    int room = MOST_TERMS / elements(axes);
    Extent extent = draw_extent(maker, room);
    const char *limit = extent.text;
    int form = below(maker, 14);
    if (form < 3 && axes->count > 0 && other.extent.bound <= room) {
        extent = other.extent;
        limit = form == 0 ? FORMAT("%s - %s", extent.text, other.text)
                          : FORMAT("%s + %d", other.text, 1 - below(maker, 3));
    } else if (form == 3 && !extent.varies) {
        limit = index_data_read(maker, other, -1, extent.bound);
    } else if (form == 4) {
        limit = FORMAT("min(%s, %s)", index_data_read(maker, other, -1, extent.bound + 2), limit);
    }
    PUSH(maker->arena, *axes, (Subscript){name, extent, NULL});
    return FORMAT("%s < %s", name, limit);
}

static const char *draw_reduction(Maker *maker, Subscripts axes, Type type)
{
    static const char *const reducers[] = {"sum", "sum", "sum", "max", "min", "prod"};
    static const char *const names[] = {"r", "s", "t"};
    const char *reducer = PICK(reducers);
    Text over = {.arena = maker->arena};
    for (int i = 0; i == 0 || (i < COUNT(names) && one_in(maker, 3)); i++)
        text_add(&over, "%s%s", i ? ", " : "", add_reduction_axis(maker, &axes, names[i]));
    const char *term = draw_value(maker, &axes, type, below(maker, 3));
    if (same_text(reducer, "prod"))
        term = type_info[type].is_float ? FORMAT("1 + min(max(%s, -1), 1) / 16", term)
                                        : FORMAT("%s | 1", term);
    return FORMAT("%s over %s: %s", reducer, over.data, term);
}

/* The same terms up to each place along an axis, or from there on. */
static const char *draw_running_reduction(Maker *maker, const Subscripts *axes, Type type)
{
    Subscripts terms = {
        arena_copy(maker->arena, axes->items, sizeof *axes->items * (size_t)axes->count),
        axes->count, 0};
    Subscript *along = &terms.items[below(maker, axes->count)];
    const char *own = along->text;
    along->text = "r";
    const char *term = draw_value(maker, &terms, type, below(maker, 2));
    if (one_in(maker, 2))
        return FORMAT("sum over r < %s: r %s %s ? %s : 0", along->extent.text,
                      one_in(maker, 2) ? "<=" : ">", own, term);
    int extra = below(maker, 2);
    return FORMAT("%s over r < %s + %d: %s", one_in(maker, 3) ? "max" : "sum", own, extra, term);
}

static const char *draw_argmax(Maker *maker, Subscripts axes)
{
    const char *over = add_reduction_axis(maker, &axes, "r") + strlen("r < ");
    Type type = computing(draw_type(maker));
    const char *term = draw_value(maker, &axes, type, below(maker, 2));
    return FORMAT("%s over r < min(%s, 30000): %s", one_in(maker, 2) ? "argmax" : "argmin", over,
                  term);
}

/* Most elements stay those of the input that the stage lies over. */
static const char *draw_update(Maker *maker, const Defined *old, const Subscripts *axes)
{
    static const char *const places[] = {"$ == #", "$ >= # && $ < 7", "$ % 3 != 1", "` > 0"};
    Type type = computing(old->type);
    const char *value =
        cast(maker, type, old->type, draw_value(maker, axes, type, below(maker, 2)));
    const char *place = fill_form(maker, axes, type, 1, PICK(places));
    if (axes->count > 0 && one_in(maker, 3))
        place = FORMAT("%s == %s", axes->items[0].text,
                       index_data_read(maker, draw_axis(maker, &(Subscripts){0}), -1,
                                       axes->items[0].extent.bound));
    return FORMAT("%s ? %s : %s", place, value, read_tensor(maker, old, axes, old->type));
}

/* What may follow a factor's read. */
static const char *const unpackings[] = {" & 15",  " >> 4",         " % 16 - 8",
                                         " - 128", " >> 2 & 3 ^ 1", " / 3 - 200"};

/* A matrix product or a convolution, in the types that dot instructions take. */
static const char *draw_contraction(Maker *maker, const Subscripts *axes, Type type)
{
    Type types[2] = {type, type};
    if (type == TYPE_F32 && one_in(maker, 3))
        types[0] = types[1] = TYPE_BF16;
    if (type == TYPE_I32) {
        types[0] = one_in(maker, 4) ? TYPE_I16 : TYPE_U8;
        types[1] = types[0] == TYPE_U8 ? TYPE_I8 : TYPE_I16;
        if (types[0] == TYPE_U8 && one_in(maker, 4))
            types[0] = types[1] = one_in(maker, 2) ? TYPE_U8 : TYPE_I8;
    }
    Subscripts over = {0};
    Subscripts sides[2] = {{0}};
    int room = MOST_TERMS / elements(axes);
    bool slides = one_in(maker, 3);
    for (int i = 0; i < axes->count; i++) {
        Subscript axis = axes->items[i];
        int side = i == axes->count - 1 ? !one_in(maker, 4) : one_in(maker, 4);
        if (slides && side == 0 && over.count < 2) {
            Subscript tap = {over.count ? "s" : "r", fixed(maker, 2 + below(maker, 2)), NULL};
            PUSH(maker->arena, over, tap);
            PUSH(maker->arena, sides[1], tap);
            axis = window(maker, axis, 1 + one_in(maker, 4), tap, 1);
            if (one_in(maker, 2))
                axis = guarded(maker, FORMAT("%s - 1", axis.text), axes->items[i].extent);
        }
        PUSH(maker->arena, sides[side], axis);
    }
    Subscript depth = {"t", draw_extent(maker, room / elements(&over)), NULL};
    PUSH(maker->arena, over, depth);
    const char *factors[2];
    for (int side = 0; side < 2; side++) {
        Subscripts *at = &sides[side];
        PUSH(maker->arena, *at, depth);
        int place = one_in(maker, 2) ? below(maker, at->count) : at->count - 1;
        at->items[at->count - 1] = at->items[place];
        at->items[place] = depth;
        factors[side] = read_new(maker, at, types[side], type);
        if (type == TYPE_I32 && one_in(maker, 4))
            factors[side] = FORMAT("(%s%s)", factors[side], PICK(unpackings));
    }
    if (type == TYPE_I32 && one_in(maker, 6))
        factors[0] = FORMAT("(t %s ? %s & 7 : %s)", one_in(maker, 2) ? "< 6" : "/ 4 % 2 == 0",
                            factors[0], factors[0]);
    if (type == TYPE_I32 && one_in(maker, 6))
        factors[1] = FORMAT("%s + (%s & 3) * %s", factors[1], factors[0], factors[1]);
    return FORMAT("sum over %s: %s * %s", listed(maker, &over, LIST_AXES), factors[0], factors[1]);
}

/* Thousands of terms, which a kernel must add in blocks. */
static const char *draw_long_sum(Maker *maker, const Subscripts *axes, Type type)
{
    Subscripts over = {0};
    int terms = 4097 + below(maker, 5000);
    int inner = one_in(maker, 2) ? draw_extent(maker, 67).bound + 1 : 1;
    PUSH(maker->arena, over, (Subscript){"r", fixed(maker, (terms / inner) + 1), NULL});
    if (inner > 1)
        PUSH(maker->arena, over, (Subscript){"s", fixed(maker, inner), NULL});
    Subscripts at = {0};
    for (int i = 0; i < over.count; i++)
        PUSH(maker->arena, at, over.items[i]);
    if (axes->count > 0)
        PUSH(maker->arena, at, draw_axis(maker, axes));
    const char *name = declare(maker, type, &at, "");
    const char *factor = draw_read(maker, axes, type);
    return FORMAT("sum over %s: %s[%s] * %s", listed(maker, &over, LIST_AXES), name,
                  listed(maker, &at, LIST_INDICES), factor);
}

/* The copies of these round differently, if a compiler fuses, divides or approximates as it likes.
 */
static const char *const delicate_forms[] = {
    "@ * 0.3",
    "` * `",
    "` / (abs(`) + 0.5)",
    "` / #",
    "` * 0.7 + `",
    "(~ < ~ ? ` * ` : `) + `",
    "erf(`)",
    "rsqrt(abs(`) + 0.25)",
    "exp(min(`, 2))",
    "` * # / #",
    "sin(T($) * 0.37) * `",
    "pow(abs(`), T($ % 4))",
    "` * 1e-20 * 1e-21",
    "@",
};

/* S is a stage, C a copy of it or of its formula, P the extreme of its row, and L the last axis. */
static const char *const rereading_forms[] = {
    "S == P ? T(L) : -1",
    "S >= P ? 100 : S <= P ? -100 : 0",
    "exp(-abs(S - P) * 1e9)",
    "exp(S - P)",
    "S / P",
    "floor(S * 3) - floor(C * 3)",
    "(S - C) * 1e9",
    "S - floor(C)",
    "S != C ? 1 : S",
    "abs(S) == abs(P) ? S : 0",
};

/* Reads a stage several times, in ways that show if its element has two values. */
static const char *draw_rereading(Maker *maker, const Subscripts *axes, Type type)
{
    const char *type_name = type_info[type].name;
    const char *value = fill_form(maker, axes, type, 2, PICK(delicate_forms));
    int number = ++maker->names;
    Subscripts rows = {axes->items, axes->count - 1, axes->count - 1};
    const Subscript *last = &axes->items[axes->count - 1];
    const char *all = listed(maker, axes, LIST_AXES);
    const char *at = listed(maker, axes, LIST_INDICES);
    text_add(&maker->source, "let S%d: %s[%s] = %s\n", number, type_name, all, value);
    text_add(&maker->source, "let C%d: %s[%s] = %s\n", number, type_name, all,
             one_in(maker, 2) ? value : FORMAT("S%d[%s]", number, at));
    text_add(&maker->source, "let P%d: %s[%s] = %s over %s < %s: S%d[%s]\n", number, type_name,
             listed(maker, &rows, LIST_AXES), one_in(maker, 4) ? "min" : "max", last->text,
             last->extent.text, number, at);
    Text text = {.arena = maker->arena};
    for (const char *form = PICK(rereading_forms); *form; form++) {
        if (strchr("SCP", *form))
            text_add(&text, "%c%d[%s]", *form, number,
                     *form == 'P' ? listed(maker, &rows, LIST_INDICES) : at);
        else if (*form == 'T' || *form == 'L')
            text_add(&text, "%s", *form == 'T' ? type_name : last->text);
        else
            text_add(&text, "%c", *form);
    }
    return text_string(&text);
}

/* An index that strays a little from `axis`, brought back by one of the usual kinds of border. */
static Subscript bordered(Maker *maker, Subscript axis, const char *index, int kind)
{
    const char *n = axis.extent.text;
    kind = axis.extent.varies || axis.extent.bound < 6 ? kind % 2 : kind;
    const char *const forms[] = {
        FORMAT("min(max(%s, 0), %s - 1)", index, n),
        NULL,
        FORMAT("%s - 1 - abs(%s - 1 - abs(%s))", n, n, index),
        FORMAT("(%s + %s) %% %s", index, n, n),
        FORMAT("(%s < 0 ? -(%s) - 1 : %s >= %s ? 2 * %s - 1 - (%s) : %s)", index, index, index, n,
               n, index, index),
    };
    return forms[kind] ? (Subscript){forms[kind], axis.extent, NULL}
                       : guarded(maker, index, axis.extent);
}

/* Neighbours in one tensor of the stage's own shape: written out, or as a reduction's window. */
static const char *draw_stencil(Maker *maker, const Subscripts *axes, Type type)
{
    Defined source = {NULL, type, *axes};
    if (maker->stages_left-- > 0)
        source = define(maker, "let", type, *axes);
    else
        source.name = declare(maker, type, axes, "");
    int kind = below(maker, 5);
    bool reduces = one_in(maker, 2);
    Text text = {.arena = maker->arena};
    if (reduces)
        text_add(&text, "%s over r < 3, s < %d: ", one_in(maker, 3) ? "max" : "sum", 2 + kind % 3);
    for (int taps = reduces ? 1 : 2 + below(maker, 3); taps > 0; taps--) {
        Subscripts at = {0};
        for (int i = 0; i < axes->count; i++) {
            Subscript axis = axes->items[i];
            const char *shift = reduces ? (i % 2 ? "s" : "r") : FORMAT("%d", below(maker, 5));
            if (i < 2 || one_in(maker, 2))
                axis = bordered(maker, axis, FORMAT("%s + %s - 2", axis.text, shift), kind);
            PUSH(maker->arena, at, axis);
        }
        text_add(&text, "%s * %d%s", read_tensor(maker, &source, &at, type), taps + 1,
                 taps > 1 ? " + " : "");
    }
    return text_string(&text);
}

/* Each term belongs to the element that some data names, along one or two dimensions. */
static const char *draw_histogram(Maker *maker, Subscripts axes, Type type)
{
    Subscript bins[] = {draw_axis(maker, &axes), axes.items[0]};
    Subscripts others = {0};
    int count = 1 + (!same_text(bins[0].text, bins[1].text) && one_in(maker, 3));
    for (int i = 0; i < axes.count; i++) {
        if (!same_text(axes.items[i].text, bins[0].text) &&
            !same_text(axes.items[i].text, bins[count - 1].text))
            PUSH(maker->arena, others, axes.items[i]);
    }
    Subscript term = {"r", draw_extent(maker, 4 * MOST_TERMS / elements(&axes)), NULL};
    PUSH(maker->arena, others, term);
    Text lands = {.arena = maker->arena};
    for (int i = 0; i < count; i++) {
        const char *bin = index_data_read(maker, term, -1, bins[i].extent.bound);
        bin = one_in(maker, 3) ? FORMAT("%s + %s", bin, draw_axis(maker, &others).text) : bin;
        text_add(&lands, "%s%s == %s", i ? " && " : "", bin, bins[i].text);
    }
    if (one_in(maker, 4))
        text_add(&lands, " && r >= %s", bins[0].text);
    const char *weight =
        draw_value(maker, one_in(maker, 4) ? &axes : &others, type, below(maker, 2));
    return FORMAT(one_in(maker, 4) ? "sum over r < %s: (%s) * %s" : "sum over r < %s: %s ? %s : 0",
                  term.extent.text, lands.data, weight);
}

/* A softmax along a new axis, perhaps masked, that weighs values along the stage's last. */
static const char *draw_attention(Maker *maker, const Subscripts *axes, Type type)
{
    const char *type_name = type_info[type].name;
    Subscript key = {"r", draw_extent(maker, MOST_TERMS / elements(axes)), NULL};
    Subscripts rows = {axes->items, axes->count - 1, axes->count - 1};
    Subscripts scores = rows;
    PUSH(maker->arena, scores, key);
    Subscript pair[] = {key, axes->items[axes->count - 1]};
    const char *values = declare(maker, type, &(Subscripts){pair, 2, 2}, "");
    const char *score = FORMAT("%s[%s]", declare(maker, type, &scores, " in [-8, 8]"),
                               listed(maker, &scores, LIST_INDICES));
    const char *row = draw_axis(maker, &rows).text;
    int form = below(maker, 5);
    if (form < 2)
        score = FORMAT(form ? "r <= %s ? %s : -inf" : "r > %s - 9 && r %% 7 != 3 ? %s : -inf", row,
                       score);
    const char *end = form == 2 ? FORMAT("min(%s + 1, %s)", row, key.extent.text) : key.extent.text;
    int n = ++maker->names;
    const char *all = listed(maker, &scores, LIST_AXES);
    const char *at = listed(maker, &scores, LIST_INDICES);
    const char *of_row = listed(maker, &rows, LIST_INDICES);
    const char *each_row = listed(maker, &rows, LIST_AXES);
    Text *source = &maker->source;
    text_add(source, "let A%d: %s[%s] = %s\n", n, type_name, all, score);
    text_add(source, "let P%d: %s[%s] = max over r < %s: A%d[%s]\n", n, type_name, each_row, end, n,
             at);
    text_add(source, "let E%d: %s[%s] = exp((A%d[%s] - P%d[%s]) * 0.75)\n", n, type_name, all, n,
             at, n, of_row);
    text_add(source, "let Z%d: %s[%s] = sum over r < %s: E%d[%s]\n", n, type_name, each_row, end, n,
             at);
    return FORMAT("sum over r < %s: E%d[%s] / Z%d[%s] * %s[r, %s]", end, n, at, n, of_row, values,
                  pair[1].text);
}

static const char *draw_body(Maker *maker, Subscripts axes, Type type)
{
    int form = below(maker, 7);
    bool is_float = type_info[type].is_float;
    Type wide = computing(type);
    if (is_float && axes.count > 0 && one_in(maker, 4))
        return cast(maker, wide, type,
                    FORMAT("%s(%s)", type_info[wide].name, draw_rereading(maker, &axes, wide)));
    if (is_float && elements(&axes) <= 64 && one_in(maker, 8))
        return draw_long_sum(maker, &axes, wide);
    if (axes.count > 0 && one_in(maker, 6) && type == wide)
        return draw_stencil(maker, &axes, type);
    if (axes.count > 0 && one_in(maker, 14))
        return draw_histogram(maker, axes, wide);
    if (is_float && axes.count > 0 && one_in(maker, 10))
        return draw_attention(maker, &axes, wide);
    if (axes.count < MOST_RANK && on_cpu_one_in(maker, 10))
        return draw_time_loop(maker, &axes, type);
    if (axes.count > 0 && elements(&axes) <= MOST_ELEMENTS / 4 && one_in(maker, 16))
        return draw_running_reduction(maker, &axes, wide);
    if (!is_float && type_info[type].lowest < INT8_MIN && on_cpu_one_in(maker, 6))
        return draw_argmax(maker, axes);
    if (form < 2 && axes.count < MOST_RANK)
        return draw_contraction(maker, &axes, wide);
    if (form < 4)
        return draw_reduction(maker, axes, wide);
    return cast(maker, wide, type, draw_value(maker, &axes, wide, below(maker, 3)));
}

static Defined define(Maker *maker, const char *role, Type type, Subscripts shape)
{
    bool is_output = role[0] == 'o';
    Defined tensor = {FORMAT("%c%d", is_output ? 'Y' : 'T', ++maker->names), .type = type};
    for (int i = 0; i < shape.count; i++)
        PUSH(maker->arena, tensor.shape,
             (Subscript){FORMAT("%c", 'i' + i), shape.items[i].extent, NULL});
    const char *clauses = is_output ? draw_strides(maker, &shape, false) : "";
    Defined old = {NULL, type, shape};
    if (is_output && on_cpu_one_in(maker, 6)) {
        old.name = declare_as(maker, "input", type, &shape, clauses);
        clauses = FORMAT("%s over %s", clauses, old.name);
        PUSH(maker->arena, maker->tensors, old);
    }
    if (shape.count > 0 && on_cpu_one_in(maker, 7))
        define_recurrence(maker, role, tensor, clauses, false);
    else
        text_add(&maker->source, "%s %s: %s[%s]%s = %s\n", role, tensor.name, type_info[type].name,
                 listed(maker, &tensor.shape, LIST_AXES), clauses,
                 old.name && one_in(maker, 2) ? draw_update(maker, &old, &tensor.shape)
                                              : draw_body(maker, tensor.shape, type));
    PUSH(maker->arena, maker->tensors, tensor);
    return tensor;
}

static void make_workload(Maker *maker)
{
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4, 5};
    text_add(&maker->source, "%s", preamble);
    for (int i = 0; i < 2 && one_in(maker, 4); i++) {
        Extent size = {i ? "N" : "M", 2 + below(maker, 38), true};
        text_add(&maker->source, "size %s <= %d\n", size.text, size.bound);
        PUSH(maker->arena, maker->sizes, size);
    }
    maker->stages_left = below(maker, 5);
    Subscripts shape = {0};
    for (int outputs = 1 + one_in(maker, 4); outputs > 0; outputs--) {
        /* A second output mostly spans the first, so that its loops can store both. */
        bool spans = shape.count > 0 && !one_in(maker, 3);
        shape = (Subscripts){shape.items, spans ? shape.count : 0, 0};
        for (int rank = spans ? shape.count < MOST_RANK && one_in(maker, 3) : PICK(ranks); rank > 0;
             rank--) {
            int room = MOST_ELEMENTS / elements(&shape) >> (2 * rank - 1);
            Subscript next = {NULL, draw_extent(maker, room), NULL};
            PUSH(maker->arena, shape, next);
        }
        define(maker, "output", draw_type(maker), shape);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        (void)fputs("usage: random_workload FIRST_SEED COUNT TARGET\n", stderr);
        return 2;
    }
    unsigned long long first = strtoull(argv[1], NULL, 10);
    Error error = success();
    for (unsigned long long i = 0; i < strtoull(argv[2], NULL, 10) && !error.failed; i++) {
        Arena arena = {0};
        Maker maker = {&arena, random_stream(first + i, "workload"), .source.arena = &arena,
                       .for_gpu = strncmp(argv[3], "cuda", 4) == 0};
        make_workload(&maker);
        error = file_write(arena_format(&arena, "w%llu.kiln", first + i), maker.source.data,
                           maker.source.length);
        arena_free(&arena);
    }
    if (error.failed)
        (void)fprintf(stderr, "random_workload: %s\n", error.message);
    return error.failed;
}
