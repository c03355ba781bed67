#include "search/ledger.h"

#include "base/integer.h"
#include "base/text.h"
#include "database/query.h"
#include "record/output.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHORTEST_SEARCH = 1000, MOST_DIGITS = 18 };

/* NO_LIMIT for any word but a plain whole number. */
static int64_t number_in(const char *word)
{
    size_t digits = strspn(word, "0123456789");
    bool is_plain = digits > 0 && digits <= MOST_DIGITS && (word[0] != '0' || digits == 1);
    return is_plain && word[digits] == '\0' ? strtoll(word, NULL, 10) : NO_LIMIT;
}

bool is_ledger_state(const char *word)
{
    return same_text(word, "finished") || same_text(word, "stopped") || number_in(word) >= 0;
}

static const char *number_text(Arena *arena, int64_t number)
{
    return number == NO_LIMIT ? "-" : arena_format(arena, "%" PRId64, number);
}

static const char *entry_line(Arena *arena, const LedgerEntry *entry)
{
    const char *kind = same_text(entry->kind, "warm") ? "measured" : entry->kind;
    return arena_format(arena, "%s %s %" PRId64 " %" PRId64 " %s %s %s", entry->task, kind,
                        entry->trials, entry->spent, entry->state,
                        number_text(arena, entry->time_budget),
                        number_text(arena, entry->trials_budget));
}

Error ledger_append(Arena *arena, const LedgerEntry *entry)
{
    const char *path = arena_format(arena, "%s.spent", entry->database);
    FILE *file = fopen(path, "a+");
    if (file) {
        /* A killed writer may have left its last line open. */
        bool is_torn = fseek(file, -1, SEEK_END) == 0 && fgetc(file) != '\n';
        fseek(file, 0, SEEK_END);
        fprintf(file, "%s%s\n", is_torn ? "\n" : "", entry_line(arena, entry));
    }
    return write_failure("write", path, file && fclose(file) == 0 ? 0 : errno);
}

/* A line is believed only if it is just what would be written for the entry's task. */
static void adopt_line(Arena *arena, const char *line, LedgerEntry *entry)
{
    char words[5][24];
    if (strncmp(line, entry->task, strlen(entry->task)) != 0 ||
        sscanf(line, "%*s %*s %23s %23s %23s %23s %23s", words[0], words[1], words[2], words[3],
               words[4]) != COUNT(words))
        return;
    LedgerEntry found = {entry->database,     entry->task,
                         entry->kind,         number_in(words[0]),
                         number_in(words[1]), arena_format(arena, "%s", words[2]),
                         number_in(words[3]), number_in(words[4])};
    if (found.trials >= 0 && found.spent >= 0 && is_ledger_state(found.state) &&
        same_text(line, entry_line(arena, &found)))
        *entry = found;
}

static Error note_latest(Arena *arena, json_t *record, void *seconds)
{
    (void)arena;
    int64_t *latest = seconds;
    *latest = larger(*latest, (int64_t)parse_time(record_text(record, "result", "at"), 0));
    return success();
}

/* The entry as the task's last search left it. Its state is `finished`, `stopped` or `new`. */
static LedgerEntry last_search(Arena *arena, const Command *command, LedgerEntry entry)
{
    entry.state = "new";
    LedgerEntry last = entry;
    /* In the ledgers of 0.1.0, cold searches are `measured` too. */
    LedgerEntry as_measured = entry;
    as_measured.kind = "measured";
    FILE *file = fopen(arena_format(arena, "%s.spent", entry.database), "r");
    char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        adopt_line(arena, line, &last);
        adopt_line(arena, line, &as_measured);
    }
    if (same_text(entry.kind, "cold") && same_text(last.state, "new")) {
        last = as_measured;
        last.kind = entry.kind;
    }
    free(line);
    if (file)
        fclose(file);
    if (last.trials > entry.trials)
        return entry; /* the database has been replaced */
    if (number_in(last.state) < 0)
        return last;
    /* A search that was killed ran until its last result, of which an unreadable file has none. */
    Query query = {command,
                   {{&entry.database, 1, 1}, .on_damage = ignore_damage},
                   .selection = {.task_ids = {&entry.task, 1, 1}, .kind = entry.kind}};
    int64_t latest = 0;
    query_read(&query, note_latest, &latest);
    last.spent += larger((1000 * latest) - number_in(last.state), 0);
    last.state = "stopped";
    return last;
}

static bool covers(int64_t had, int64_t wanted)
{
    return had == NO_LIMIT || (wanted != NO_LIMIT && had >= wanted);
}

Error ledger_print_balance(Arena *arena, const Command *command, const LedgerEntry *entry)
{
    LedgerEntry last = last_search(arena, command, *entry);
    bool is_counted = entry->trials_budget != NO_LIMIT;
    bool is_timed = entry->time_budget != NO_LIMIT;
    int64_t trials = entry->trials_budget - entry->trials;
    int64_t time = larger(entry->time_budget - last.spent, 1);
    /* A search that finished within a budget as large has run out of candidates. */
    bool is_over = same_text(last.state, "finished") &&
                   covers(last.time_budget, entry->time_budget) &&
                   covers(last.trials_budget, entry->trials_budget);
    /* A task with no trial at all gets a kernel, however late. */
    bool is_late = is_timed && time < SHORTEST_SEARCH && entry->trials > 0;
    bool goes_on = !is_over && !is_late && (!is_counted || trials > 0);
    printf("state=%s\nspent=%" PRId64 "\nbudget=(", last.state, last.spent);
    if (goes_on && is_counted)
        printf(" --trials %" PRId64, trials);
    if (goes_on && is_timed)
        printf(" --time %.3f", (double)time / 1e3);
    puts(" )");
    return success();
}
