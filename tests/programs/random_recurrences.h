/* The part of random_workload.c that draws stages which read themselves, or one another. */
#pragma once

#include "random_values.h"

enum { MOST_MEMBERS = 3 };

/* Stages of one shape. Within a step, each may read those before it. */
typedef struct {
    Defined members[MOST_MEMBERS];
    int count;
    Order order;
} Recurring;

/* O is a read of an earlier element. Floats must not grow by much at a step. */
static const char *const recurring_forms[] = {
    "O + `",
    "@ + O",
    "max(O, @)",
    "min(O + `, @)",
    "min(min(O, O), O) + abs(`)",
    "$ % # == 0 ? ` : O - `",
    "` > 0 ? O : @",
    "(O + O + O) / 4 + `",
};
static const char *const real_recurring_forms[] = {
    "O * 0.5 + @", "O * tanh(`) - `", "tanh(O + O * `)", "` - O * 0.25 + O * 0.5", "O / 2 - `",
};
static const char *const whole_recurring_forms[] = {"O * 3 + @", "O * ` - `", "(O >> 1) + O ^ `"};

static Subscript steps_back(Maker *maker, const Recurring *recurring, int axis, int steps)
{
    Subscript own = recurring->members[0].shape.items[axis];
    return guarded(maker,
                   FORMAT("%s + %d", own.text, recurring->order.down >> axis & 1 ? steps : -steps),
                   own.extent);
}

/* The first ordered axis on which it differs goes back. After that, any may stray. */
static const char *read_earlier(Maker *maker, const Recurring *recurring, int reader, Type type)
{
    const Order *order = &recurring->order;
    int member = below(maker, recurring->count);
    const Subscripts *axes = &recurring->members[0].shape;
    Subscripts at = {0};
    bool strays = one_in(maker, 3);
    for (int i = 0; i < axes->count; i++) {
        Subscript axis = axes->items[i];
        if (strays && one_in(maker, 2))
            axis = one_in(maker, 4) ? guarded(maker, axes->items[order->axes[0]].text, axis.extent)
                   : one_in(maker, 4) ? fit_subscript(maker, axes, axis.extent)
                                      : steps_back(maker, recurring, i, below(maker, 4) - 2);
        PUSH(maker->arena, at, axis);
    }
    int level = member == reader ? below(maker, order->count) : 0;
    for (int i = 0; i <= level; i++)
        at.items[order->axes[i]] = axes->items[order->axes[i]];
    if (member >= reader || one_in(maker, 3))
        at.items[order->axes[level]] = steps_back(maker, recurring, order->axes[level],
                                                  one_in(maker, 4) ? 2 + below(maker, 2) : 1);
    return read_tensor(maker, &recurring->members[member], &at, type);
}

/* Over all the earlier steps, as in a triangular solve, or along the step before. */
static const char *reduce_earlier(Maker *maker, const Recurring *recurring, Type type)
{
    const Defined *source = &recurring->members[below(maker, recurring->count)];
    int steps = recurring->order.axes[0];
    int axis = below(maker, source->shape.count);
    Subscript own = source->shape.items[axis];
    Subscripts axes = {source->shape.items, source->shape.count, 0};
    PUSH(maker->arena, axes, (Subscript){"r", own.extent, NULL});
    Subscripts at = {arena_copy(maker->arena, axes.items, sizeof own * (size_t)axes.count),
                     source->shape.count, 0};
    const char *weight = draw_read(maker, &axes, type);
    const char *start = draw_read(maker, &axes, type);
    const char *end = own.extent.text;
    const char *counts = FORMAT("r %s %s", recurring->order.down >> axis & 1 ? ">" : "<", own.text);
    at.items[axis].text = "r";
    if (axis != steps) {
        at.items[steps] = steps_back(maker, recurring, steps, 1);
        counts = at.items[steps].guard;
    } else if (!(recurring->order.down >> axis & 1) && !one_in(maker, 3)) {
        end = FORMAT("%s + %d", own.text, below(maker, 2));
    }
    const char *earlier = read_tensor(maker, source, &at, type);
    if (one_in(maker, 3))
        return FORMAT("max over r < %s: %s ? %s + %s : %s", end, counts, earlier, weight, start);
    return FORMAT("sum over r < %s: %s ? %s * %s : %s", end, counts, earlier,
                  type_info[type].is_float ? FORMAT("tanh(%s) / 64", weight) : weight, start);
}

static const char *draw_member(Maker *maker, const Recurring *recurring, int member)
{
    const Defined *own = &recurring->members[member];
    Type type = computing(own->type);
    if (one_in(maker, 4) && elements(&own->shape) <= MOST_ELEMENTS / 4)
        return reduce_earlier(maker, recurring, type);
    const char *form = recurring->order.count > 2 ? "(O + O + O + O + O) / 8 + `"
                       : one_in(maker, 2)         ? PICK(recurring_forms)
                       : type_info[type].is_float ? PICK(real_recurring_forms)
                                                  : PICK(whole_recurring_forms);
    Text text = {.arena = maker->arena};
    for (; *form; form++)
        text_add(&text, "%s",
                 *form == 'O' ? read_earlier(maker, recurring, member, type)
                              : fill_form(maker, &own->shape, type, 2, FORMAT("%c", *form)));
    return cast(maker, type, own->type, text_string(&text));
}

/* A group's steps go along its leading axis, as do those of a stage that has it `first`. */
static Order draw_order(Maker *maker, int rank, bool first)
{
    Order order = {0};
    do {
        int axis = first && order.count == 0 ? 0 : below(maker, rank);
        if (order_has(&order, axis))
            continue;
        order.axes[order.count++] = axis;
        order.down |= (unsigned)one_in(maker, 4) << axis;
    } while (order.count < rank && one_in(maker, order.count > 1 ? 2 : 3));
    return order;
}

/* Defines a stage that reads itself, or a group of which it is one. Returns the order's `down`. */
static unsigned define_recurrence(Maker *maker, const char *role, Defined tensor,
                                  const char *clauses, bool first)
{
    Recurring recurring = {.count = one_in(maker, 3) ? 1 + below(maker, MOST_MEMBERS) : 1};
    bool is_group = recurring.count > 1 || one_in(maker, 10);
    recurring.order = draw_order(maker, tensor.shape.count, first || is_group);
    int own = below(maker, recurring.count);
    for (int i = 0; i < recurring.count; i++) {
        recurring.members[i] = tensor;
        recurring.members[i].name = i == own ? tensor.name : FORMAT("G%d", ++maker->names);
    }
    const char *stages = "";
    for (int i = 0; i < recurring.count; i++) {
        const char *stage =
            FORMAT("%s %s: %s[%s]%s = %s\n", i == own ? role : "let", recurring.members[i].name,
                   type_info[tensor.type].name, listed(maker, &tensor.shape, LIST_AXES),
                   i == own ? clauses : "", draw_member(maker, &recurring, i));
        stages = one_in(maker, 3) ? FORMAT("%s%s", stage, stages) : FORMAT("%s%s", stages, stage);
    }
    text_add(&maker->source, is_group ? "recur {\n%s}\n" : "%s", stages);
    return recurring.order.down;
}

/* One of the last steps of a loop in time, whose earlier slices need not be kept. */
static const char *draw_time_loop(Maker *maker, const Subscripts *axes, Type type)
{
    Extent steps = draw_extent(maker, MOST_TERMS / elements(axes));
    Defined loop = {FORMAT("U%d", ++maker->names), .type = type};
    PUSH(maker->arena, loop.shape, (Subscript){"h", steps, NULL});
    for (int i = 0; i < axes->count; i++)
        PUSH(maker->arena, loop.shape, axes->items[i]);
    int back = one_in(maker, 4);
    bool down = define_recurrence(maker, "let", loop, "", true) & 1;
    loop.shape.items[0] =
        guarded(maker, down ? FORMAT("%d", back) : FORMAT("%s - %d", steps.text, 1 + back), steps);
    return read_tensor(maker, &loop, &loop.shape, type);
}
