#include "record/embed.h"

#include "base/base64.h"
#include "base/file.h"
#include "store/store.h"
#include "task/task.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_LIBRARY = 1 << 30 };

/* An id names a file in the store, so nothing else may pass for one. */
static Error entry_path(Arena *arena, const char *field, const char *text, const char *suffix,
                        const char **path)
{
    Id id = {0};
    size_t length = strlen(text);
    if (length == 0 || length >= sizeof id.hex || strspn(text, "0123456789abcdef") != length)
        return failure("%s '%.64s' is not an id", field, text);
    memcpy(id.hex, text, length);
    return store_path(arena, id, suffix, path);
}

static Error store_decoded(Arena *arena, const char *field, const char *text, const char *path)
{
    void *bytes;
    size_t length;
    Error error = base64_decode(arena, text, &bytes, &length);
    if (error.failed)
        return failure("%s is damaged: %s", field, error.message);
    return store_write(arena, path, bytes, length);
}

Error find_artifact(Arena *arena, const json_t *record, const char **path)
{
    const char *name = record_text(record, "artifact", "id");
    if (!name)
        return failure("the record has no artifact; pass it through `kiln build` first");
    TRY(entry_path(arena, "artifact.id", name, ".so", path));
    if (store_has(*path))
        return success();
    const char *code = record_text(record, "artifact", "code");
    if (!code)
        return failure("artifact %s is missing from the store; run `kiln build` again, with "
                       "--embed if that is on another machine",
                       name);
    return store_decoded(arena, "artifact.code", code, *path);
}

Error embed_code(Arena *arena, json_t *record)
{
    if (record_text(record, "artifact", "code"))
        return success();
    const char *path;
    char *library;
    size_t length;
    TRY(find_artifact(arena, record, &path));
    TRY(file_read(arena, path, LARGEST_LIBRARY, &library, &length));
    json_object_set_new(json_object_get(record, "artifact"), "code",
                        json_string(base64_encode(arena, library, length)));
    return success();
}

Error embed_inputs(Arena *arena, json_t *record)
{
    const Task *task;
    TRY(task_from_record(record, &task));
    json_t *artifact = json_object_get(record, "artifact");
    for (int i = 0; i < task->inputs.count; i++) {
        const NamedInput *input = &task->inputs.items[i];
        const char *name = task->workload->tensors.items[input->tensor].name;
        if (record_text(artifact, "inputs", name))
            continue;
        void *elements;
        size_t bytes;
        TRY(task_load_input(task, input, &elements, &bytes));
        if (!json_is_object(json_object_get(artifact, "inputs")))
            json_object_set_new(artifact, "inputs", json_object());
        json_object_set_new(json_object_get(artifact, "inputs"), name,
                            json_string(base64_encode(arena, elements, bytes)));
        free(elements);
    }
    return success();
}

Error unpack_inputs(Arena *arena, const json_t *record)
{
    const json_t *named = record_value(record, "task", "inputs");
    const char *name;
    const json_t *text;
    json_object_foreach (record_value(record, "artifact", "inputs"), name, text) {
        const char *hash = record_text(named, name, "hash");
        if (!hash || !json_is_string(text))
            continue;
        const char *path;
        TRY(entry_path(arena, "an input's hash", hash, INPUT_SUFFIX, &path));
        if (!store_has(path))
            TRY(store_decoded(arena, "artifact.inputs", json_string_value(text), path));
    }
    return success();
}

void drop_embedded(json_t *record)
{
    json_t *artifact = json_object_get(record, "artifact");
    json_object_del(artifact, "code");
    json_object_del(artifact, "inputs");
}
