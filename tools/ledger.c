/* kiln ledger: what is left of a task's budget, counting earlier calls. */
#include "search/ledger.h"

#include <math.h>

int main(int argc, char **argv)
{
    double seconds = 0;
    LedgerEntry entry = {"db.jsonl", .kind = "measured", .time_budget = NO_LIMIT,
                         .trials_budget = NO_LIMIT};
    const Option options[] = {
        {"db", .text = &entry.database, .value = "F", .help = "the ledger is F.spent (db.jsonl)"},
        {"kind", .text = &entry.kind, .value = "KIND", .help = "of the times (measured)"},
        {"time", .number = &seconds, .value = "S", .help = "the task's seconds, over all calls"},
        {"trials", .integer = &entry.trials_budget, .help = "its candidates, over all calls"},
        {"tried", .integer = &entry.trials, .help = "how many of its trials the database has"},
        {"write", .text = &entry.state, .value = "STATE",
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
        entry.time_budget = llrint(fmin((seconds * 1e3) + 0.5, 1e15));
    entry.task = tasks.count == 1 ? tasks.items[0] : NULL;
    if (go_on && !entry.task)
        status = usage_error(&command, "name one task, by its whole id");
    else if (go_on && entry.state && !is_ledger_state(entry.state))
        status = usage_error(&command, "--write needs finished, stopped or a time, not '%s'",
                             entry.state);
    else if (go_on)
        status =
            exit_status(&command, entry.state ? ledger_append(&arena, &entry)
                                              : ledger_print_balance(&arena, &command, &entry));
    arena_free(&arena);
    return status;
}
