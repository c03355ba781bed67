/* The workload language: reading, parsing, typing and the proofs of bounds. */
// folders: workload base
// seeds: examples/*.kiln examples/stateful/*.kiln tests/fixtures/*/*.kiln
// tests/fixtures/edge-cases/refused/*.kiln
#include "workload/workload.h"

#include "base/file.h"
#include "base/text.h"
#include "fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    char *text = NULL;
    Workload *workload = NULL;
    if (accepted(file_read_text(&arena, input_file(data, size), size, &text)) &&
        accepted(workload_parse(&arena, "fuzzed.kiln", text, NULL, 0, &workload))) {
        workload_flops(workload, NULL);
        workload_has_param(text, "N");
        /* A record carries the source, from which every later tool must get the same workload. */
        Workload *again = NULL;
        REQUIRE(accepted(workload_parse(&arena, "other.kiln", workload->source, NULL, 0, &again)));
        REQUIRE(same_text(workload->id.hex, again->id.hex));
    }
    arena_free(&arena);
    return 0;
}
