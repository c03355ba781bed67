/* kiln ledger: what is left of a task's budget, counting earlier calls. */
#include "search/ledger.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void print_what_is_left(const LedgerEntry *entry, Allowance budget)
{
    printf("state=%s\nspent=%" PRId64 "\nbudget=(", entry->state, entry->spent);
    bool is_left = deduct_spent(entry, &budget);
    if (is_left && budget.trials != NO_LIMIT)
        printf(" --trials %" PRId64, budget.trials);
    if (is_left && budget.time != NO_LIMIT)
        printf(" --time %.3f", (double)budget.time / 1e3);
    puts(" )");
}

int main(int argc, char **argv)
{
    const char *database = "db.jsonl";
    const char *state = NULL;
    double seconds = 0;
    LedgerEntry entry = {.kind = "measured", .budget = {NO_LIMIT, NO_LIMIT}};
    const Option options[] = {
        {"db", .text = &database, .value = "F", .help = "the ledger is F.spent (db.jsonl)"},
        {"kind", .text = &entry.kind, .value = "KIND", .help = "of the times (measured)"},
        {"time", .number = &seconds, .value = "S", .help = "the task's seconds, over all calls"},
        {"trials", .integer = &entry.budget.trials, .help = "its candidates, over all calls"},
        {"tried", .integer = &entry.trials, .help = "how many of its trials the database has"},
        {"write", .text = &state, .value = "STATE",
         .help = "note a search as finished, stopped, or begun at this Unix time in ms"},
        {"spent", .integer = &entry.spent, .help = "with --write, the ms spent over all calls"},
        {0},
    };
    const Command command = {
        "ledger", "TASK",
        "Keeps account of a task's budget for 'kiln batch'. For the task with this id, it prints\n"
        "shell assignments: state, spent, and as budget the options of 'kiln tune' for what is "
        "left.",
        "kiln ledger --time 60 --tried 120 \"$(jq -r .task.id task.jsonl)\"", options};
    Arena arena = {0};
    Strings tasks = {0};
    int status = 0;
    bool go_on = parse_options(&arena, &command, argc, argv, &tasks, &status);
    /* Rounded as in the ledgers that users have, with which it is compared. */
    if (seconds > 0)
        entry.budget.time = llrint(fmin((seconds * 1e3) + 0.5, 1e15));
    entry.task = tasks.count == 1 ? tasks.items[0] : NULL;
    if (go_on && !entry.task) {
        status = usage_error(&command, "name one task, by its whole id");
    } else if (go_on && state && !is_ledger_state(state)) {
        status =
            usage_error(&command, "--write needs finished, stopped or a time, not '%s'", state);
    } else if (go_on && state) {
        snprintf(entry.state, sizeof entry.state, "%s", state);
        status = exit_status(&command, ledger_append(&arena, database, &entry));
    } else if (go_on) {
        Allowance budget = entry.budget;
        ledger_read(&arena, &command, database, &entry);
        print_what_is_left(&entry, budget);
        status = exit_status(&command, success());
    }
    arena_free(&arena);
    return status;
}
