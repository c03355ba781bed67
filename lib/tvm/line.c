/* Writes a line of Ansor's log. */
#include "base/json.h"
#include "base/text.h"
#include "tvm/formats.h"
#include "tvm/translate.h"

#include <math.h>
#include <stdlib.h>

/* As TVM writes them: six digits, or more if the number needs them. */
static void add_real(Text *text, double number)
{
    int digits = 6;
    while (digits < 17 && strtod(arena_format(text->arena, "%.*g", digits, number), NULL) != number)
        digits++;
    text_add(text, "%.*g", digits, number);
}

/* TVM's reader takes no \u escapes, and flags only as numbers. */
static void add_json(Text *text, const json_t *json)
{
    int64_t whole = 0;
    if (json_is_array(json)) {
        text_add(text, "[");
        for (size_t i = 0; i < json_array_size(json); i++) {
            text_add(text, "%s", i ? ", " : "");
            add_json(text, json_array_get(json, i));
        }
        text_add(text, "]");
    } else if (json_whole(json, &whole)) {
        text_add(text, "%lld", (long long)whole);
    } else if (json_is_real(json)) {
        add_real(text, json_real_value(json));
    } else if (json_is_boolean(json)) {
        text_add(text, "%d", json_is_true(json));
    } else {
        text_add(text, "%s", json ? json_text(text->arena, json, JSON_ENCODE_ANY) : "null");
    }
}

/* Ansor's defaults. */
static json_t *hardware_of(const char *kind, const Target *target)
{
    if (!is_gpu_kind(kind))
        return json_pack("[iiiiiiii]", target ? target->threads : 1, 64, 64, 0, 0, 0, 0, 0);
    return json_pack("[iiiiiiii]", -1, 16, 64, 49152, INT32_MAX, 1024, 8, 32);
}

static json_t *logged_task(Arena *arena, const json_t *logged)
{
    const json_t *named = json_object_get(logged, "hardware_params");
    json_t *hardware = named ? json_array() : hardware_of(target_kind(arena, logged), NULL);
    for (int i = 0; named && i < HARDWARE_COUNT; i++)
        json_array_append(hardware, json_object_get(named, hardware_names[i]));
    const char *host = json_string_value(json_object_get(logged, "target_host"));
    json_t *inputs = json_object_get(logged, "task_input_names");
    return json_pack("[OOosIo]", json_object_get(logged, "workload_key"),
                     json_object_get(logged, "target"), hardware, host ? host : "",
                     (json_int_t)layout_option(logged),
                     inputs ? json_incref(inputs) : json_array());
}

/* The key of a function that is registered under the kernel's name, and takes its params. */
static json_t *own_key(Arena *arena, const Task *task)
{
    Text key = {.arena = arena};
    text_add(&key, "[\"%s\"", task->name);
    for (int i = 0; i < task->workload->params.count; i++) {
        const Param *param = &task->workload->params.items[i];
        text_add(&key, ", ");
        if (!param->is_float)
            text_add(&key, "%lld", (long long)param->integer);
        else if (isinf(param->real)) /* as Python writes it */
            text_add(&key, "%sInfinity", param->real < 0 ? "-" : "");
        else if (param->real == floor(param->real) && fabs(param->real) < 1e16)
            text_add(&key, "%.1f", param->real);
        else
            add_real(&key, param->real);
    }
    text_add(&key, "]");
    return json_string(key.data);
}

/* A key that came from Ansor is kept, since TVM knows the computation by it. */
static json_t *own_task(Arena *arena, const json_t *record, const Task *task, int layout)
{
    const Target *target = &task->target;
    const json_t *logged = has_format(record, "ansor") ? logged_part(record, "task") : NULL;
    json_t *key = json_object_get(logged, "workload_key");
    json_t *inputs = json_object_get(logged, "task_input_names");
    bool gpu = target_is_gpu(target);
    json_t *name =
        gpu ? json_sprintf(
                  "cuda -keys=cuda,gpu -arch=%s -max_num_threads=1024 -thread_warp_size=32",
                  target->cpu)
            : json_sprintf("llvm -keys=%s -mcpu=%s%s -num-cores=%d",
                           same_text(target->arch, "aarch64") ? "arm_cpu,cpu" : "cpu", target->cpu,
                           same_text(target->arch, "aarch64") ? " -mtriple=aarch64-linux-gnu" : "",
                           target->threads);
    return json_pack("[ooosio]", key ? json_incref(key) : own_key(arena, task), name,
                     hardware_of(gpu ? "cuda" : "llvm", target), "", layout,
                     inputs ? json_incref(inputs) : json_array());
}

/* Only real times are written, since TVM would rank any others among them. */
static void add_outcome(Text *text, const json_t *record, bool *timed)
{
    const json_t *result = json_object_get(record, "result");
    const json_t *logged = logged_outcome(record);
    const char *kind = record_text(record, "result", "kind");
    *timed = record_has_result(record) && kind &&
             (same_text(kind, "measured") || same_text(kind, "imported")) &&
             json_is_number(json_object_get(result, "seconds"));
    const json_t *costs = json_object_get(logged, "costs");
    text_add(text, "[[");
    for (size_t i = 0; i < json_array_size(costs); i++) {
        text_add(text, "%s", i ? ", " : "");
        add_real(text, json_number_value(json_array_get(costs, i)));
    }
    if (!costs)
        add_real(text, *timed ? json_number_value(json_object_get(result, "seconds")) : 1e10);
    int64_t error = *timed ? 0 : error_number(record_text(record, "error", "kind"));
    json_whole(json_object_get(logged, "error_no"), &error);
    text_add(text, "], %lld, ", (long long)error);
    add_real(text, json_number_value(json_object_get(logged, "all_cost")));
    double timestamp = logged ? json_number_value(json_object_get(logged, "timestamp"))
                              : parse_time(record_text(record, "result", "at"), 0);
    text_add(text, ", %.0f]", floor(timestamp));
}

/* Whether Ansor's own steps still stand for the record's schedule, on the record's target. */
static bool has_logged_steps(Arena *arena, const json_t *record)
{
    const json_t *logged = logged_part(record, "schedule");
    const char *translated = json_string_value(json_object_get(logged, "translated_to"));
    Strings steps = {0};
    if (!has_format(record, "ansor") || !json_is_array(json_object_get(logged, "steps")))
        return false;
    if (record_steps(arena, record, &steps).failed)
        return !translated;
    return translated && same_text(steps_id(&steps).hex, translated);
}

/* Adds to `steps`, and makes the six fields of the task. */
static Error make_input(Arena *arena, const json_t *record, json_t *steps, json_t **task_fields)
{
    const json_t *logged = logged_part(record, "task");
    bool as_logged = has_logged_steps(arena, record);
    const json_t *workload = json_object_get(json_object_get(record, "task"), "workload");
    if (as_logged && (logged_outcome(record) || !workload)) {
        json_array_extend(steps, json_object_get(logged_part(record, "schedule"), "steps"));
        *task_fields = logged_task(arena, logged);
        return success();
    }
    const Task *task = NULL;
    Strings own = {0};
    int layout = 0;
    TRY(task_from_record(record, &task));
    TRY(record_steps(arena, record, &own));
    TRY(express_in_ansor(arena, task, &own, steps, &layout));
    *task_fields = own_task(arena, record, task, layout);
    return success();
}

Error ansor_line(Arena *arena, const json_t *record, const char *key, const char **line,
                 bool *timed)
{
    bool bare = has_format(record, "ansor") && !json_object_get(record, "schedule");
    json_t *steps = json_array();
    json_t *task = bare ? logged_task(arena, logged_part(record, "task")) : NULL;
    Error error = bare ? success() : make_input(arena, record, steps, &task);
    if (!error.failed && !task)
        error = failure("task.tvm lacks its workload_key or target");
    if (!error.failed && key && json_array_set_new(task, 0, json_string(key)) != 0)
        error = failure("the workload key is not valid UTF-8");
    Text text = {.arena = arena};
    *timed = false;
    if (!error.failed && bare) {
        add_json(&text, task);
    } else if (!error.failed) {
        text_add(&text, "{\"i\": [");
        add_json(&text, task);
        text_add(&text, ", [[], ");
        add_json(&text, steps);
        text_add(&text, "]], \"r\": ");
        add_outcome(&text, record, timed);
        text_add(&text, ", \"v\": \"v0.6\"}");
    }
    *line = text_string(&text);
    json_decref(steps);
    json_decref(task);
    return error;
}
