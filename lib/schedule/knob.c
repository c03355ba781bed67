#include "schedule/knob.h"

#include "base/integer.h"
#include "base/text.h"
#include "schedule/step.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_VALUES = 500000, MOST_FACTORS = 8, MOST_ORDERED = 8 };

static Error number_argument(const Phrases *arguments, int position, int64_t *number)
{
    const Strings *words = &arguments->items[position];
    return words->count == 1 && parse_integer(words->items[0], number)
               ? success()
               : failure("argument %d must be a whole number, not %s", position + 1,
                         words->items[0]);
}

static Error make_range(const Phrases *arguments, Knob *knob)
{
    int64_t high = 0;
    knob->step = 1;
    if (arguments->count < 2 || arguments->count > 3)
        return failure("expected range(LOW, HIGH[, STEP])");
    TRY(number_argument(arguments, 0, &knob->low));
    TRY(number_argument(arguments, 1, &high));
    if (arguments->count == 3)
        TRY(number_argument(arguments, 2, &knob->step));
    if (knob->step < 1 || high < knob->low)
        return failure("the range is empty: it needs LOW <= HIGH and a positive step");
    knob->count = ((high - knob->low) / knob->step) + 1;
    return success();
}

static void add_value(Arena *arena, Knob *knob, const char *const *words, int count)
{
    const char **copy =
        (const char **)arena_copy(arena, (const void *)words, (size_t)count * sizeof *words);
    PUSH(arena, knob->values, (Strings){copy, count, count});
}

typedef struct {
    int64_t value;
    const char *word;
} Divisor;

typedef struct {
    Arena *arena;
    Knob *knob;
    LIST(Divisor) divisors; /* ascending */
    int parts;
    int64_t largest_inner;
    const char *words[MOST_FACTORS];
} Factoring;

/* The innermost factor changes slowest, and each ascends, as in AutoTVM. */
static void add_factors(Factoring *factoring, int part, int64_t rest)
{
    for (int i = 0; i < factoring->divisors.count && factoring->knob->values.count <= MOST_VALUES;
         i++) {
        Divisor divisor = factoring->divisors.items[i];
        if (divisor.value > rest ||
            (part == factoring->parts - 1 && divisor.value > factoring->largest_inner))
            break;
        factoring->words[part] = divisor.word;
        if (part == 0 && divisor.value == rest)
            add_value(factoring->arena, factoring->knob, factoring->words, factoring->parts);
        else if (part > 0 && rest % divisor.value == 0)
            add_factors(factoring, part - 1, rest / divisor.value);
    }
}

static Error make_factors(Arena *arena, const Phrases *arguments, ExtentFinder *find, void *context,
                          Knob *knob)
{
    Factoring factoring = {arena, knob, .largest_inner = INT64_MAX};
    int64_t extent = 0;
    int64_t parts = 0;
    if (arguments->count < 2 || arguments->count > 3 || arguments->items[0].count != 1)
        return failure("expected factors(STAGE.LOOP, PARTS[, LARGEST_INNERMOST])");
    if (!parse_integer(arguments->items[0].items[0], &extent))
        TRY(find(arguments->items[0].items[0], &extent, context));
    TRY(number_argument(arguments, 1, &parts));
    if (arguments->count == 3)
        TRY(number_argument(arguments, 2, &factoring.largest_inner));
    if (parts < 2 || parts > MOST_FACTORS || factoring.largest_inner < 1)
        return failure("there are 2 to %d parts, each at least 1", MOST_FACTORS);
    if (extent < 0 || extent > LONGEST_LOOP)
        return failure("only an extent from 0 to 2^46 has factors, and %s is not one",
                       arguments->items[0].items[0]);
    extent = larger(extent, 1);
    for (int64_t small = 1; small * small <= extent; small++) {
        if (extent % small == 0)
            PUSH(arena, factoring.divisors,
                 (Divisor){small, arena_format(arena, "%" PRId64, small)});
    }
    for (int i = factoring.divisors.count - 1; i >= 0; i--) {
        int64_t large = extent / factoring.divisors.items[i].value;
        if (large != factoring.divisors.items[i].value)
            PUSH(arena, factoring.divisors,
                 (Divisor){large, arena_format(arena, "%" PRId64, large)});
    }
    factoring.parts = (int)parts;
    add_factors(&factoring, factoring.parts - 1, extent);
    return success();
}

static void add_orders(Arena *arena, Knob *knob, const Phrases *groups, unsigned used,
                       Strings *order)
{
    if (used == (1U << groups->count) - 1)
        add_value(arena, knob, order->items, order->count);
    for (int i = 0; i < groups->count; i++) {
        if (used & (1U << i))
            continue;
        for (int j = 0; j < groups->items[i].count; j++)
            PUSH(arena, *order, groups->items[i].items[j]);
        add_orders(arena, knob, groups, used | (1U << i), order);
        order->count -= groups->items[i].count;
    }
}

static Error split_arguments(Arena *arena, const char *text, const char *end, Phrases *arguments)
{
    for (; text <= end; text++) {
        size_t length = strcspn(text, ",)");
        Strings words = split_words(arena, arena_string(arena, text, length));
        if (words.count == 0)
            return failure("an argument is missing");
        PUSH(arena, *arguments, words);
        text += length;
    }
    return success();
}

Error knob_parse(Arena *arena, const char *text, ExtentFinder *find, void *context, Knob *knob)
{
    const char *equals = strchr(text, '=');
    const char *open = equals ? strchr(equals, '(') : NULL;
    const char *close = open ? strchr(open, ')') : NULL;
    Strings name = close ? split_words(arena, arena_string(arena, text, (size_t)(equals - text)))
                         : (Strings){0};
    Strings kind =
        close ? split_words(arena, arena_string(arena, equals + 1, (size_t)(open - equals - 1)))
              : (Strings){0};
    if (name.count != 1 || kind.count != 1 || split_words(arena, close + 1).count > 0)
        return failure("expected `knob NAME = KIND(ARGUMENT, ...)`");
    *knob = (Knob){.name = name.items[0]};
    if (!is_plain_name(knob->name, "_./"))
        return failure("%s is no name for a knob", knob->name);
    Phrases arguments = {0};
    TRY(split_arguments(arena, open + 1, close, &arguments));
    if (same_text(kind.items[0], "range")) {
        knob->kind = KNOB_RANGE;
        return make_range(&arguments, knob);
    }
    if (same_text(kind.items[0], "factors")) {
        knob->kind = KNOB_FACTORS;
        TRY(make_factors(arena, &arguments, find, context, knob));
    } else if (same_text(kind.items[0], "order")) {
        if (arguments.count > MOST_ORDERED)
            return failure("at most %d loops can be ordered by one knob", MOST_ORDERED);
        knob->kind = KNOB_ORDER;
        add_orders(arena, knob, &arguments, 0, &(Strings){0});
    } else if (same_text(kind.items[0], "choice")) {
        knob->values = arguments;
    } else {
        return failure("unknown kind of knob %s; there are: choice range factors order",
                       kind.items[0]);
    }
    knob->count = knob->values.count;
    return knob->count > MOST_VALUES ? failure("a knob has at most %d values", MOST_VALUES)
                                     : success();
}

Strings knob_value(Arena *arena, const Knob *knob, int64_t choice)
{
    if (knob->kind != KNOB_RANGE)
        return knob->values.items[choice];
    Strings words = {0};
    PUSH(arena, words, arena_format(arena, "%" PRId64, knob->low + (choice * knob->step)));
    return words;
}

static json_t *word_to_json(const char *word)
{
    int64_t number = 0;
    return parse_integer(word, &number) ? json_integer(number) : json_string(word);
}

json_t *knob_to_json(Arena *arena, const Knob *knob, int64_t choice)
{
    Strings words = knob_value(arena, knob, choice);
    if (words.count == 1)
        return word_to_json(words.items[0]);
    json_t *array = json_array();
    for (int i = 0; i < words.count; i++)
        json_array_append_new(array, word_to_json(words.items[i]));
    return array;
}

/* Numbers differ by their ratio; different words, by as much as a factor of four. */
static double word_distance(const char *word, const json_t *value)
{
    int64_t number = 0;
    if (json_is_string(value))
        return same_text(word, json_string_value(value)) ? 0 : 2;
    if (!json_is_number(value) || !parse_integer(word, &number))
        return 8;
    double other = json_number_value(value);
    if ((double)number == other)
        return 0;
    return 0.001 + fabs(log2((fabs((double)number) + 0.5) / (fabs(other) + 0.5)));
}

bool knob_nearest(Arena *arena, const Knob *knob, const json_t *value, int64_t *choice)
{
    if (knob->kind == KNOB_RANGE) {
        double steps = (json_number_value(value) - (double)knob->low) / (double)knob->step;
        *choice = (int64_t)fmin(fmax(round(steps), 0), (double)(knob->count - 1));
        return json_is_number(value) && (double)*choice == steps;
    }
    double best = INFINITY;
    int count = json_is_array(value) ? (int)json_array_size(value) : 1;
    for (int64_t i = 0; i < knob->count && best > 0; i++) {
        Strings words = knob_value(arena, knob, i);
        double distance = words.count == count ? 0 : 8;
        for (int j = 0; j < words.count && j < count; j++)
            distance += word_distance(
                words.items[j], json_is_array(value) ? json_array_get(value, (size_t)j) : value);
        *choice = distance < best ? i : *choice;
        best = fmin(distance, best);
    }
    return best == 0;
}
