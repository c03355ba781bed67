/* How much of its budget a task has used, over all calls. The database counts the trials. The time,
 * and whether the search came to its end, are in a ledger beside it, DB.spent, where a task's last
 * line counts:
 *
 *     TASK KIND TRIALS MILLISECONDS STATE TIME_BUDGET TRIALS_BUDGET
 *
 * STATE is `finished`, `stopped`, or the Unix time in milliseconds at which a search began that
 * never said how it ended. A budget that was not set is "-". Users keep these files, so a line of
 * any other form is ignored, and a new form must say its version. */
#pragma once

#include "base/options.h"
#include "search/tuning.h"

typedef struct {
    const char *database, *task, *kind;
    int64_t trials, spent;
    const char *state;
    int64_t time_budget, trials_budget; /* or NO_LIMIT */
} LedgerEntry;

bool is_ledger_state(const char *word);
Error ledger_append(Arena *arena, const LedgerEntry *entry);

/* Prints for a shell the `state` and `spent` that the task's last search left, and as `budget` the
 * options of `kiln tune` for what is left of the entry's budgets. */
Error ledger_print_balance(Arena *arena, const Command *command, const LedgerEntry *entry);
