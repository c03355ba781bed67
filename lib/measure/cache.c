/* Expected outputs in the store: for each its counts and arrays, each followed by its hash. */
#include "base/text.h"
#include "measure/bench.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Less work is quicker to do again, and a larger entry would push the artifacts out. */
#define LEAST_SECONDS 1e-3
#define MOST_BYTES 0x1p26
enum { MOST_GAPS = 1 << 20 };

typedef bool Transfer(FILE *file, void *bytes, size_t length);

static bool read_part(FILE *file, void *bytes, size_t length)
{
    Id stored;
    return fread(bytes, 1, length, file) == length && fread(&stored, sizeof stored, 1, file) == 1 &&
           memcmp(stored.hex, id_of_bytes(bytes, length).hex, sizeof stored.hex) == 0;
}

static bool write_part(FILE *file, void *bytes, size_t length)
{
    Id hash = id_of_bytes(bytes, length);
    return fwrite(bytes, 1, length, file) == length && fwrite(&hash, sizeof hash, 1, file) == 1;
}

static size_t bound_bytes(const Tensor *tensor, const Expected *expected)
{
    return (size_t)expected->count * (size_t)type_info[bound_type(tensor->type)].bytes;
}

static bool transfer_all(FILE *file, Transfer *transfer, const Workload *workload,
                         const int64_t *sizes, Reference *reference)
{
    for (int t = 0; t < workload->tensors.count; t++) {
        const Tensor *tensor = &workload->tensors.items[t];
        Expected *expected = &reference->outputs[t];
        if (tensor->role != ROLE_OUTPUT)
            continue;
        int64_t elements = tensor_elements(workload, tensor, sizes);
        int64_t count = expected->count;
        if (!transfer(file, &count, sizeof count) || count < 0 || count > elements)
            return false;
        if (!expected->low && !expected_allocate(expected, tensor->type, count, count < elements))
            return false;
        if (expected->offsets && !transfer(file, expected->offsets, sizeof count * (size_t)count))
            return false;
        if (!transfer(file, expected->low, bound_bytes(tensor, expected)) ||
            !transfer(file, expected->high, bound_bytes(tensor, expected)) ||
            !transfer(file, &expected->strength, sizeof expected->strength) ||
            !transfer(file, &expected->gap_count, sizeof expected->gap_count) ||
            expected->gap_count < 0 || expected->gap_count > MOST_GAPS)
            return false;
        if (!expected
                 ->gaps) // NOLINTNEXTLINE(clang-analyzer-optin.taint.TaintedAlloc): just bounded
            expected->gaps = calloc((size_t)expected->gap_count + 1, sizeof(Gap));
        if (!expected->gaps ||
            !transfer(file, expected->gaps, sizeof(Gap) * (size_t)expected->gap_count))
            return false;
    }
    return true;
}

static Id data_id(Arena *arena, const Workload *workload, const int64_t *sizes,
                  const void *const *given, DataSet data)
{
    Text key = {.arena = arena};
    text_add(&key, "reference %d %d %s", REFERENCE_VERSION, (int)data, workload->id.hex);
    for (int s = 0; s < workload->sizes.count; s++)
        text_add(&key, " %" PRId64, sizes[s]);
    for (int t = 0; t < workload->tensors.count; t++) {
        const Tensor *tensor = &workload->tensors.items[t];
        if (given[t])
            text_add(&key, " %s", id_of_bytes(given[t], tensor_bytes(workload, tensor, sizes)).hex);
    }
    return id_of_text(text_string(&key));
}

/* NULL if there is no store. */
static const char *entry_path(Arena *arena, Id data, Coverage coverage)
{
    Id entry = id_of_text(arena_format(arena, "%s %" PRId64, data.hex, coverage.samples));
    const char *path;
    return store_path(arena, entry, ".ref", &path).failed ? NULL : path;
}

static bool load(const char *path, const Workload *workload, const int64_t *sizes,
                 Reference *reference)
{
    FILE *file = path && store_has(path) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    bool whole = transfer_all(file, read_part, workload, sizes, reference);
    (void)fclose(file);
    if (!whole)
        reference_free(reference);
    return whole;
}

static void save(Arena *arena, const char *path, const Workload *workload, const int64_t *sizes,
                 Reference *reference)
{
    double bytes = 0;
    for (int t = 0; t < workload->tensors.count; t++)
        bytes += 2.0 * (double)bound_bytes(&workload->tensors.items[t], &reference->outputs[t]);
    const char *temporary;
    if (!path || bytes > MOST_BYTES || store_temporary(arena, &temporary).failed)
        return;
    FILE *file = fopen(temporary, "wbe");
    if (!file)
        return;
    bool whole = transfer_all(file, write_part, workload, sizes, reference);
    if (fclose(file) != 0 || !whole || store_commit(temporary, path).failed)
        unlink(temporary);
}

Error cached_reference(const Workload *workload, const int64_t *sizes, const void *const *given,
                       DataSet data, Coverage coverage, Reference *reference)
{
    if (coverage.seconds < LEAST_SECONDS)
        return reference_evaluate(workload, sizes, given, data, coverage, reference);
    Arena arena = {0};
    Id id = data_id(&arena, workload, sizes, given, data);
    const char *path = entry_path(&arena, id, coverage);
    Error error = success();
    *reference = (Reference){0};
    if (!load(path, workload, sizes, reference)) {
        error = reference_evaluate(workload, sizes, given, data, coverage, reference);
        if (!error.failed)
            save(&arena, path, workload, sizes, reference);
    }
    arena_free(&arena);
    return error;
}
