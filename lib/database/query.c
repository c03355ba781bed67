#include "database/query.h"

#include "database/ranking.h"

#include <errno.h>
#include <unistd.h>

typedef struct {
    Query *query;
    RecordVisitor *visit;
    void *context;
    bool any_selected;
} Reading;

static Error remember(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Query *query = context;
    if (selection_has(&query->selection, record))
        seen_add(&query->seen, record);
    return success();
}

static Error read_databases(Query *query)
{
    for (int index = 0; index < query->unseen.count; index++) {
        const char **path = &query->unseen.items[index];
        if (access(*path, F_OK) != 0 && errno == ENOENT)
            continue;
        Stream database = {.files = {path, 1, 1},
                           .only = selection_fields(&query->selection),
                           .may_be_unreadable = true};
        TRY(read_records(query->command, &database, remember, query));
        query->stream.damaged += query->stream.strict ? database.damaged : 0;
    }
    return success();
}

static Error filter(Arena *arena, json_t *record, void *context)
{
    Reading *reading = context;
    Query *query = reading->query;
    Error error = ranking_check(record);
    if (error.failed)
        return skip_record(query->command, &query->stream, error.message);
    Strings steps = {0};
    if (query->recompute_ids && !record_steps(arena, record, &steps).failed)
        record_set_steps(record, &steps);
    if (!selection_has(&query->selection, record))
        return success();
    reading->any_selected = true;
    return seen_has(&query->seen, record) ? success()
                                          : reading->visit(arena, record, reading->context);
}

Error query_read(Query *query, RecordVisitor *visit, void *context)
{
    Reading reading = {query, visit, context, false};
    if (!query->stream.only)
        query->stream.only = selection_fields(&query->selection);
    Error error = read_databases(query);
    if (!error.failed)
        error = read_records(query->command, &query->stream, filter, &reading);
    seen_free(&query->seen);
    if (!error.failed && !reading.any_selected && query->stream.records > 0 && query->warns_of_none)
        fprintf(stderr, "kiln %s: no record is of that task, workload and target\n",
                query->command->name);
    return error;
}
