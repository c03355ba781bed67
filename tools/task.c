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
        TASK_OPTIONS(flags, choices),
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
