/* A task as JSON that survives jq, which holds every number as a double and writes 1.0 as 1. */
#include "task/task.h"

#include <inttypes.h>
#include <math.h>

static const int64_t exact_in_jq = (int64_t)1 << 53;

static json_t *number_to_json(double number)
{
    bool whole = number == floor(number) && fabs(number) < 0x1p63;
    return whole ? json_integer((json_int_t)number) : json_real(number);
}

/* What jq would change is a string, in the form that -D takes. */
static json_t *param_to_json(const Param *param)
{
    if (!param->is_float)
        return -exact_in_jq < param->integer && param->integer < exact_in_jq
                   ? json_integer(param->integer)
                   : json_sprintf("%" PRId64, param->integer);
    if (isinf(param->real))
        return json_string(param->real < 0 ? "-inf" : "inf");
    if (fabs(param->real) >= (double)exact_in_jq || (param->real == 0 && signbit(param->real)))
        return json_sprintf("%.16e", param->real);
    return json_real(param->real);
}

static void set_unless_empty(json_t *json, const char *key, json_t *value)
{
    if (json_object_size(value) + json_array_size(value) > 0)
        json_object_set(json, key, value);
    json_decref(value);
}

static void set_params(json_t *json, const Workload *workload)
{
    json_t *params = json_object();
    json_t *floats = json_array();
    for (int i = 0; i < workload->params.count; i++) {
        const Param *param = &workload->params.items[i];
        json_object_set_new(params, param->name, param_to_json(param));
        if (param->is_float)
            json_array_append_new(floats, json_string(param->name));
    }
    json_object_set_new(json, "params", params);
    set_unless_empty(json, "float_params", floats);
}

static void set_sizes(json_t *json, const Task *task)
{
    json_t *bounds = json_object();
    json_t *at = json_object();
    for (int i = 0; i < task->workload->sizes.count; i++) {
        const Size *size = &task->workload->sizes.items[i];
        json_t *values = json_array();
        int64_t highest = -1; /* each size's values first come in rising order */
        for (int point = 0; point < task->point_count; point++) {
            if (task->points[point][i] > highest) {
                highest = task->points[point][i];
                json_array_append_new(values, json_integer(highest));
            }
        }
        json_object_set_new(bounds, size->name, json_integer(size->bound));
        json_object_set_new(at, size->name, values);
    }
    set_unless_empty(json, "sizes", bounds);
    set_unless_empty(json, "at", at);
}

static bool set_inputs(json_t *json, const Task *task)
{
    json_t *inputs = json_object();
    for (int tensor = 0; tensor < task->workload->tensors.count; tensor++) {
        const NamedInput *input = task_input_for(task, tensor);
        if (input)
            json_object_set_new(
                inputs, task->workload->tensors.items[tensor].name,
                json_pack("{s:s, s:s}", "path", input->path, "hash", input->hash.hex));
    }
    bool complete = json_object_size(inputs) == (size_t)task->inputs.count;
    set_unless_empty(json, "inputs", inputs);
    return complete;
}

json_t *task_to_json(const Task *task)
{
    const Workload *workload = task->workload;
    json_auto_t *json = json_pack("{s:s, s:s}", "id", task->id.hex, "name", task->name);
    set_params(json, workload);
    set_sizes(json, task);
    bool complete = set_inputs(json, task);
    if (task->cold_constants)
        json_object_set_new(json, "cold_constants", json_true());
    json_t *cold = json_array();
    for (int i = 0; i < workload->tensors.count; i++) {
        if (task->cold_inputs >> i & 1)
            json_array_append_new(cold, json_string(workload->tensors.items[i].name));
    }
    set_unless_empty(json, "cold_inputs", cold);
    if (task->packing != PACKING_FREE)
        json_object_set_new(json, "packing", json_string(packing_names[task->packing]));
    if (task->exact)
        json_object_set_new(json, "exact", json_true());
    json_object_set_new(json, "flops", number_to_json(task->flops));
    json_object_set_new(json, "weight", number_to_json(task->weight));
    complete &=
        json_object_set_new(json, "workload",
                            json_pack("{s:s, s:s, s:s}", "id", workload->id.hex, "family",
                                      workload->family.hex, "source", workload->source)) == 0;
    json_object_set_new(json, "target", target_to_json(&task->target));
    return complete ? json_incref(json) : NULL;
}

void task_refresh_record(json_t *record, const Task *task)
{
    json_t *json = json_object_get(record, "task");
    json_t *workload = json_object_get(json, "workload");
    json_object_set_new(json, "id", json_string(task->id.hex));
    json_object_set_new(json, "flops", number_to_json(task->flops));
    json_object_set_new(workload, "id", json_string(task->workload->id.hex));
    json_object_set_new(workload, "family", json_string(task->workload->family.hex));
}
