/* Reads task records as a filter does. For each it prints the task as kiln would write it again,
 * with `same` (whether it is the previous record's very task) and each named input's bytes. */
#include "base/text.h"
#include "task/task.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

static Error add_input(json_t *line, const Task *task, const NamedInput *input)
{
    void *elements = NULL;
    size_t bytes = 0;
    TRY(task_load_input(task, input, &elements, &bytes));
    Arena arena = {0};
    Text hex = {.arena = &arena};
    for (size_t i = 0; i < bytes; i++)
        text_add(&hex, "%02x", ((const unsigned char *)elements)[i]);
    json_object_set_new(line, task->workload->tensors.items[input->tensor].name,
                        json_string(text_string(&hex)));
    arena_free(&arena);
    free(elements);
    return success();
}

static Error replay(const json_t *record, const Task **previous)
{
    const Task *task = NULL;
    TRY(task_from_record(record, &task));
    assert(task);
    json_t *line = json_pack("{s:o, s:b}", "task", task_to_json(task), "same", task == *previous);
    Error error = success();
    for (int i = 0; i < task->inputs.count && !error.failed; i++)
        error = add_input(line, task, &task->inputs.items[i]);
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(line);
    *previous = task;
    return error;
}

int main(void)
{
    const Task *previous = NULL;
    for (;;) {
        json_t *record = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
        if (!record)
            return !feof(stdin);
        Error error = replay(record, &previous);
        json_decref(record);
        if (error.failed) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
    }
}
