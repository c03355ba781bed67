/* Translates an AutoTVM config, by giving each entity's value to the template's knob of that name.
 * The config's index is never used, since it goes stale when a template changes. */
#include "base/integer.h"
#include "base/text.h"
#include "schedule/step.h"
#include "tvm/formats.h"
#include "tvm/key.h"
#include "tvm/translate.h"

#include <inttypes.h>

static void add_number(Arena *arena, Strings *words, int64_t number)
{
    PUSH(arena, *words, arena_format(arena, "%" PRId64, number));
}

/* The outermost factor is -1 in newer logs, so it is worked out from the knob's extent. A knob
 * whose values have a word fewer takes the inner factors alone. */
static Error split_value(Arena *arena, const Strings *first, const json_t *value, Strings *words)
{
    Integers factors = key_numbers(arena, value);
    if (factors.count == 0 || (size_t)factors.count != json_array_size(value))
        return failure("it is not a list of whole numbers");
    if (first->count != factors.count && first->count != factors.count - 1)
        return failure("it has %d factors, and the knob %d", factors.count, first->count);
    int64_t rest = 1;
    for (int i = 0; i < first->count; i++) {
        int64_t factor = 1;
        if (!parse_integer(first->items[i], &factor) || __builtin_mul_overflow(rest, factor, &rest))
            return failure("it is a split, and the knob's values are not factors");
    }
    for (int i = 1; i < factors.count; i++) {
        if (factors.items[i] < 1)
            return failure("an inner factor is below 1");
        rest = ceil_divide(rest, factors.items[i]);
    }
    factors.items[0] = rest;
    for (int i = factors.count - first->count; i < factors.count; i++)
        add_number(arena, words, factors.items[i]);
    return success();
}

/* The knob's first value lists the loops in the order that the entity counts them. */
static Error order_value(Arena *arena, const Knob *knob, const json_t *value, Strings *words)
{
    Integers order = key_numbers(arena, value);
    Strings loops = knob_value(arena, knob, 0);
    int64_t number = 0;
    if (order.count != loops.count)
        return failure("it orders %d loops, and the knob %d", order.count, loops.count);
    for (int i = 0; i < order.count; i++) {
        if (parse_integer(loops.items[0], &number))
            add_number(arena, words, order.items[i]);
        else if (order.items[i] >= 0 && order.items[i] < loops.count)
            PUSH(arena, *words, loops.items[order.items[i]]);
        else
            return failure("the knob has no loop %" PRId64, order.items[i]);
    }
    return success();
}

/* A truth value is spelt as the knob spells it. */
static const char *truth_word(const char *example, bool truth)
{
    static const char *const spellings[][2] = {
        {"0", "1"}, {"no", "yes"}, {"False", "True"}, {"off", "on"}};
    for (int i = 0; i < COUNT(spellings); i++) {
        if (same_text(example, spellings[i][0]) || same_text(example, spellings[i][1]))
            return spellings[i][truth];
    }
    return truth ? "true" : "false";
}

static Error plain_value(Arena *arena, const char *example, const json_t *value, Strings *words)
{
    int64_t number = 0;
    const char *text = json_string_value(value);
    if (json_whole(value, &number))
        add_number(arena, words, number);
    else if (json_is_real(value))
        PUSH(arena, *words, arena_format(arena, "%g", json_real_value(value)));
    else if (json_is_boolean(value))
        PUSH(arena, *words, truth_word(example, json_is_true(value)));
    else if (json_is_null(value))
        PUSH(arena, *words, "null");
    else if (text && *text && !text[strcspn(text, " \t\r\n#")])
        PUSH(arena, *words, text);
    else if (json_array_size(value) == 0)
        return failure("its value is not made of words and numbers");
    for (size_t i = 0; i < json_array_size(value); i++)
        TRY(plain_value(arena, example, json_array_get(value, i), words));
    return success();
}

static Error entity_value(Arena *arena, const Knob *knob, const char *kind, const json_t *value,
                          Strings *words)
{
    Strings first = knob_value(arena, knob, 0);
    if (same_text(kind, "sp"))
        return split_value(arena, &first, value, words);
    if (same_text(kind, "re"))
        return order_value(arena, knob, value, words);
    if (same_text(kind, "an") || same_text(kind, "ot"))
        return plain_value(arena, first.items[0], value, words);
    return failure("its kind is not sp, re, an or ot");
}

/* Narrows the knob that the entity names to that one value, be it in the knob's space or not. */
static Error apply_entity(Arena *arena, const Template *template, const json_t *entity,
                          Knob *narrowed, Translation *result)
{
    const char *name = NULL;
    const char *kind = NULL;
    json_t *value = NULL;
    result->cause = "an entity does not suit its knob";
    if (json_unpack((json_t *)entity, "[sso!]", &name, &kind, &value) != 0)
        return failure("an entity is not [name, kind, value]");
    for (int i = 0; i < template->knobs.count; i++) {
        const Knob *knob = &template->knobs.items[i];
        if (!same_text(knob->name, name))
            continue;
        Strings words = {0};
        Error error = entity_value(arena, knob, kind, value, &words);
        if (error.failed)
            return failure("entity %s: %s", name, error.message);
        narrowed[i] = (Knob){.name = knob->name, .kind = KNOB_CHOICE, .count = 1};
        PUSH(arena, narrowed[i].values, words);
        return success();
    }
    result->cause = "the template lacks a knob";
    return failure("%s has no knob %s", template->label, name);
}

Error translate_autotvm(Arena *arena, const Task *task, const Template *template,
                        const json_t *record, Translation *result)
{
    const json_t *entities =
        json_object_get(json_object_get(logged_part(record, "schedule"), "config"), "entity");
    int count = template->knobs.count;
    /* A knob that the config does not name keeps its first value. */
    Template narrowed = *template;
    narrowed.knobs.items = NEW_ARRAY(arena, Knob, count);
    for (int i = 0; i < count; i++)
        narrowed.knobs.items[i] = template->knobs.items[i];
    for (size_t i = 0; i < json_array_size(entities); i++)
        TRY(apply_entity(arena, template, json_array_get(entities, i), narrowed.knobs.items,
                         result));

    result->cause = "the template's steps are refused";
    Point point = NEW_ARRAY(arena, int64_t, count);
    TRY(template_steps(arena, &narrowed, point, &result->steps));
    Schedule *schedule = NULL;
    Error error = schedule_replay(arena, task, &result->steps, &schedule);
    if (error.failed)
        return template_locate(arena, &narrowed, point, error);

    bool in_space = true;
    for (int i = 0; i < count; i++) {
        json_t *value = knob_to_json(arena, &narrowed.knobs.items[i], 0);
        in_space =
            in_space && value && knob_nearest(arena, &template->knobs.items[i], value, &point[i]);
        json_object_set_new(result->knobs, template->knobs.items[i].name, value);
    }
    result->template = in_space ? template->source : (Strings){0};
    return success();
}
