#include "export/compare.h"

#include "base/integer.h"
#include "base/text.h"

static Pair *find_pair(Arena *arena, Pairs *pairs, const Task *task)
{
    for (int i = 0; i < pairs->count; i++) {
        if (same_text(pairs->items[i].task->id.hex, task->id.hex))
            return &pairs->items[i];
    }
    PUSH(arena, *pairs, (Pair){.task = task});
    return &pairs->items[pairs->count - 1];
}

Pairs pair_choices(Arena *arena, const Choices choices[SIDES])
{
    Pairs pairs = {0};
    for (int side = 0; side < SIDES; side++) {
        for (int i = 0; i < choices[side].count; i++) {
            const Choice *choice = &choices[side].items[i];
            /* A task that never had a kernel is nothing to be measured against. */
            if (!choice->record && !(choice->all_failed && side == NEWER))
                continue;
            Pair *pair = find_pair(arena, &pairs, choice->task);
            pair->choices[side] = choice;
            if (!choice->record)
                pair->faults[side] = failure("every candidate failed");
        }
    }
    return pairs;
}

static bool is_timed(const Pair *pair)
{
    return pair->seconds[OLDER] > 0 && pair->seconds[NEWER] > 0;
}

bool pair_is_slower(const Pair *pair, double allowed)
{
    return is_timed(pair) && pair->seconds[NEWER] > pair->seconds[OLDER] * (1 + allowed);
}

PairOutcome pair_outcome(const Pair *pair, double allowed)
{
    if (pair->faults[OLDER].failed || pair->faults[NEWER].failed || pair->problem.failed ||
        pair_is_slower(pair, allowed))
        return PAIR_FAILED;
    return is_timed(pair) ? PAIR_PASSED : PAIR_NOT_COMPARED;
}

static const char *verdict(Arena *arena, const Pair *pair, double allowed)
{
    for (int side = NEWER; side >= OLDER; side--) {
        if (pair->faults[side].failed)
            return arena_format(arena, "FAILED in %s: %s", side == NEWER ? "new" : "old",
                                pair->faults[side].message);
    }
    if (pair->problem.failed)
        return arena_format(arena, "FAILED to run: %s", pair->problem.message);
    if (!pair->choices[OLDER] || !pair->choices[NEWER])
        return pair->choices[OLDER] ? "only in old" : "only in new";
    if (pair->foreign.failed)
        return arena_format(arena, "skipped: %s", pair->foreign.message);
    if (pair_is_slower(pair, allowed))
        return "SLOWER";
    return pair->same_code ? "ok, the same code" : "ok";
}

enum { NAME, TASK, TARGET, THREADS, OLD_TIME, NEW_TIME, CHANGE, VERDICT, COLUMNS };

typedef struct {
    const char *cells[COLUMNS];
} Row;

static Row pair_row(Arena *arena, const Pair *pair, double allowed)
{
    const Task *task = pair->task;
    Row row = {{pair->choices[pair->choices[NEWER] ? NEWER : OLDER]->name,
                arena_format(arena, "%.8s", task->id.hex), task->target.cpu,
                arena_format(arena, "%d", task->target.threads), "-", "-", "-",
                verdict(arena, pair, allowed)}};
    for (int side = 0; side < SIDES; side++) {
        if (pair->seconds[side] > 0)
            row.cells[OLD_TIME + side] = arena_format(arena, "%.3f", pair->seconds[side] * 1e6);
    }
    if (is_timed(pair))
        row.cells[CHANGE] = arena_format(arena, "%+.1f%%",
                                         100 * ((pair->seconds[NEWER] / pair->seconds[OLDER]) - 1));
    return row;
}

const char *pairs_table(Arena *arena, const Pairs *pairs, double allowed)
{
    LIST(Row) rows = {0};
    PUSH(arena, rows,
         (Row){{"name", "task", "target", "threads", "old us", "new us", "time", "verdict"}});
    for (int i = 0; i < pairs->count; i++)
        PUSH(arena, rows, pair_row(arena, &pairs->items[i], allowed));
    int widths[VERDICT] = {0};
    for (int i = 0; i < rows.count; i++) {
        for (int column = 0; column < VERDICT; column++)
            widths[column] =
                (int)larger(widths[column], (int64_t)strlen(rows.items[i].cells[column]));
    }
    Text text = {.arena = arena};
    for (int i = 0; i < rows.count; i++) {
        for (int column = 0; column < VERDICT; column++)
            text_add(&text, "%*s  ", column < THREADS ? -widths[column] : widths[column],
                     rows.items[i].cells[column]);
        text_add(&text, "%s\n", rows.items[i].cells[VERDICT]);
    }
    return text_string(&text);
}
