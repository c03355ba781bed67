#include "tvm/formats.h"

#include "base/text.h"
#include "schedule/step.h"
#include "tvm/key.h"

#include <ctype.h>
#include <time.h>

const char *const hardware_names[HARDWARE_COUNT] = {
    "num_cores",
    "vector_unit_bytes",
    "cache_line_bytes",
    "max_shared_memory_per_block",
    "max_local_memory_per_block",
    "max_threads_per_block",
    "max_vthread_extent",
    "warp_size",
};

enum { UNKNOWN_ERROR = 8 };

/* By TVM's error number. */
static const struct {
    const char *name;
    FaultKind kind;
    PipeStage stage;
    const char *message;
} faults[] = {
    [1] = {"invalid-schedule", FAULT_INVALID_SCHEDULE, PIPE_BUILD, "could not apply the schedule"},
    [2] = {"compile", FAULT_COMPILE, PIPE_BUILD, "could not compile it for the host"},
    [3] = {"compile-device", FAULT_COMPILE_DEVICE, PIPE_BUILD,
           "could not compile it for the device"},
    [4] = {"runtime", FAULT_RUNTIME, PIPE_RUN, "saw it fail as it ran"},
    [5] = {"wrong-answer", FAULT_WRONG_ANSWER, PIPE_RUN, "got a wrong answer"},
    [6] = {"build-timeout", FAULT_BUILD_TIMEOUT, PIPE_BUILD, "ran out of time building it"},
    [7] = {"run-timeout", FAULT_RUN_TIMEOUT, PIPE_RUN, "ran out of time running it"},
    [UNKNOWN_ERROR] = {"unknown", FAULT_UNKNOWN, PIPE_RUN, "could not measure it"},
};

/* MetaSchedule's time for a candidate that failed. */
static const double FAILED_SECONDS = 1e10;

int error_number(const char *kind)
{
    for (int number = 1; kind && number < COUNT(faults); number++) {
        if (same_text(faults[number].name, kind))
            return number;
    }
    return kind && same_text(kind, "rejected") ? 1 : UNKNOWN_ERROR;
}

const json_t *logged_outcome(const json_t *record)
{
    return logged_part(record, record_failed(record) ? "error" : "result");
}

json_t *logged_part(const json_t *record, const char *field)
{
    json_t *part = json_object_get(json_object_get(record, field), "tvm");
    return json_is_object(part) ? part : NULL;
}

bool has_format(const json_t *record, const char *format)
{
    const char *own = json_string_value(json_object_get(logged_part(record, "task"), "format"));
    return own && same_text(own, format);
}

static Strings target_words(Arena *arena, const json_t *logged)
{
    const json_t *target = json_object_get(logged, "target");
    const char *text =
        json_string_value(json_is_object(target) ? json_object_get(target, "kind") : target);
    return split_words(arena, text ? text : "");
}

const char *target_kind(Arena *arena, const json_t *logged)
{
    Strings words = target_words(arena, logged);
    return words.count ? words.items[0] : "";
}

int64_t layout_option(const json_t *logged)
{
    int64_t option = 2; /* as Ansor behaved before its logs had this */
    json_whole(json_object_get(logged, "layout_rewrite_option"), &option);
    return option;
}

bool is_gpu_kind(const char *kind)
{
    const char *kinds[] = {"cuda", "nvptx", "rocm", "opencl", "metal", "vulkan", "webgpu"};
    return is_among(kind, &(Strings){kinds, COUNT(kinds), 0});
}

/* AutoTVM keeps the times of different devices apart. */
static const char *target_model(Arena *arena, const json_t *logged)
{
    Strings words = target_words(arena, logged);
    const char *model = "";
    for (int i = 1; i < words.count; i++) {
        const char *option = words.items[i] + strspn(words.items[i], "-");
        if (strncmp(option, "model=", 6) == 0 && !same_text(option, "model=unknown"))
            return option;
        if (strncmp(option, "device=", 7) == 0)
            model = option;
    }
    return model;
}

/* Records share an id when they would compete in TVM's own look-up. */
static Id task_id(Arena *arena, const json_t *record, const json_t *key)
{
    const json_t *logged = logged_part(record, "task");
    bool by_model = has_format(record, "autotvm");
    json_t *flat = by_model ? json_incref((json_t *)key) : key_flattened(key);
    const char *text = json_text(arena, flat, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(flat);
    return id_of_text(arena_format(
        arena, "tvm\n%s\n%s\n%s\n%s", json_string_value(json_object_get(logged, "format")),
        target_kind(arena, logged), by_model ? target_model(arena, logged) : "", text));
}

/* A task's name must be a C identifier. */
static const char *task_name(Arena *arena, const char *given)
{
    given = given && *given ? given : "task";
    char *name = arena_format(arena, "%s%.*s", isdigit((unsigned char)*given) ? "_" : "",
                              MAX_NAME_LENGTH - 1, given);
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? *at : '_';
    return name;
}

/* Takes over `logged`. Without a name, the task has that in its key. */
static json_t *new_record(Arena *arena, json_t *logged, const char *name)
{
    json_t *key = key_of_task(logged);
    json_t *record =
        json_pack("{s:i, s:{s:s, s:s, s:{}, s:i, s:i, s:o}}", "v", RECORD_VERSION, "task", "id", "",
                  "name", task_name(arena, name ? name : json_string_value(json_array_get(key, 0))),
                  "params", "flops", 0, "weight", 1, "tvm", logged);
    Id id = task_id(arena, record, key);
    json_object_set_new(json_object_get(record, "task"), "id", json_string(id.hex));
    json_decref(key);
    return record;
}

static void set_schedule(json_t *record, const char *name, json_t *value)
{
    json_object_set_new(record, "schedule", json_pack("{s:{s:O}}", "tvm", name, value));
}

static bool are_times(const json_t *costs)
{
    for (size_t i = 0; i < json_array_size(costs); i++) {
        const json_t *cost = json_array_get(costs, i);
        if (!json_is_number(cost) || json_number_value(cost) < 0 || json_number_value(cost) > 1e100)
            return false;
    }
    return json_is_array(costs);
}

/* Takes over `logged`. */
static void set_failure(Arena *arena, json_t *record, int64_t number, const char *why,
                        json_t *logged)
{
    int row = number > 0 && number < COUNT(faults) ? (int)number : UNKNOWN_ERROR;
    record_fail(record, faults[row].stage, faults[row].kind,
                arena_format(arena, "TVM %s", why ? why : faults[row].message));
    json_object_set_new(json_object_get(record, "error"), "tvm", logged);
}

/* Takes over `logged`. */
static void set_result(json_t *record, json_t *logged)
{
    json_t *costs = json_object_get(logged, "costs");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(costs); i++)
        sum += json_number_value(json_array_get(costs, i));
    json_t *result = json_pack("{s:s, s:f, s:O}", "kind", "imported", "seconds",
                               sum / (double)json_array_size(costs), "samples", costs);
    const double end_of_9999 = 253402300799;
    double stamp = json_number_value(json_object_get(logged, "timestamp"));
    time_t moment = stamp > 0 && stamp <= end_of_9999 ? (time_t)stamp : 0;
    struct tm fields;
    char at[32];
    if (moment && gmtime_r(&moment, &fields) && strftime(at, sizeof at, "%FT%TZ", &fields))
        json_object_set_new(result, "at", json_string(at));
    json_object_set_new(result, "tvm", logged);
    json_object_set_new(record, "result", result);
}

/* The outcome that Ansor and AutoTVM share. */
static Error read_outcome(Arena *arena, json_t *outcome, json_t *record)
{
    json_t *costs = NULL;
    json_t *error = NULL;
    json_t *all_cost = NULL;
    json_t *timestamp = NULL;
    int64_t number = 0;
    if (json_unpack(outcome, "[oooo!]", &costs, &error, &all_cost, &timestamp) != 0 ||
        !json_whole(error, &number) || !json_is_number(all_cost) || !json_is_number(timestamp))
        return failure("the result is not [costs, error_no, all_cost, timestamp]");
    if (number == 0 && !are_times(costs))
        return failure("the costs are not a list of times");
    json_t *logged = json_pack("{s:O, s:O, s:O, s:O}", "costs", costs, "error_no", error,
                               "all_cost", all_cost, "timestamp", timestamp);
    if (number == 0 && json_array_size(costs) > 0)
        set_result(record, logged);
    else
        set_failure(arena, record, number, NULL, logged);
    return success();
}

/* The version that a line states can be wrong, so the task's length decides what it has. */
static Error read_search_task(Arena *arena, const json_t *task, json_t *version, json_t **record)
{
    static const struct {
        const char *name;
        json_type type;
    } fields[] = {
        {"workload_key", JSON_STRING},           {"target", JSON_STRING},
        {"hardware_params", JSON_ARRAY},         {"target_host", JSON_STRING},
        {"layout_rewrite_option", JSON_INTEGER}, {"task_input_names", JSON_ARRAY},
    };
    size_t count = json_array_size(task);
    if (count < 2 || count > (size_t)COUNT(fields))
        return failure("an Ansor task has from 2 to %d fields, not %zu", COUNT(fields), count);
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(task, i);
        int64_t number = 0;
        if ((json_whole(value, &number) ? JSON_INTEGER : json_typeof(value)) != fields[i].type)
            return failure("the task's %s has the wrong type", fields[i].name);
    }
    json_t *logged = json_pack("{s:s, s:O*}", "format", "ansor", "version", version);
    for (size_t i = 0; i < count; i++)
        json_object_set(logged, fields[i].name, json_array_get(task, i));
    *record = new_record(arena, logged, NULL);
    if (count == 2)
        return success();
    const json_t *hardware = json_array_get(task, 2);
    json_t *named = json_object();
    json_object_set_new(logged, "hardware_params", named);
    for (size_t i = 0; i < HARDWARE_COUNT; i++) {
        int64_t number = 0;
        if (json_array_size(hardware) != HARDWARE_COUNT ||
            !json_whole(json_array_get(hardware, i), &number))
            return failure("the hardware parameters are not %d whole numbers", HARDWARE_COUNT);
        json_object_set_new(named, hardware_names[i], json_integer(number));
    }
    return success();
}

static Error read_ansor(Arena *arena, json_t *entry, json_t **record)
{
    json_t *task = NULL;
    json_t *stages = NULL;
    json_t *steps = NULL;
    if (json_unpack(entry, "{s:[o[oo!]!]}", "i", &task, &stages, &steps) != 0 ||
        !json_is_array(steps))
        return failure("\"i\" is not Ansor's [task, [[], steps]]");
    TRY(read_search_task(arena, task, json_object_get(entry, "v"), record));
    set_schedule(*record, "steps", steps);
    return read_outcome(arena, json_object_get(entry, "r"), *record);
}

/* jq would round a large index, so that is a string. */
static json_t *exact_index(json_t *index)
{
    json_int_t number = json_integer_value(index);
    return number > INT64_C(1) << 53 ? json_sprintf("%" JSON_INTEGER_FORMAT, number)
                                     : json_incref(index);
}

static json_t *either(const json_t *object, const char *name, const char *older)
{
    json_t *value = json_object_get(object, name);
    return value ? value : json_object_get(object, older);
}

static Error read_autotvm(Arena *arena, json_t *entry, json_t **record)
{
    json_t *input = either(entry, "input", "i");
    json_t *config = json_object_get(entry, "config");
    config = config ? config : json_array_get(input, 5);
    const char *target = NULL;
    const char *name = NULL;
    json_t *arguments = NULL;
    if (json_unpack(input, "[sso]", &target, &name, &arguments) != 0 || !json_is_array(arguments))
        return failure("the input is not AutoTVM's [target, task, args, kwargs]");
    json_t *entity = either(config, "entity", "e");
    if (!json_is_array(entity))
        return failure("the config has no list of entities");
    *record =
        new_record(arena,
                   json_pack("{s:s, s:O*, s:O*, s:s, s:O, s:O*, s:O*, s:s}", "format", "autotvm",
                             "version", either(entry, "version", "v"), "tvm_version",
                             json_object_get(entry, "tvm_version"), "workload_key", name, "args",
                             arguments, "kwargs", json_array_get(input, 3), "workload",
                             json_array_get(input, 4), "target", target),
                   NULL);
    json_t *kept =
        json_pack("{s:o*, s:O*, s:O*, s:O}", "index", exact_index(either(config, "index", "i")),
                  "code_hash", either(config, "code_hash", "c"), "template_key",
                  json_object_get(config, "t"), "entity", entity);
    set_schedule(*record, "config", kept);
    json_decref(kept);
    return read_outcome(arena, either(entry, "result", "r"), *record);
}

static void read_run_times(Arena *arena, json_t *times, const json_t *instructions, json_t *record)
{
    const char *first = json_string_value(json_array_get(json_array_get(instructions, 0), 0));
    bool ran = false;
    for (size_t i = 0; i < json_array_size(times); i++)
        ran = ran || json_number_value(json_array_get(times, i)) != FAILED_SECONDS;
    json_t *logged = json_pack("{s:O}", "costs", times);
    if (!ran)
        set_failure(arena, record, UNKNOWN_ERROR, NULL, logged);
    else if (!first || same_text(first, "EnterPostproc"))
        set_failure(arena, record, 1, "never uses a record whose trace schedules nothing", logged);
    else
        set_result(record, logged);
}

static Error read_metaschedule(Arena *arena, json_t *entry, const json_t *modules, json_t **record)
{
    json_int_t line = 0;
    json_t *trace = NULL;
    json_t *times = NULL;
    json_t *target = NULL;
    json_t *arguments = NULL;
    if (json_unpack(entry, "[I[oooo]]", &line, &trace, &times, &target, &arguments) != 0 ||
        line < 0 || !json_is_array(json_array_get(trace, 0)))
        return failure("not MetaSchedule's [workload, [trace, run_secs, target, args_info]]");
    if (!json_is_null(times) && !are_times(times))
        return failure("run_secs is not a list of times");
    const char *module = json_string_value(json_array_get(modules, (size_t)line));
    if (json_array_size(modules) > 0 && !module)
        return failure("the workload file has no readable line %lld (from 0)", (long long)line);
    /* The module has no name, but a trace starts by looking up one of its blocks. */
    const json_t *instructions = json_array_get(trace, 0);
    const char *block =
        json_string_value(json_array_get(json_array_get(json_array_get(instructions, 0), 2), 0));
    const char *key = module ? module : arena_format(arena, "workload_%lld", (long long)line);
    *record =
        new_record(arena,
                   json_pack("{s:s, s:s, s:I, s:O, s:O}", "format", "metaschedule", "workload_key",
                             key, "workload_line", line, "target", target, "args_info", arguments),
                   block);
    set_schedule(*record, "trace", trace);
    if (!json_is_null(times))
        read_run_times(arena, times, instructions, *record);
    return success();
}

bool is_module_entry(const json_t *entry)
{
    const char *hash = json_string_value(json_array_get(entry, 0));
    const char *module = json_string_value(json_array_get(entry, 1));
    /* An old bare task is also two strings, but a target is short or has spaces. */
    return json_array_size(entry) == 2 && hash && module && *hash &&
           !hash[strspn(hash, "-0123456789")] && strlen(module) >= 8 && !strchr(module, ' ');
}

Error record_from_entry(Arena *arena, json_t *entry, const json_t *modules, json_t **record)
{
    const json_t *input = json_object_get(entry, "i");
    if (json_object_get(entry, "input") || json_is_string(json_array_get(input, 0)))
        return read_autotvm(arena, entry, record);
    if (input)
        return read_ansor(arena, entry, record);
    if (json_is_string(json_array_get(entry, 0)))
        return read_search_task(arena, entry, NULL, record);
    if (json_is_number(json_array_get(entry, 0)))
        return read_metaschedule(arena, entry, modules, record);
    if (json_object_get(entry, "task"))
        return failure("this is a record of kiln's already");
    return failure("not an entry of Ansor, AutoTVM or MetaSchedule");
}
