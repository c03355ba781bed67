#include "task/flags.h"

#include "base/text.h"

static Error split_pair(Arena *arena, const char *flag, const char *form, const char *pair,
                        const char **name, const char **value)
{
    const char *sign = strchr(pair, '=');
    if (!sign || sign == pair || !sign[1])
        return failure("%s needs %s, not '%s'", flag, form, pair);
    *name = arena_string(arena, pair, (size_t)(sign - pair));
    *value = sign + 1;
    return success();
}

static Error choose_define(Arena *arena, const char *pair, TaskChoices *choices)
{
    Param define = {0};
    const char *value = NULL;
    TRY(split_pair(arena, "-D", "NAME=VALUE", pair, &define.name, &value));
    if (!param_from_text(value, &define))
        return failure("-D %s needs a 64-bit integer or a float, not '%s'", define.name, value);
    PUSH(arena, choices->defines, define);
    return success();
}

static Error choose_input(Arena *arena, const char *pair, TaskChoices *choices)
{
    InputChoice input = {0};
    TRY(split_pair(arena, "--input", "NAME=FILE.npy", pair, &input.name, &input.path));
    PUSH(arena, choices->inputs, input);
    return success();
}

static Error choose_size(Arena *arena, const char *pair, TaskChoices *choices)
{
    SizeChoice size = {0};
    const char *list = NULL;
    TRY(split_pair(arena, "--at", "SIZE=A,B", pair, &size.name, &list));
    for (char *rest = arena_text(arena, list); rest;) {
        Param value = {0};
        if (!param_from_text(strsep(&rest, ","), &value) || value.is_float)
            return failure("--at %s needs whole numbers between commas, not '%s'", size.name, list);
        PUSH(arena, size.values, value.integer);
    }
    PUSH(arena, choices->sizes, size);
    return success();
}

/* A name, or the JSON that `kiln run --describe` prints on another machine. */
static Error read_target(Arena *arena, const char *text, Target *target)
{
    if (text[0] != '{')
        return target_from_name(arena, text, target);
    json_error_t problem;
    json_t *json = json_loads(text, 0, &problem);
    Error error = json ? target_from_json(arena, json, target)
                       : failure("--target is not valid JSON: %s", problem.text);
    json_decref(json);
    return error;
}

static Error choose_target(Arena *arena, const TaskFlags *flags, TaskChoices *choices)
{
    TRY(read_target(arena, flags->target, &choices->target));
    choices->for_host = same_text(flags->target, "host");
    if (flags->threads == 0 || flags->threads > MAX_THREADS)
        return failure("--threads needs a number from 1 to %d", MAX_THREADS);
    if (flags->threads > 0)
        choices->target.threads = (int)flags->threads;
    for (int i = 0; i < flags->keys.count; i++)
        TRY(target_add_key(arena, &choices->target, flags->keys.items[i]));
    return success();
}

Error choose_task(Arena *arena, const TaskFlags *flags, const Strings *paths, TaskChoices *choices)
{
    if (paths->count == 0)
        return failure("name a workload file, or - for stdin");
    if (choices->name && !is_kernel_name(choices->name))
        return failure("--name needs a C identifier of at most %d characters, not '%s'",
                       MAX_NAME_LENGTH, choices->name);
    if (choices->name && paths->count > 1)
        return failure("--name names one kernel, and there are %d workloads", paths->count);
    if (choices->weight > 1e15) /* jq would not keep a larger one */
        return failure("--weight needs a number up to 1e15");
    for (int i = 0; i < flags->defines.count; i++)
        TRY(choose_define(arena, flags->defines.items[i], choices));
    for (int i = 0; i < flags->inputs.count; i++)
        TRY(choose_input(arena, flags->inputs.items[i], choices));
    for (int i = 0; i < flags->sizes.count; i++)
        TRY(choose_size(arena, flags->sizes.items[i], choices));
    return choose_target(arena, flags, choices);
}
