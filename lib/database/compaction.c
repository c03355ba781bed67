/* The file is read twice: to rank it, and to copy what stays, in the order that it had. */
#include "database/compaction.h"

#include "database/replacement.h"
#include "record/output.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Query query;
    int64_t top;
    Arena *arena;
    Ranking *ranking;
    Replacement replacement;
    int64_t copied;               /* how many contestants the second reading has met */
    bool *kept;                   /* for each contestant, by Standing.order */
    int64_t best, slower, failed; /* of the contestants */
    int64_t others, damaged;      /* kept, because they were not selected or cannot be ranked */
} Compaction;

static bool is_contestant(const Compaction *compaction, const json_t *record)
{
    return (record_has_result(record) || record_failed(record)) &&
           selection_has(&compaction->query.selection, record);
}

static Error rank_one(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Compaction *compaction = context;
    if (!is_contestant(compaction, record))
        return success();
    return ranking_add_visited(compaction->ranking, record, &compaction->query.stream);
}

/* Whether those that are kept so far would, on their own, put `best` first and in that order. */
static bool ranks_alike(Arena *arena, const bool *kept, Standing *const *rivals, int count,
                        int best)
{
    Standing **trial = NEW_ARRAY(arena, Standing *, count);
    int size = 0;
    for (int i = 0; i < count; i++)
        if (kept[rivals[i]->order])
            trial[size++] = arena_copy(arena, rivals[i], sizeof(Standing));
    bool alike = order_standings(trial, size) >= best;
    for (int i = 0; alike && i < best; i++)
        alike = trial[i]->order == rivals[i]->order;
    return alike;
}

/* A race's winner decides the places of others, so it stays if they would change without it. */
static void keep_best(Compaction *compaction, Arena *arena, Standing **rivals, int count)
{
    int best = order_standings(rivals, count);
    best = best > compaction->top ? (int)compaction->top : best;
    for (int i = 0; i < best; i++)
        compaction->kept[rivals[i]->order] = true;
    if (ranks_alike(arena, compaction->kept, rivals, count, best))
        return;
    for (int i = 0; i < count; i++)
        compaction->kept[rivals[i]->order] |= rivals[i]->won_race;
    if (ranks_alike(arena, compaction->kept, rivals, count, best))
        return;
    for (int i = 0; i < count; i++)
        compaction->kept[rivals[i]->order] = true;
}

/* Kinds never compete, so each has its own best. Those from a later kiln are not ours to judge. */
static void judge_task(Compaction *compaction, int task)
{
    int count = 0;
    Standing *const *standings = ranking_standings(compaction->ranking, task, &count);
    SCOPED_ARENA(arena);
    Standing **rivals = NEW_ARRAY(&arena, Standing *, count);
    for (int kind = 0; kind < KIND_UNKNOWN; kind++) {
        int size = 0;
        for (int i = 0; i < count; i++)
            if (standings[i]->failed || standings[i]->kind == kind)
                rivals[size++] = standings[i];
        keep_best(compaction, &arena, rivals, size);
    }
    for (int i = 0; i < count; i++)
        if (!standings[i]->failed && standings[i]->kind == KIND_UNKNOWN)
            compaction->kept[standings[i]->order] = true;
}

/* A record keeps its bytes, unless it has to be put on one line or into ASCII. */
static Error copy_record(const Compaction *compaction)
{
    const Stream *stream = &compaction->query.stream;
    if (compaction->replacement.encoding == ENCODING_UTF8 &&
        !memchr(stream->text, '\n', stream->length))
        return replacement_add(&compaction->replacement, stream->text, stream->length);
    size_t length = 0;
    char *line = format_text(stream->text, stream->length, &length);
    Error error = line ? replacement_add(&compaction->replacement, line, length)
                       : failure("cannot write a record as JSON");
    free(line);
    return error;
}

static Error changed(const Compaction *compaction)
{
    return failure("%s changed while it was being read, so it is left as it is",
                   compaction->replacement.path);
}

static Error copy_one(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Compaction *compaction = context;
    if (ranking_check(record).failed) {
        compaction->damaged++;
    } else if (!is_contestant(compaction, record)) {
        compaction->others++;
    } else if (compaction->copied == compaction->ranking->added) {
        return changed(compaction);
    } else if (compaction->kept[compaction->copied++]) {
        compaction->best++;
    } else {
        ++*(record_failed(record) ? &compaction->failed : &compaction->slower);
        return success();
    }
    return copy_record(compaction);
}

static Error copy_damage(const char *text, size_t length, void *context)
{
    Compaction *compaction = context;
    compaction->damaged++;
    return replacement_add(&compaction->replacement, text, length);
}

static Error compact(Compaction *compaction, const char *path, bool strict)
{
    Replacement *replacement = &compaction->replacement;
    TRY(replacement_open(compaction->arena, path, replacement));
    if (replacement->size == 0)
        return success();
    Query *query = &compaction->query;
    const Stream whole = {.files = {&replacement->path, 1, 1},
                          .only = selection_fields(&query->selection),
                          .limit = replacement->size};
    query->stream = whole;
    TRY(query_read(query, rank_one, compaction));
    if (strict && query->stream.damaged > 0)
        return failure("--strict: %s has damaged lines, so it is left as it was", path);
    compaction->kept = NEW_ARRAY(compaction->arena, bool, compaction->ranking->added);
    for (int task = 0; task < compaction->ranking->tasks.count; task++)
        judge_task(compaction, task);

    query->stream = whole;
    query->stream.on_damage = copy_damage;
    TRY(read_records(query->command, &query->stream, copy_one, compaction));
    if (compaction->copied != compaction->ranking->added)
        return changed(compaction);
    return replacement_commit(compaction->arena, replacement);
}

static void print_summary(const Compaction *compaction, const char *path)
{
    const char *name = compaction->query.command->name;
    fprintf(stderr,
            "kiln %s: %s: kept %" PRId64 " best, %" PRId64 " untimed or unselected, %" PRId64
            " unreadable; removed %" PRId64 " slower or superseded, %" PRId64 " failed\n",
            name, path, compaction->best, compaction->others, compaction->damaged,
            compaction->slower, compaction->failed);
    if (compaction->replacement.unwatched)
        fprintf(stderr,
                "kiln %s: %s: cannot see here whether a >> is still writing to it; if "
                "one is, start it again\n",
                name, path);
}

Error compact_databases(const Query *query, int64_t top)
{
    signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is then an error like a full disk */
    const Stream *stream = &query->stream;
    for (int i = 0; i < stream->files.count; i++) {
        SCOPED_ARENA(arena);
        SCOPED_RANKING(ranking);
        Compaction compaction = {*query, top, &arena, .ranking = &ranking};
        Error error = compact(&compaction, stream->files.items[i], stream->strict);
        replacement_close(&compaction.replacement);
        TRY(error);
        print_summary(&compaction, stream->files.items[i]);
    }
    return success();
}
