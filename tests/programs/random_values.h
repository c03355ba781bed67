/* The part of random_workload.c that draws reads and expressions. */
#pragma once

#include "random_subscripts.h"

static const char *read_tensor(Maker *maker, const Defined *tensor, const Subscripts *at, Type type)
{
    const char *value = cast(maker, tensor->type, type,
                             FORMAT("%s[%s]", tensor->name, listed(maker, at, LIST_INDICES)));
    Text guard = {.arena = maker->arena};
    for (int i = 0; i < at->count; i++) {
        if (at->items[i].guard)
            text_add(&guard, "%s%s", guard.length ? " && " : "", at->items[i].guard);
    }
    return guard.length ? FORMAT("(%s ? %s : %d)", guard.data, value, one_in(maker, 5)) : value;
}

static Defined define(Maker *maker, const char *role, Type type, Subscripts shape);

static const char *read_new(Maker *maker, const Subscripts *at, Type stored, Type type)
{
    Defined tensor = {NULL, stored, *at};
    if (maker->stages_left > 0 && !one_in(maker, 3)) {
        maker->stages_left--;
        tensor = define(maker, one_in(maker, 8) ? "output" : "let", stored, *at);
    } else {
        bool wide = type_info[stored].lowest < INT8_MIN && !type_info[stored].is_float;
        tensor.name =
            declare(maker, stored, at, wide && one_in(maker, 2) ? " in [-32768, 32767]" : "");
        PUSH(maker->arena, maker->tensors, tensor);
    }
    return read_tensor(maker, &tensor, at, type);
}

static const char *draw_read(Maker *maker, const Subscripts *axes, Type type)
{
    if (maker->tensors.count == 0 || !one_in(maker, 3)) {
        Subscripts at = draw_subscripts(maker, axes);
        return read_new(maker, &at, one_in(maker, 4) ? draw_type(maker) : type, type);
    }
    int back = one_in(maker, 2) ? 0 : below(maker, maker->tensors.count);
    Defined tensor = maker->tensors.items[maker->tensors.count - 1 - back];
    Subscripts at = {0};
    for (int i = 0; i < tensor.shape.count; i++) {
        Subscript next = fit_subscript(maker, axes, tensor.shape.items[i].extent);
        PUSH(maker->arena, at, next);
    }
    return read_tensor(maker, &tensor, &at, type);
}

/* What forms may use. */
static const char preamble[] = "def between(a, b, t) = a + (b - a) * t\n"
                               "table digits: i8[5] = [3, 1, -4, 1, 5]\n";

/* In a form, @ is a value, ` a read, $ an axis, ~ arithmetic on axes, # a small number, B a byte
 * read as an i32 and T the type. Floats are kept modest, so that the tolerance hides little. */
static const char *const common_forms[] = {
    "(@ + @)",
    "(@ + @)",
    "(@ - @)",
    "(@ * @)",
    "(@ * @)",
    "(@ * @ + `)",
    "(` - @ * `)",
    "(-@)",
    "min(@, @)",
    "max(@, #)",
    "abs(@)",
    "(@ * #)",
    "(@ + T($))",
    "(` * 0 + @)",
    "(@ * -1)",
    "(` < ` ? @ : `)",
    "(` >= # ? ` : @)",
    "($ <= $ ? @ : 0)",
    "($ % # == 0 ? @ : `)",
    "($ > # || $ != $ ? @ : 1)",
    "(` > 0 && ` <= 1 ? @ : #)",
    "(!($ < #) || ` != 0 ? ` : @)",
    "(@ + (` == `))",
    "(~ < ~ ? @ : 0)",
    "(~ >= # ? ` : @)",
    "(@ + T(~ % 7))",
    "(T(($ - #) / # + $ * $) + @)",
    "clamp(@, 1, # + 1)",
    "between(@, `, #)",
    "(T(digits[$ % 5]) * @)",
};
static const char *const real_forms[] = {
    "(@ / (abs(`) + 1))",
    "exp(min(@, 2))",
    "log(abs(@) + 0.5)",
    "sin(@)",
    "cos(@)",
    "sqrt(abs(@))",
    "rsqrt(abs(@) + 0.25)",
    "tanh(@)",
    "erf(@)",
    "sigmoid(@)",
    "pow(abs(@) + 0.5, tanh(`))",
    "floor(@ * #)",
    "round(@ * #)",
    "(@ / #)",
    "ceil(@ * #)",
    "(atan2(@, `) / pi)",
    "(T(bitcast(f16, u16(B & 255) * 61)) + @)",
};
static const char *const whole_forms[] = {
    "(@ / `)",
    "(@ % `)",
    "(@ / #)",
    "(@ % #)",
    "(@ << `)",
    "(@ >> `)",
    "(@ << #)",
    "(@ >> #)",
    "(@ & @)",
    "(@ | `)",
    "(@ ^ @)",
    "(@ & 15)",
    "(@ >> $)",
    "(@ * 1000003 + 77)",
    "T(~ + i64(`))",
    "(@ + T(~))",
    "T(bitcast(u8, i8(@)))",
    "T(bitcast(i32, f32(i8(@))) >> 20)",
};

/* Much of these fits 16 bits or 8, and some of it just does not. */
static const char *const narrow_forms[] = {
    "T((B + B * # + B) / 9)",
    "T(min(max(B * 100 - B * 29 >> #, 0), 255))",
    "T(abs(B - B) % # ^ -B)",
    "T((B << B % 11) / (B | 1) - B % (B - 3))",
    "(B * B > B * 128 ? T(B >> B) : T(B & i32($)))",
};

static const char *draw_value(Maker *maker, const Subscripts *axes, Type type, int depth);

static const char *fill_form(Maker *maker, const Subscripts *axes, Type type, int depth,
                             const char *form)
{
    Text text = {.arena = maker->arena};
    for (; *form; form++) {
        if (*form == '@' || *form == '`')
            text_add(&text, "%s",
                     draw_value(maker, axes, type, *form == '@' ? below(maker, depth) : 0));
        else if (*form == '$')
            text_add(&text, "%s", axes->count ? draw_axis(maker, axes).text : "i64(1)");
        else if (*form == '~')
            text_add(&text, "%s", draw_arithmetic(maker, axes, 1 + below(maker, 4)));
        else if (*form == '#')
            text_add(&text, "%d", 1 + below(maker, 5));
        else if (*form == 'T')
            text_add(&text, "%s", type_info[type].name);
        else if (*form == 'B')
            text_add(&text, "i32(%s)",
                     draw_read(maker, axes, one_in(maker, 3) ? TYPE_I8 : TYPE_U8));
        else
            text_add(&text, "%c", *form);
    }
    return text_string(&text);
}

static const char *draw_value(Maker *maker, const Subscripts *axes, Type type, int depth)
{
    if (depth == 0)
        return draw_read(maker, axes, type);
    const char *form = NULL;
    if (!type_info[type].is_float && one_in(maker, 4))
        form = PICK(narrow_forms);
    else if (!one_in(maker, 3))
        form = PICK(common_forms);
    else
        form = type_info[type].is_float ? PICK(real_forms) : PICK(whole_forms);
    return fill_form(maker, axes, type, depth, form);
}
