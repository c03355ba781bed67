/* The `task` field of a record: a workload on a target. */
#pragma once

#include "target/target.h"
#include "workload/workload.h"

/* Of a named input's entry in the store. */
#define INPUT_SUFFIX ".input"

/* Test data for a tensor, from --input. */
typedef struct {
    int tensor;
    const char *path;
    Id hash;
} NamedInput;

/* What a network asks of the way that its constants are packed. Each includes the one before. */
typedef enum {
    PACKING_FREE,
    PACKING_NARROW, /* f16 and bf16 are not widened */
    PACKING_SHARED, /* in one layout, which the same workload's other tasks then have too */
    PACKING_COUNT,
} Packing;

/* That layout has panels so many vectors wide, whose steps follow one another. It suits a tile of
 * any height. */
enum { SHARED_PANEL_VECTORS = 2 };

extern const char *const packing_names[PACKING_COUNT];

typedef struct {
    Id id; /* recomputed, not trusted */
    const char *name;
    const Workload *workload;
    Target target;
    double flops, weight;
    bool exact;
    Packing packing;
    bool cold_constants;   /* its network will have pushed them out of the caches; not in the id */
    TensorSet cold_inputs; /* and these too, as it does a decoder's cache */
    /* The values of the sizes to tune for: at least one point, even without sizes. */
    int point_count;
    int64_t (*points)[MAX_SIZES];
    LIST(NamedInput) inputs;
} Task;

/* Reads a record's task. The result stays valid until the process ends, and equal tasks give the
 * same pointer, so a stream of candidates parses its workload once. */
Error task_from_record(const json_t *record, const Task **task);

/* The same from a record's `task` field, without that cache. */
Error task_from_json(Arena *arena, json_t *json, Task *task);

/* The `task` field that task_from_record reads back as `task`. NULL if it is not all UTF-8. */
json_t *task_to_json(const Task *task);

/* Brings the ids and flops in a record's `task` up to date, as after an edit with jq. */
void task_refresh_record(json_t *record, const Task *task);

/* The values of one size to tune for, from --at. */
typedef LIST(int64_t) SizeValues;

enum { MAX_POINTS = 64 };

/* Sets the points to every combination of each size's values (its bound if it has none), and then
 * the flops and the id. Every other field must be set. */
Error task_finish(Arena *arena, Task *task, const SizeValues values[MAX_SIZES]);

/* Checks a .npy file against an input or constant, stores it and adds it to the task. */
Error task_add_input(Arena *arena, Task *task, const char *tensor_name, const char *path);

/* The tensor's named input, or NULL. */
const NamedInput *task_input_for(const Task *task, int tensor);

/* The elements of a named input, dense, row-major and in the tensor's type, from the store or
 * else from its path. The caller frees them. */
Error task_load_input(const Task *task, const NamedInput *input, void **elements, size_t *bytes);
