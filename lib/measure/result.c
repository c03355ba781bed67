#include "measure/result.h"

#include "base/random.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

/* Six digits are more than any clock here can vouch for, and keep the lines short. */
static json_t *json_seconds(double seconds)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%.6g", seconds);
    return json_real(strtod(text, NULL));
}

static json_t *json_now(void)
{
    struct timespec now;
    struct tm parts;
    char text[32] = "";
    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    return json_sprintf("%s.%03ldZ", text, now.tv_nsec / 1000000);
}

static json_t *json_host(void)
{
    struct utsname system;
    json_t *name = uname(&system) == 0 ? json_string(system.nodename) : NULL;
    return name ? name : json_string("unknown");
}

static void set_verdict(json_t *record, const Verdict *verdict, json_t *result)
{
    json_object_set_new(record, "result", result);
    if (!verdict->passed) {
        record_fail(record, PIPE_RUN, verdict->kind, verdict->fault.message);
        return;
    }
    json_object_set_new(result, "checked", json_string(verdict->checked));
    json_object_set_new(result, "host", json_host());
    json_object_set_new(result, "at", json_now());
}

void set_checked(json_t *record, const Verdict *verdict)
{
    set_verdict(record, verdict, json_pack("{ss}", "kind", "checked"));
}

void set_measured(json_t *record, const Timing *timing)
{
    json_t *result = json_pack("{ss}", "kind", "measured");
    if (timing->verdict.passed) {
        json_t *samples = json_array();
        for (int i = 0; i < timing->samples.count; i++)
            json_array_append_new(samples, json_seconds(timing->samples.seconds[i]));
        json_object_set_new(result, "seconds", json_seconds(timing->seconds));
        json_object_set_new(result, "samples", samples);
        if (timing->slowdown > 0 && timing->slowdown != 1)
            json_object_set_new(result, "slowdown", json_seconds(timing->slowdown));
        if (timing->cold)
            json_object_set_new(result, timing->cold == COLD_CONSTANTS ? "cold_constants" : "cold",
                                json_true());
    }
    set_verdict(record, &timing->verdict, result);
}

void set_emulated(json_t *record)
{
    const char *kind = record_text(record, "result", "kind");
    if (kind && same_text(kind, "measured"))
        json_object_set_new(json_object_get(record, "result"), "kind", json_string("emulated"));
}

void set_fake(json_t *record, const Task *task, uint64_t seed)
{
    Arena arena = {0};
    Strings steps = {0};
    if (record_steps(&arena, record, &steps).failed)
        steps = (Strings){0};
    Random random =
        random_stream(seed, arena_format(&arena, "%s %s", task->id.hex, steps_id(&steps).hex));
    double speed = pow(10, 9 + (2 * random_unit(&random)));
    double seconds = fmax(task->flops, 100) / speed;
    json_object_set_new(record, "result",
                        json_pack("{ss so s[o] so so}", "kind", "fake", "seconds",
                                  json_seconds(seconds), "samples", json_seconds(seconds), "host",
                                  json_host(), "at", json_now()));
    arena_free(&arena);
}

void set_race(json_t *record, Id race)
{
    json_t *result = json_object_get(record, "result");
    if (result)
        json_object_set_new(result, "race", json_string(race.hex));
}

Id new_race_id(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t unique[] = {now.tv_sec, now.tv_nsec, getpid()};
    return id_of_bytes(unique, sizeof unique);
}
