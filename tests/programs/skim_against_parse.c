/* Damages a record in many seeded ways. Whatever skimming accepts, parsing must accept too, with
 * the same values. Prints how many were accepted and how many refused.
 *
 * Given a database, it prints instead the user CPU time that each way takes to read it. */
#include "base/random.h"
#include "database/ranking.h"
#include "record/output.h"
#include "record/skim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static const char original[] =
    "{\"v\":1,\"task\":{\"name\":\"a\\\"}\\u00e9\",\"workload\":{\"id\":\"inner\"},\"id\":\"t\"},"
    "\"other\":[true,false,null,-0.5e-10,{\"id\":[]},\"\\u0100\\\\\",10e99],\"schedule\":{\"id\":"
    "\"s\"},\"artifact\":null, \"result\":{\"kind\":\"measured\",\"seconds\":1.25e-3}}";

static const json_t *at_path(const json_t *record, const char *path)
{
    const char *dot = strchr(path, '.');
    if (!dot)
        return json_object_get(record, path);
    return json_object_get(json_object_getn(record, path, (size_t)(dot - path)), dot + 1);
}

static bool agree(const json_t *skimmed, const json_t *parsed)
{
    for (const char *const *path = ranking_fields; parsed && *path; path++) {
        const json_t *left = at_path(skimmed, *path);
        const json_t *right = at_path(parsed, *path);
        if ((left || right) && !json_equal(left, right))
            return false;
    }
    return parsed != NULL;
}

/* Replaces, deletes or repeats one byte, and returns the new length. */
static size_t damage(Random *random, char *text, size_t length)
{
    static const char bytes[] = "{}[]\",:\\ 019de.-+u\t\n\x01\x80\xc3";
    size_t position = (size_t)random_below(random, (int64_t)length);
    switch (random_below(random, 3)) {
    case 0:
        text[position] = bytes[random_below(random, sizeof bytes)];
        return length;
    case 1:
        memmove(text + position, text + position + 1, length - position - 1);
        return length - 1;
    default:
        memmove(text + position + 1, text + position, length - position);
        return length + 1;
    }
}

static const char *const ways[] = {"only finding the lines", "skimming", "json_loadb", "respelling",
                                   "json_loadb and json_dumps"};

static Error read_one_way(const Line *line, void *context)
{
    int way = *(const int *)context;
    size_t length = 0;
    json_auto_t *record = way == 1 ? record_skim(line->text, line->length, ranking_fields)
                          : way == 2 || way == 4 ? json_loadb(line->text, line->length, 0, NULL)
                                                 : NULL;
    free(way == 3   ? format_text(line->text, line->length, &length)
         : way == 4 ? json_dumps(record, JSON_COMPACT)
                    : NULL);
    return success();
}

static double user_seconds(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_utime.tv_sec + ((double)usage.ru_utime.tv_usec * 1e-6);
}

static int time_ways(const char *database)
{
    for (int way = 0; way < COUNT(ways); way++) {
        double start = user_seconds();
        if (read_first_lines(database, 0, read_one_way, &way).failed)
            return EXIT_FAILURE;
        printf("%.2f s %s\n", user_seconds() - start, ways[way]);
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return time_ways(argv[1]);
    Random random = random_stream(1, "skim");
    int accepted = 0;
    int refused = 0;
    for (int trial = 0; trial < 30000; trial++) {
        char text[sizeof original + 4];
        size_t length = sizeof original - 1;
        memcpy(text, original, sizeof original);
        for (int count = 0; count < trial % 4; count++)
            length = damage(&random, text, length);
        json_error_t problem;
        json_t *skimmed = record_skim(text, length, ranking_fields);
        json_t *parsed = record_parse(text, length, &problem);
        bool right = skimmed ? agree(skimmed, parsed) : trial % 4 != 0;
        accepted += skimmed != NULL;
        refused += skimmed == NULL;
        json_decref(skimmed);
        json_decref(parsed);
        if (!right) {
            printf("skimming is wrong about %.*s\n", (int)length, text);
            return EXIT_FAILURE;
        }
    }
    printf("%d %d\n", accepted, refused);
    return EXIT_SUCCESS;
}
