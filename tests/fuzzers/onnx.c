/* ONNX files, as far as their tasks. */
// folders: onnx graph record ir task target workload store base
// seeds: tests/fixtures/onnx/*.onnx /usr/share/libonnx-testdata/data/node/*/model.onnx
#include "fuzzer.h"
#include "onnx/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED_ARENA(arena);
    NetworkFlags flags = NETWORK_DEFAULTS;
    flags.task.target = "x86-64-v3";
    /* The seeds that have this dimension get it as a run-time size. */
    if (memmem(data, size, "length", strlen("length")))
        PUSH(&arena, flags.defines, "length<=40");
    if (memmem(data, size, "present.", strlen("present."))) {
        PUSH(&arena, flags.defines, "past<=64");
        PUSH(&arena, flags.given_states, "past.*=present.*");
        PUSH(&arena, flags.task.sizes, "length=1,40");
    }
    flags.precision = size % 4 == 0 ? "bf16" : "f32";
    const char *path = input_file(data, size);
    REQUIRE(accepted(choose_network(&arena, &(Strings){&path, 1, 1}, &flags)));
    Network network;
    if (!accepted(load_network(&arena, &(Command){.name = "fuzz"}, &flags, &(Strings){0}, NULL,
                               &network)))
        return 0;
    MemoryPlan plan = plan_memory(&network, NEW_ARRAY(&arena, int64_t, network.tasks.count));
    REQUIRE(plan.bytes > 0);
    return 0;
}
