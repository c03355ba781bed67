/* Named inputs. The hash and the store's entry are of the elements as a kernel takes them, so the
 * same array is the same input in any byte order or layout. */
#include "task/task.h"

#include "base/text.h"
#include "store/store.h"
#include "task/npy.h"

#include <stdio.h>
#include <stdlib.h>

const NamedInput *task_input_for(const Task *task, int tensor)
{
    for (int i = 0; i < task->inputs.count; i++)
        if (task->inputs.items[i].tensor == tensor)
            return &task->inputs.items[i];
    return NULL;
}

static Error keep_in_store(Arena *arena, Id hash, const void *elements, size_t bytes)
{
    const char *path = NULL;
    TRY(store_path(arena, hash, INPUT_SUFFIX, &path));
    return store_write(arena, path, elements, bytes);
}

/* NULL unless the store has the input, undamaged. */
static void *load_from_store(Arena *arena, Id hash, size_t bytes)
{
    const char *path = NULL;
    if (store_path(arena, hash, INPUT_SUFFIX, &path).failed || !store_has(path))
        return NULL;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    void *elements = malloc(bytes + 1);
    bool intact = elements && fread(elements, 1, bytes, file) == bytes &&
                  same_text(id_of_bytes(elements, bytes).hex, hash.hex);
    fclose(file);
    if (intact)
        return elements;
    free(elements);
    return NULL;
}

Error task_add_input(Arena *arena, Task *task, const char *tensor_name, const char *path)
{
    const Workload *workload = task->workload;
    int tensor = workload_tensor(workload, tensor_name);
    if (tensor < 0 || workload->tensors.items[tensor].body)
        return failure("--input %s: the workload has no input or constant of that name",
                       tensor_name);
    if (task_input_for(task, tensor))
        return failure("--input %s is given twice", tensor_name);
    void *elements = NULL;
    size_t bytes = 0;
    TRY(npy_read(path, workload, &workload->tensors.items[tensor], &elements, &bytes));
    NamedInput input = {tensor, path, id_of_bytes(elements, bytes)};
    Error error = keep_in_store(arena, input.hash, elements, bytes);
    free(elements);
    TRY(error);
    char *absolute = realpath(path, NULL); /* a pipe has none, and lives on in the store alone */
    input.path = arena_format(arena, "%s", absolute ? absolute : path);
    free(absolute);
    PUSH(arena, task->inputs, input);
    return success();
}

static Error load_from_path(Arena *arena, const Task *task, const NamedInput *input,
                            void **elements, size_t *bytes)
{
    const Tensor *tensor = &task->workload->tensors.items[input->tensor];
    TRY(npy_read(input->path, task->workload, tensor, elements, bytes));
    if (!same_text(id_of_bytes(*elements, *bytes).hex, input->hash.hex)) {
        free(*elements);
        *elements = NULL;
        return failure("%s has changed since the task was made", input->path);
    }
    keep_in_store(arena, input->hash, *elements, *bytes); /* only a cache, so it may fail */
    return success();
}

Error task_load_input(const Task *task, const NamedInput *input, void **elements, size_t *bytes)
{
    const Tensor *tensor = &task->workload->tensors.items[input->tensor];
    SCOPED_ARENA(arena);
    *bytes =
        (size_t)(tensor_elements(task->workload, tensor, NULL) * type_info[tensor->type].bytes);
    *elements = load_from_store(&arena, input->hash, *bytes);
    Error error = *elements ? success() : load_from_path(&arena, task, input, elements, bytes);
    if (error.failed)
        return failure("the input `%s` is not in the store, and %s; give it to `kiln task --input` "
                       "again",
                       tensor->name, error.message);
    return success();
}
