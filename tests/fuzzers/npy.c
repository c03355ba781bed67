/* NumPy's files, offered to tensors of several types and ranks. */
// folders: task workload base
// seeds: tests/fixtures/npy/*.npy
#include "task/npy.h"

#include "fuzzer.h"

static const char source[] = "input a: f32[2, 3]\n"
                             "input b: bf16[2, 3]\n"
                             "input c: i64[2, 3, 4]\n"
                             "input d: u8[5]\n"
                             "input e: f64[]\n"
                             "input f: i16[0, 2]\n"
                             "output y: f32[] = 0\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static Arena arena;
    static Workload *workload;
    if (!workload)
        REQUIRE(accepted(workload_parse(&arena, "fuzzed.kiln", source, NULL, 0, &workload)));
    const char *path = input_file(data, size);
    for (int i = 0; i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        void *elements = NULL;
        size_t bytes = 0;
        if (tensor->body || !accepted(npy_read(path, workload, tensor, &elements, &bytes)))
            continue;
        REQUIRE(bytes <= size && (int64_t)bytes == tensor_elements(workload, tensor, NULL) *
                                                       type_info[tensor->type].bytes);
        free(elements);
    }
    return 0;
}
