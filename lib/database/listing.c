#include "database/listing.h"

#include "record/output.h"

typedef struct {
    Query *query;
    int64_t top;
    bool keep_order, any_untimed;
    Ranking *ranking;
    json_t *written; /* how many records have been passed on, by task id */
} Listing;

static int64_t room_for(const Listing *listing, const char *task)
{
    return listing->top - json_integer_value(json_object_get(listing->written, task));
}

/* What is not to be sorted need not wait for the end of the input. */
static Error pass_on(Listing *listing, const json_t *skimmed)
{
    Query *query = listing->query;
    const char *task = record_text(skimmed, "task", "id");
    int64_t room = room_for(listing, task);
    if (room == 0)
        return success();
    if (query->unseen.count > 0)
        seen_add(&query->seen, skimmed);
    json_object_set_new(listing->written, task, json_integer(listing->top - room + 1));
    return record_write_text(query->stream.text, query->stream.length);
}

static Error take(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Listing *listing = context;
    if (!listing->keep_order && (record_has_result(record) || record_failed(record)))
        return ranking_add_visited(listing->ranking, record, &listing->query->stream);
    if (listing->keep_order || listing->query->unseen.count > 0)
        return pass_on(listing, record);
    listing->any_untimed = true;
    return success();
}

Error list_records(Query *query, int64_t top, bool keep_order)
{
    SCOPED_RANKING(ranking);
    json_auto_t *written = json_object();
    Listing listing = {query, top, keep_order, false, &ranking, written};
    TRY(query_read(query, take, &listing));
    for (int task = 0; task < ranking.tasks.count; task++)
        TRY(ranking_write(&ranking, task, room_for(&listing, ranking.tasks.items[task].id)));
    if (listing.any_untimed && ranking.tasks.count == 0)
        fprintf(stderr, "kiln %s: no record has a time yet ('kiln run' gives them one)\n",
                query->command->name);
    return success();
}
