/* kiln extract: an ONNX network in, a task record out for each of its distinct kernels. */
#include "onnx/import.h"
#include "record/record.h"

static Error extract(Arena *arena, const Command *command, const NetworkFlags *flags,
                     const Strings *shown)
{
    Text text = {.arena = arena};
    Network network = {0};
    Error error = load_network(arena, command, flags, shown, &text, &network);
    fputs(text_string(&text), stdout);
    for (int i = 0; i < network.tasks.count && shown->count == 0 && !error.failed; i++) {
        json_auto_t *record = network_task_record(&network, &network.tasks.items[i]);
        error = record_write(record);
    }
    return error;
}

int main(int argc, char **argv)
{
    NetworkFlags flags = NETWORK_DEFAULTS;
    Strings shown = {0};
    const Option options[] = {
        NETWORK_OPTIONS(flags),
        {"after", .texts = &shown, .value = "PASS",
         .help = "print the graph as this pass leaves it, and no tasks; may be repeated"},
        {0},
    };
    const Command command = {
        "extract", "MODEL.onnx",
        "Writes a task record for each distinct kernel of a network. A task's weight is its "
        "number\n"
        "of calls.",
        "kiln extract model.onnx -D sequence_length=128 | kiln tune --time 120 --db db.jsonl",
        options};
    SCOPED_ARENA(arena);
    Strings operands = {0};
    int status = 0;
    if (!parse_options(&arena, &command, argc, argv, &operands, &status))
        return status;
    Error misuse = choose_network(&arena, &operands, &flags);
    return misuse.failed ? usage_error(&command, "%s", misuse.message)
                         : exit_status(&command, extract(&arena, &command, &flags, &shown));
}
