#include "task/flags.h"

#include "base/text.h"

Error split_pair(Arena *arena, const char *flag, const char *form, const char *text,
                 NamedChoice *pair)
{
    const char *sign = strchr(text, '=');
    if (!sign || sign == text || !sign[1])
        return failure("%s needs %s, not '%s'", flag, form, text);
    *pair = (NamedChoice){arena_string(arena, text, (size_t)(sign - text)), .text = sign + 1};
    return success();
}

static Error choose_pairs(Arena *arena, const TaskFlags *flags, TaskChoices *choices)
{
    NamedChoice pair = {0};
    for (int i = 0; i < flags->defines.count; i++) {
        TRY(split_pair(arena, "-D", "NAME=VALUE", flags->defines.items[i], &pair));
        Param define = {.name = pair.name};
        if (!param_from_text(pair.text, &define))
            return failure("-D %s needs a 64-bit integer or a float, not '%s'", pair.name,
                           pair.text);
        PUSH(arena, choices->defines, define);
    }
    for (int i = 0; i < flags->inputs.count; i++) {
        TRY(split_pair(arena, "--input", "NAME=FILE.npy", flags->inputs.items[i], &pair));
        PUSH(arena, choices->inputs, pair);
    }
    for (int i = 0; i < flags->sizes.count; i++) {
        TRY(split_pair(arena, "--at", "SIZE=A,B", flags->sizes.items[i], &pair));
        for (char *rest = arena_text(arena, pair.text); rest;) {
            Param value = {0};
            if (!param_from_text(strsep(&rest, ","), &value) || value.is_float)
                return failure("--at %s needs whole numbers between commas, not '%s'", pair.name,
                               pair.text);
            PUSH(arena, pair.values, value.integer);
        }
        PUSH(arena, choices->sizes, pair);
    }
    return success();
}

/* A name, or the JSON that `kiln run --describe` prints on another machine. */
static Error read_target(Arena *arena, const char *text, Target *target)
{
    if (text[0] != '{')
        return target_from_name(arena, text, target);
    json_error_t problem;
    json_auto_t *json = json_loads(text, 0, &problem);
    return json ? target_from_json(arena, json, target)
                : failure("--target is not valid JSON: %s", problem.text);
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
    TRY(choose_pairs(arena, flags, choices));
    return choose_target(arena, flags, choices);
}
