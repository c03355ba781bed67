#include "tvm/key.h"

#include "base/text.h"
#include "record/skim.h"

json_t *key_pattern(const char *text)
{
    json_error_t problem;
    json_t *key = text[0] == '[' ? record_parse(text, strlen(text), &problem) : NULL;
    return key || text[0] == '[' ? key : json_pack("[s]", text);
}

json_t *key_of_task(const json_t *logged)
{
    json_t *name = json_object_get(logged, "workload_key");
    json_t *arguments = json_object_get(logged, "args");
    json_t *key = json_is_string(name) && !arguments ? key_pattern(json_string_value(name)) : NULL;
    if (key)
        return key;
    key = json_pack("[O?]", name);
    json_array_extend(key, arguments);
    if (json_object_size(json_object_get(logged, "kwargs")) > 0)
        json_array_append(key, json_object_get(logged, "kwargs"));
    return key;
}

static void flatten(const json_t *json, json_t *leaves)
{
    int64_t whole = 0;
    if (json_whole(json, &whole))
        json_array_append_new(leaves, json_integer(whole));
    else if (!json_is_array(json))
        json_array_append(leaves, (json_t *)json);
    for (size_t i = 0; i < json_array_size(json); i++)
        flatten(json_array_get(json, i), leaves);
}

json_t *key_flattened(const json_t *key)
{
    json_t *leaves = json_array();
    flatten(key, leaves);
    return leaves;
}

Integers key_numbers(Arena *arena, const json_t *key)
{
    Integers numbers = {0};
    json_t *leaves = key_flattened(key);
    for (size_t i = 0; i < json_array_size(leaves); i++) {
        if (json_is_integer(json_array_get(leaves, i)))
            PUSH(arena, numbers, json_integer_value(json_array_get(leaves, i)));
    }
    json_decref(leaves);
    return numbers;
}

bool key_matches(const json_t *key, const json_t *pattern)
{
    json_t *leaves = key_flattened(key);
    json_t *wanted = key_flattened(pattern);
    bool matches = true;
    for (size_t i = 0; matches && i < json_array_size(wanted); i++)
        matches = json_equal(json_array_get(leaves, i), json_array_get(wanted, i));
    json_decref(leaves);
    json_decref(wanted);
    return matches;
}

static bool are_params(const Integers *numbers, const Workload *workload)
{
    int next = 0;
    for (int i = 0; i < workload->params.count && next < numbers->count; i++) {
        const Param *param = &workload->params.items[i];
        if (!param->is_float && param->integer != numbers->items[next++])
            return false;
    }
    return next > 0;
}

static bool has_shape(const Tensor *tensor, const int64_t *shape, int rank)
{
    for (int i = 0; i < rank && rank == tensor->rank; i++) {
        if (tensor->axes[i].bound != shape[i])
            return false;
    }
    return rank == tensor->rank;
}

/* Whether the numbers are the shapes of all tensors that a caller passes, in any order. */
static bool are_shapes(const Integers *numbers, const Workload *workload)
{
    bool taken[MAX_TENSORS] = {0};
    for (int next = 0; next < numbers->count;) {
        int found = -1;
        for (int i = 0; i < workload->tensors.count; i++) {
            const Tensor *tensor = &workload->tensors.items[i];
            if (!taken[i] && tensor->role != ROLE_LET && tensor->rank <= numbers->count - next &&
                has_shape(tensor, numbers->items + next, tensor->rank) &&
                (found < 0 || tensor->rank > workload->tensors.items[found].rank))
                found = i;
        }
        if (found < 0)
            return false;
        taken[found] = true;
        next += workload->tensors.items[found].rank;
    }
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        if (!taken[i] && tensor->role != ROLE_LET && tensor->rank > 0)
            return false;
    }
    return numbers->count > 0;
}

static bool is_mentioned(const Workload *workload, int64_t number)
{
    bool found = number == 1;
    for (int i = 0; i < workload->params.count; i++)
        found |= workload->params.items[i].integer == number;
    return found;
}

/* For a key with tensors among its arguments: 0 unless the workload has each of their shapes, and
 * 2 if its params also have the other numbers, such as strides. */
static int fit_tensors(Arena *arena, const json_t *key, const Workload *workload)
{
    int tensors = 0;
    bool mentioned = true;
    for (size_t i = 1; i < json_array_size(key); i++) {
        const json_t *argument = json_array_get(key, i);
        const char *tag = json_string_value(json_array_get(argument, 0));
        Integers numbers = key_numbers(arena, argument);
        if (tag && same_text(tag, "TENSOR")) {
            bool found = false;
            for (int j = 0; j < workload->tensors.count; j++)
                found |= has_shape(&workload->tensors.items[j], numbers.items, numbers.count);
            if (!found)
                return 0;
            tensors++;
            continue;
        }
        for (int j = 0; j < numbers.count; j++)
            mentioned = mentioned && is_mentioned(workload, numbers.items[j]);
    }
    return tensors == 0 ? 0 : 1 + mentioned;
}

int key_fit(Arena *arena, const json_t *key, const Workload *workload)
{
    Integers numbers = key_numbers(arena, key);
    const char *name = json_string_value(json_array_get(key, 0));
    int fit = are_params(&numbers, workload) || are_shapes(&numbers, workload)
                  ? 2
                  : fit_tensors(arena, key, workload);
    return fit == 0 ? 0 : (2 * fit) + (name && same_text(name, workload->name));
}
