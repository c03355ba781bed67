#include "search/ledger.h"

#include "base/integer.h"
#include "base/text.h"
#include "database/ranking.h"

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

static const char *limit_text(Arena *arena, int64_t limit)
{
    return limit == NO_LIMIT ? "-" : arena_format(arena, "%" PRId64, limit);
}

static const char *entry_line(Arena *arena, const LedgerEntry *entry)
{
    return arena_format(arena, "%s %s %" PRId64 " %" PRId64 " %s %s %s", entry->task, entry->kind,
                        entry->trials, entry->spent, entry->state,
                        limit_text(arena, entry->budget.time),
                        limit_text(arena, entry->budget.trials));
}

/* A line is believed only if it is just what would be written for the entry's task. */
static void adopt_line(Arena *arena, const char *line, LedgerEntry *entry)
{
    LedgerEntry found = *entry;
    char words[4][24];
    if (strncmp(line, entry->task, strlen(entry->task)) != 0 ||
        sscanf(line, "%*s %*s %23s %23s %23s %23s %23s", words[0], words[1], found.state, words[2],
               words[3]) != 5)
        return;
    found.trials = number_in(words[0]);
    found.spent = number_in(words[1]);
    found.budget = (Allowance){number_in(words[2]), number_in(words[3])};
    if (found.trials >= 0 && found.spent >= 0 && is_ledger_state(found.state) &&
        same_text(line, entry_line(arena, &found)))
        *entry = found;
}

typedef struct {
    const LedgerEntry *entry;
    int64_t latest; /* the Unix time of the task's last result, in whole seconds */
} SignOfLife;

static Error note_result(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    SignOfLife *sign = context;
    const char *task = record_text(record, "task", "id");
    if (task && same_text(task, sign->entry->task) && record_suits_kind(record, sign->entry->kind))
        sign->latest =
            larger(sign->latest, (int64_t)parse_time(record_text(record, "result", "at"), 0));
    return success();
}

static Error ignore_damage(const char *text, size_t length, void *context)
{
    (void)text, (void)length, (void)context;
    return success();
}

void ledger_read(Arena *arena, const Command *command, const char *database, LedgerEntry *entry)
{
    snprintf(entry->state, sizeof entry->state, "new");
    LedgerEntry last = *entry;
    FILE *file = fopen(arena_format(arena, "%s.spent", database), "r");
    char *line = NULL;
    size_t capacity = 0;
    while (file && getline(&line, &capacity, file) > 0) {
        line[strcspn(line, "\n")] = '\0';
        adopt_line(arena, line, &last);
    }
    free(line);
    if (file)
        fclose(file);
    if (last.trials > entry->trials)
        return; /* the database has been replaced */
    last.trials = entry->trials;
    *entry = last;
    if (number_in(last.state) < 0)
        return;
    /* A search that was killed ran until its last result, of which an unreadable file has none. */
    SignOfLife sign = {entry, 0};
    Stream stream = {
        .files = {&database, 1, 1}, .only = ranking_fields, .on_damage = ignore_damage};
    read_records(command, &stream, note_result, &sign);
    entry->spent += larger((1000 * sign.latest) - number_in(last.state), 0);
    snprintf(entry->state, sizeof entry->state, "stopped");
}

Error ledger_append(Arena *arena, const char *database, const LedgerEntry *entry)
{
    const char *path = arena_format(arena, "%s.spent", database);
    FILE *file = fopen(path, "a+");
    if (file) {
        /* A killed writer may have left its last line open. */
        bool is_torn = fseek(file, -1, SEEK_END) == 0 && fgetc(file) != '\n';
        fseek(file, 0, SEEK_END);
        fprintf(file, "%s%s\n", is_torn ? "\n" : "", entry_line(arena, entry));
    }
    return file && fclose(file) == 0 ? success()
                                     : failure("cannot write %s: %s", path, strerror(errno));
}

static bool covers(int64_t had, int64_t wanted)
{
    return had == NO_LIMIT || (wanted != NO_LIMIT && had >= wanted);
}

bool deduct_spent(const LedgerEntry *entry, Allowance *budget)
{
    if (same_text(entry->state, "finished") && covers(entry->budget.time, budget->time) &&
        covers(entry->budget.trials, budget->trials))
        return false;
    if (budget->trials != NO_LIMIT) {
        budget->trials -= entry->trials;
        if (budget->trials <= 0)
            return false;
    }
    if (budget->time == NO_LIMIT)
        return true;
    budget->time = larger(budget->time - entry->spent, 1);
    /* A task with no trial at all gets a kernel, however late. */
    return budget->time >= SHORTEST_SEARCH || entry->trials == 0;
}
