/* Holds the bounds proof against brute force: bounds_proof COUNT SEED
 *
 * Each random workload reads X[index] under a condition, in two loops that follow a size, and may
 * use a byte of data. This file evaluates it at every point with arithmetic of its own. A read that
 * strays must be refused or checked, and one that is safe without data must be accepted. */
#include "base/integer.h"
#include "base/random.h"
#include "base/text.h"
#include "workload/workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE, OUTER, INNER, DATA, NAMES };
enum { SIZE_BOUND = 5 };

static const char *const names[NAMES] = {"L", "i", "k", "(i64(d[]) + 0 * L)"};

/* $ stands for the next operand. Adding 0 * L keeps every value 64-bit. */
#define FORMS(FORM)                                                                                \
    FORM(ADD, "($ + $)", a + b)                                                                    \
    FORM(SUBTRACT, "($ - $)", a - b)                                                               \
    FORM(MULTIPLY, "($ * $)", (a * b))                                                             \
    FORM(DIVIDE, "($ / $)", quotient(a, b))                                                        \
    FORM(MODULO, "($ % $)", b ? a - (quotient(a, b) * b) : 0)                                      \
    FORM(LEAST, "min($, $)", smaller(a, b))                                                        \
    FORM(MOST, "max($, $)", larger(a, b))                                                          \
    FORM(MAGNITUDE, "abs($)", llabs(a))                                                            \
    FORM(NEGATE, "(-$)", -a)                                                                       \
    FORM(AND, "($ & $)", (a & b))                                                                  \
    FORM(OR, "($ | $)", a | b)                                                                     \
    FORM(XOR, "($ ^ $)", a ^ b)                                                                    \
    FORM(RIGHT, "($ >> $)", a >> (b & 63))                                                         \
    FORM(LEFT, "($ << ($ & 3))", (a * ((int64_t)1 << (b & 3))))                                    \
    FORM(BYTE, "(u8($) + 0 * L)", a & 255)                                                         \
    FORM(WRAP, "(i8($) * 50 + 0 * L)", (((a * 50) + 128) & 255) - 128)                             \
    FORM(CHOOSE, "($ ? $ : $)", a ? b : c)                                                         \
    FORM(LESS, "($ < $)", a < b)                                                                   \
    FORM(NOT_LESS, "($ >= $)", a >= b)                                                             \
    FORM(EQUAL, "($ == $)", a == b)                                                                \
    FORM(UNEQUAL, "($ != $)", a != b)                                                              \
    FORM(BOTH, "($ && $)", (a && b))                                                               \
    FORM(EITHER, "($ || $)", a || b)                                                               \
    FORM(NOT, "(!$)", !a)

#define AS_KIND(kind, spelling, value) kind,
#define AS_SPELLING(kind, spelling, value) spelling,
#define AS_CASE(kind, spelling, value)                                                             \
    case kind:                                                                                     \
        return value;

typedef enum { FORMS(AS_KIND) NUMBER, NAME } Kind;
static const char *const spellings[] = {FORMS(AS_SPELLING)};

typedef struct Node {
    Kind kind;
    int64_t value;
    const struct Node *operands[3];
    const char *text;
} Node;

typedef struct {
    Arena arena;
    Random random;
} Maker;

typedef struct {
    const Node *extent, *outer, *inner, *condition, *index;
    bool has_data;
} Trial;

static int64_t quotient(int64_t a, int64_t b)
{
    if (b == 0)
        return 0;
    return b > 0 ? floor_divide(a, b) : floor_divide(-a, -b);
}

static int64_t evaluate(const Node *node, const int64_t *values)
{
    if (!node)
        return 0;
    int64_t a = evaluate(node->operands[0], values);
    int64_t b = evaluate(node->operands[1], values);
    int64_t c = evaluate(node->operands[2], values);
    switch (node->kind) {
        FORMS(AS_CASE)
    default:
        return node->kind == NAME ? values[node->value] : node->value;
    }
}

static const Node *join(Maker *maker, Kind kind, const Node *a, const Node *b, const Node *c)
{
    Node *node = NEW(&maker->arena, Node);
    const Node *operands[] = {a, b, c};
    Text text = {.arena = &maker->arena};
    const char *spelling = spellings[kind];
    for (int i = 0; i < 3 && operands[i] && strchr(spelling, '$'); i++) {
        int before = (int)strcspn(spelling, "$");
        text_add(&text, "%.*s%s", before, spelling, operands[i]->text);
        node->operands[i] = operands[i];
        spelling += before + 1;
    }
    text_add(&text, "%s", spelling);
    node->kind = kind;
    node->text = text_string(&text);
    return node;
}

static const Node *leaf(Maker *maker, Kind kind, int64_t value)
{
    Node *node = NEW(&maker->arena, Node);
    *node = (Node){.kind = kind, .value = value};
    node->text = kind == NAME ? names[value] : arena_format(&maker->arena, "(%" PRId64 ")", value);
    return node;
}

/* Uses the first `name_count` names. */
static const Node *draw(Maker *maker, int depth, int name_count)
{
    Random *random = &maker->random;
    if (depth == 0 || random_below(random, 5) == 0)
        return random_below(random, 5) < 2 ? leaf(maker, NUMBER, random_below(random, 11) - 2)
                                           : leaf(maker, NAME, random_below(random, name_count));
    const Node *a = draw(maker, depth - 1, name_count);
    const Node *b = draw(maker, depth - 1, name_count);
    const Node *c = draw(maker, depth - 1, name_count);
    return join(maker, (Kind)random_below(random, NUMBER), a, b, c);
}

/* Never a negative constant, and never long. */
static const Node *draw_extent(Maker *maker, int name_count)
{
    const Node *extent =
        join(maker, ADD, draw(maker, 1, name_count), leaf(maker, NAME, SIZE), NULL);
    return join(maker, LEAST, join(maker, MAGNITUDE, extent, NULL, NULL), leaf(maker, NUMBER, 7),
                NULL);
}

static Trial draw_trial(Maker *maker)
{
    Trial trial = {.has_data = random_below(&maker->random, 8) == 0};
    int name_count = trial.has_data ? NAMES : DATA;
    trial.extent = draw_extent(maker, OUTER);
    trial.outer = random_below(&maker->random, 2) ? trial.extent : draw_extent(maker, OUTER);
    trial.inner = draw_extent(maker, INNER);
    trial.index = draw(maker, 3, name_count);
    trial.condition = draw(maker, 2, name_count);
    /* Guarding one end leaves the proof the other, so that near misses are common. */
    int64_t guarded = random_below(&maker->random, 3);
    const Node *guard = guarded ? join(maker, LESS, trial.index, trial.extent, NULL)
                                : join(maker, NOT_LESS, trial.index, leaf(maker, NUMBER, 0), NULL);
    if (guarded < 2)
        trial.condition = join(maker, BOTH, guard, trial.condition, NULL);
    return trial;
}

static bool strays_at(const Trial *trial, int64_t *values)
{
    for (values[OUTER] = 0; values[OUTER] < evaluate(trial->outer, values); values[OUTER]++) {
        for (values[INNER] = 0; values[INNER] < evaluate(trial->inner, values); values[INNER]++) {
            int64_t index = evaluate(trial->index, values);
            if ((index < 0 || index >= evaluate(trial->extent, values)) &&
                evaluate(trial->condition, values))
                return true;
        }
    }
    return false;
}

static bool strays(const Trial *trial)
{
    int64_t values[NAMES] = {0};
    for (values[SIZE] = 0; values[SIZE] <= SIZE_BOUND; values[SIZE]++)
        for (int byte = 0; byte < (trial->has_data ? 256 : 1); byte++) {
            values[DATA] = byte - 128;
            if (strays_at(trial, values))
                return true;
        }
    return false;
}

static bool has_check(const Expr *expr)
{
    bool found = expr->checked != 0;
    for (int i = 0; i < expr->count; i++)
        found |= has_check(expr->operands[i]);
    return found;
}

/* Returns false if the proof is wrong. */
static bool judge(Maker *maker, int *safe_count)
{
    Trial trial = draw_trial(maker);
    const char *source =
        arena_format(&maker->arena,
                     "size L <= %d\ninput d: i8[]\ninput X: f32[%s]\n"
                     "output Y: f32[i < %s] = sum over k < %s:\n    %s ? X[%s] : 0\n",
                     SIZE_BOUND, trial.extent->text, trial.outer->text, trial.inner->text,
                     trial.condition->text, trial.index->text);
    Workload *workload = NULL;
    Error error = workload_parse(&maker->arena, "random.kiln", source, NULL, 0, &workload);
    if (error.failed && strstr(error.message, "division by zero")) /* in a constant extent */
        return true;
    bool proven = !error.failed && !has_check(workload->tensors.items[2].body);
    bool safe = !strays(&trial);
    *safe_count += safe;
    if (proven == safe || (safe && trial.has_data))
        return true;
    printf("%s:\n%s%s\n", safe ? "refused, though safe" : "accepted, though it strays", source,
           error.message);
    return false;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = strtol(argv[1], NULL, 10);
    Maker maker = {.random = random_stream(strtoull(argv[2], NULL, 10), "bounds")};
    int safe = 0;
    int wrong = 0;
    for (long i = 0; i < count; i++) {
        wrong += !judge(&maker, &safe);
        arena_free(&maker.arena);
    }
    printf("%ld workloads, %d safe, %d wrong verdicts\n", count, safe, wrong);
    return wrong > 0 || safe == 0 || safe == count;
}
