/* Databases: finding the records in a file, skimming and ranking them, and reading their tasks. */
// folders: database record task target workload store base
// seeds: tests/fixtures/format-1/*.jsonl
#include "database/ranking.h"
#include "fuzzer.h"
#include "record/output.h"
#include "record/skim.h"
#include "task/task.h"

#include <string.h>

static const Command command = {.name = "fuzz"};

typedef struct {
    Stream stream;
    Ranking *ranking;
} Reading;

/* However a record is written, it must read back as what it was. */
static void check_formats(const Stream *stream)
{
    json_error_t problem;
    json_t *original = record_parse(stream->text, stream->length, &problem);
    size_t lengths[2] = {0};
    char *lines[] = {format_line(original, &lengths[0]),
                     format_text(stream->text, stream->length, &lengths[1])};
    for (int i = 0; i < COUNT(lines); i++) {
        REQUIRE(lines[i] && memchr(lines[i], '\n', lengths[i]) == lines[i] + lengths[i] - 1);
        json_t *copy = record_parse(lines[i], lengths[i], &problem);
        REQUIRE(json_equal(original, copy));
        json_decref(copy);
        free(lines[i]);
    }
    json_decref(original);
}

static Error rank_one(Arena *arena, json_t *record, void *context)
{
    (void)arena;
    Reading *reading = context;
    check_formats(&reading->stream);
    if (accepted(ranking_check(record)))
        REQUIRE(accepted(ranking_add_visited(reading->ranking, record, &reading->stream)));
    return success();
}

static Error read_one(Arena *arena, json_t *record, void *context)
{
    (void)context;
    Task task;
    Strings steps = {0};
    json_t *json = json_object_get(record, "task");
    if (json_is_object(json) && accepted(task_from_json(arena, json, &task)))
        task_refresh_record(record, &task);
    if (accepted(record_steps(arena, record, &steps)))
        record_set_steps(record, &steps);
    record_begin(record, PIPE_BUILD);
    return success();
}

static void fetch_ranked(Ranking *ranking)
{
    for (int task = 0; task < ranking->tasks.count; task++) {
        for (int place = 0; place < ranking_count(ranking, task); place++) {
            json_t *record = NULL;
            REQUIRE(accepted(ranking_record(ranking, task, place, &record)));
            REQUIRE(record_has_result(record));
            json_decref(record);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = input_file(data, size);
    Ranking ranking = {0};
    Reading skimming = {{.files = {&path, 1, 1}, .only = ranking_fields}, &ranking};
    bool skimmed = accepted(read_records(&command, &skimming.stream, rank_one, &skimming));
    fetch_ranked(skimming.ranking);
    ranking_free(skimming.ranking);

    Stream parsing = {.files = {&path, 1, 1}};
    bool parsed = accepted(read_records(&command, &parsing, read_one, NULL));
    REQUIRE(skimmed == parsed && skimming.stream.records == parsing.records &&
            skimming.stream.damaged == parsing.damaged);
    return 0;
}
