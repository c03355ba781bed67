/* kiln task: workloads in, a task record out for each. */
#include "base/options.h"
#include "record/record.h"
#include "task/flags.h"

/* Nothing is written unless every workload is good. */
static Error write_tasks(Arena *arena, const Strings *paths, const TaskChoices *choices)
{
    json_auto_t *records = json_array();
    TRY(make_task_records(arena, paths, choices, records));
    for (size_t i = 0; i < json_array_size(records); i++)
        TRY(record_write(json_array_get(records, i)));
    return success();
}

int main(int argc, char **argv)
{
    TaskFlags flags = {.target = "host", .threads = -1};
    TaskChoices choices = {.weight = 1};
    const Option options[] = {
        {"D", .texts = &flags.defines, .value = "NAME=VALUE",
         .help = "override a param, or the bound of a size"},
        {"target", .text = &flags.target, .value = "T",
         .help = "host (default), or a CPU such as x86-64-v3 or znver4"},
        {"threads", .integer = &flags.threads, .value = "N",
         .help = "threads for the kernel (default: all that this process may use)"},
        {"key", .texts = &flags.keys, .value = "K",
         .help = "add a key to the target, for templates to ask for"},
        {"input", .texts = &flags.inputs, .value = "NAME=FILE.npy",
         .help = "test data for an input or constant"},
        {"at", .texts = &flags.sizes, .value = "SIZE=A,B",
         .help = "values of a size to tune for (default: its bound)"},
        {"name", .text = &choices.name, .value = "NAME", .help = "the exported kernel's name"},
        {"weight", .number = &choices.weight, .value = "W",
         .help = "how much the task counts among others (default 1)"},
        {"exact", .flag = &choices.exact, .help = "forbid algorithms that assume finite data"},
        {0},
    };
    const Command command = {
        "task", "WORKLOAD.kiln...", "Checks each workload and writes its task record.",
        "kiln task examples/matmul.kiln -D M=1024 | kiln sample -n 200", options};
    SCOPED_ARENA(arena);
    Strings paths = {0};
    int status = 0;
    if (!parse_options(&arena, &command, argc, argv, &paths, &status))
        return status;
    Error misuse = choose_task(&arena, &flags, &paths, &choices);
    return misuse.failed ? usage_error(&command, "%s", misuse.message)
                         : exit_status(&command, write_tasks(&arena, &paths, &choices));
}
