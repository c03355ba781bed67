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
    int64_t time, trials; /* milliseconds and candidates, or NO_LIMIT */
} Allowance;

typedef struct {
    const char *task, *kind;
    int64_t trials, spent;
    char state[24];
    Allowance budget;
} LedgerEntry;

/* Given the entry's task, kind and trials in the database, sets the rest as its last search left
 * them. The state is then `finished`, `stopped` or `new`. */
void ledger_read(Arena *arena, const Command *command, const char *database, LedgerEntry *entry);

Error ledger_append(Arena *arena, const char *database, const LedgerEntry *entry);

bool is_ledger_state(const char *word);

/* Takes what has been used off `budget`, and returns false if nothing is left. A search that
 * finished within a budget as large, having run out of candidates, has none left. */
bool deduct_spent(const LedgerEntry *entry, Allowance *budget);
