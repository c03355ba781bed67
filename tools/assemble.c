/* kiln assemble: an ONNX network and a record for each of its tasks in, a checked library out. */
#include "base/lock.h"
#include "network/assembly.h"
#include "onnx/import.h"

static Error assemble(Arena *arena, const Command *command, const NetworkFlags *flags,
                      Stream *stream, Assembly *assembly)
{
    Choices choices = {0};
    TRY(load_network(arena, command, flags, &(Strings){0}, NULL, &assembly->network));
    Error error = choices_read(arena, command, stream, &choices);
    error = error.failed ? error : assemble_network(assembly, &flags->choices, &choices);
    choices_free(&choices);
    return error;
}

int main(int argc, char **argv)
{
    NetworkFlags flags = NETWORK_DEFAULTS;
    Assembly assembly = {0};
    Stream stream = {0};
    const Option options[] = {
        {"o", .text = &assembly.folder, .value = "DIR",
         .help = "the folder to write in (required)"},
        {"no-openmp", .flag = &assembly.without_openmp,
         .help = "link no libgomp: NAME_run uses one thread, and NAME_run_on the caller's"},
        {"profile", .text = &assembly.profile, .value = "FILE",
         .help = "time each task in its place in the network, and write its record to FILE"},
        NETWORK_OPTIONS(flags),
        STRICT_OPTION(stream),
        {0},
    };
    const Command command = {
        "assemble", "-o DIR MODEL.onnx [FILE...]",
        "Builds and checks a network's library from the best record of each task. It is the last\n"
        "stage of 'kiln compile', which also finds a record for each task that has none.",
        "kiln extract model.onnx | kiln lookup --db db.jsonl | kiln assemble model.onnx -o out/",
        options};
    machine_lock_make_optional();
    SCOPED_ARENA(arena);
    Strings operands = {0};
    int status = 0;
    if (!parse_options(&arena, &command, argc, argv, &operands, &status))
        return status;
    if (operands.count > 1) {
        stream.files = (Strings){operands.items + 1, operands.count - 1, 0};
        operands.count = 1;
    }
    Error misuse = assembly.folder && *assembly.folder ? choose_network(&arena, &operands, &flags)
                                                       : failure("-o DIR is required");
    return misuse.failed ? usage_error(&command, "%s", misuse.message)
                         : stream_status(&command, &stream,
                                         assemble(&arena, &command, &flags, &stream, &assembly));
}
