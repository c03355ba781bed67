/* Users edit tasks with jq, so nothing here is taken on trust. */
#include "task/task.h"

#include "base/json.h"
#include "base/text.h"

typedef LIST(Param) Params;

/* A field that is missing or null is not in use. */
static json_t *optional(const json_t *json, const char *key)
{
    json_t *value = json_object_get(json, key);
    return json_is_null(value) ? NULL : value;
}

static Error optional_object(const json_t *json, const char *key, json_t **object)
{
    *object = optional(json, key);
    return !*object || json_is_object(*object) ? success()
                                               : failure("task.%s must be an object", key);
}

static Error read_defines(Arena *arena, json_t *json, const char *field, Params *defines)
{
    json_t *values = NULL;
    TRY(optional_object(json, field, &values));
    if (json_object_size(values) > MAX_PARAMS)
        return failure("task.%s has more than %d values", field, MAX_PARAMS);
    Strings floats = strings_from_json(arena, json_object_get(json, "float_params"));
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (values, name, value) {
        Param param = {.name = name};
        if (json_is_number(value)) {
            param.is_float = is_among(name, &floats) || !json_whole(value, &param.integer);
            param.real = param.is_float ? json_number_value(value) : 0;
        } else if (!json_is_string(value) || !param_from_text(json_string_value(value), &param)) {
            return failure("task.%s.%s must be a number", field, name);
        }
        PUSH(arena, *defines, param);
    }
    return success();
}

static Error read_workload(Arena *arena, json_t *json, Task *task)
{
    const char *source =
        json_string_value(json_object_get(json_object_get(json, "workload"), "source"));
    const char *name = json_string_value(json_object_get(json, "name"));
    if (!source && optional(json, "tvm"))
        return failure("the record comes from a log of TVM's, which lacks the workload: give one "
                       "to 'kiln import' with --workload or --map");
    if (!source)
        return failure("the task has no workload.source");
    if (optional(json, "name") && (!name || !is_kernel_name(name)))
        return failure("task.name must be a C identifier of at most %d characters",
                       MAX_NAME_LENGTH);
    Params defines = {0};
    TRY(read_defines(arena, json, "params", &defines));
    TRY(read_defines(arena, json, "sizes", &defines));
    Workload *workload = NULL;
    TRY(workload_parse(arena, name ? name : "kernel", source, defines.items, defines.count,
                       &workload));
    if (name)
        workload->name = arena_text(arena, name);
    task->name = workload->name;
    task->workload = workload;
    return success();
}

static Error read_at(Arena *arena, json_t *json, const Workload *workload,
                     SizeValues values[MAX_SIZES])
{
    json_t *at = NULL;
    TRY(optional_object(json, "at", &at));
    const char *name = NULL;
    const json_t *list = NULL;
    json_object_foreach (at, name, list) {
        int size = workload_size(workload, name);
        if (size < 0)
            return failure("task.at.%s is not a size of the workload", name);
        bool valid = json_is_array(list);
        for (size_t i = 0; valid && i < json_array_size(list); i++) {
            int64_t value = 0;
            valid = json_whole(json_array_get(list, i), &value);
            PUSH(arena, values[size], value);
        }
        if (!valid)
            return failure("task.at.%s must be an array of whole numbers", name);
    }
    return success();
}

static Error read_input(Arena *arena, const char *name, const json_t *json, Task *task)
{
    NamedInput input = {.tensor = workload_tensor(task->workload, name)};
    if (input.tensor < 0 || task->workload->tensors.items[input.tensor].body)
        return failure("task.inputs.%s is not an input or constant of the workload", name);
    const char *path = json_string_value(json_object_get(json, "path"));
    const char *hash = json_string_value(json_object_get(json, "hash"));
    size_t digits = sizeof input.hash.hex - 1;
    if (!path || !hash || strspn(hash, "0123456789abcdef") != digits || hash[digits])
        return failure("task.inputs.%s must have a `path`, and a `hash` of %zu hex digits", name,
                       digits);
    input.path = arena_text(arena, path);
    memcpy(input.hash.hex, hash, sizeof input.hash.hex);
    /* In the order of the tensors, whatever order jq left them in. */
    PUSH(arena, task->inputs, input);
    NamedInput *slot = &task->inputs.items[task->inputs.count - 1];
    for (; slot > task->inputs.items && slot[-1].tensor > input.tensor; slot--)
        *slot = slot[-1];
    *slot = input;
    return success();
}

Error task_from_json(Arena *arena, json_t *json, Task *task)
{
    const json_t *weight = optional(json, "weight");
    const json_t *exact = optional(json, "exact");
    *task = (Task){.weight = weight ? json_number_value(weight) : 1, .exact = json_is_true(exact)};
    task->cold_constants = json_is_true(optional(json, "cold_constants"));
    if (task->weight <= 0)
        return failure("task.weight must be a number above 0");
    if (exact && !json_is_boolean(exact))
        return failure("task.exact must be true or false");
    const json_t *packing = optional(json, "packing");
    while (packing && !(json_is_string(packing) &&
                        same_text(json_string_value(packing), packing_names[task->packing]))) {
        if (++task->packing == PACKING_COUNT)
            return failure("task.packing must be free, narrow or shared");
    }
    TRY(read_workload(arena, json, task));
    TRY(target_from_json(arena, json_object_get(json, "target"), &task->target));
    json_t *listed = optional(json, "cold_inputs");
    if (listed && !json_is_array(listed))
        return failure("task.cold_inputs must be a list of names");
    Strings cold = strings_from_json(arena, listed);
    for (int i = 0; i < cold.count; i++) {
        int tensor = workload_tensor(task->workload, cold.items[i]);
        if (tensor < 0 || task->workload->tensors.items[tensor].role != ROLE_INPUT)
            return failure("task.cold_inputs names '%s', which is no input", cold.items[i]);
        task->cold_inputs |= (TensorSet)1 << tensor;
    }
    json_t *inputs = NULL;
    TRY(optional_object(json, "inputs", &inputs));
    const char *name = NULL;
    const json_t *input = NULL;
    json_object_foreach (inputs, name, input)
        TRY(read_input(arena, name, input, task));
    SizeValues values[MAX_SIZES] = {{0}};
    TRY(read_at(arena, json, task->workload, values));
    return task_finish(arena, task, values);
}
