#include "cost/feature_writer.h"
#include "cost/gpu.h"

#include <stdlib.h>

enum { BUFFERS = 5, INTENSITY_POINTS = 10 };

/* What turns a count for one block into one of scalar operations in a whole call. */
static double scalar_scale(const Store *store)
{
    return store->blocks * store->threads * store->rows_used * store->lanes * store->lanes_used *
           store->group;
}

static double block_flops(const Store *store)
{
    double flops = 0;
    for (int kind = 0; kind < ARITHMETIC_KINDS; kind++) {
        double count =
            store->operations.arithmetic[0][kind] + store->operations.arithmetic[1][kind];
        flops += kind == COUNT_MULTIPLY_ADD ? 2 * count : count;
    }
    return flops;
}

static void put_arithmetic(FeatureWriter *writer, const Store *store)
{
    static const char *const names[2][ARITHMETIC_KINDS] = {
        {"int_multiply_add", "int_add", "int_multiply", "int_divide", "int_compare", "int_maths",
         "int_other"},
        {"float_multiply_add", "float_add", "float_multiply", "float_divide", "float_compare",
         "float_maths", "float_other"},
    };
    const Operations *operations = &store->operations;
    writer->group = "arithmetic";
    for (int is_float = 1; is_float >= 0; is_float--) {
        for (int kind = 0; kind < ARITHMETIC_KINDS; kind++)
            put_size(writer, names[is_float][kind],
                     operations->arithmetic[is_float][kind] * scalar_scale(store));
    }
    put_size(writer, "logic", operations->logic * scalar_scale(store));
    put_size(writer, "select", operations->selects * scalar_scale(store));
}

static void put_annotation(FeatureWriter *writer, const Store *store, const char *group,
                           LoopKind kind)
{
    double count = 0;
    double products[2] = {1, 1}; /* of spatial loops, and of reductions */
    double innermost = 0;
    for (int i = 0; i < store->loop_count; i++) {
        const Enclosing *own = &store->loops[i];
        if (own->loop->loop != kind)
            continue;
        count++;
        products[own->loop->reduces] *= own->extent;
        innermost = own->extent;
    }
    writer->group = group;
    put(writer, "loops", count);
    put_size(writer, "product", count > 0 ? products[0] * products[1] : 0);
    put_size(writer, "innermost", innermost);
    put_size(writer, "reduction", products[1] - 1);
}

static void put_binding(FeatureWriter *writer, const Store *store)
{
    double products[3] = {0}; /* of blocks, threads and virtual threads, as in Thread */
    for (const Stage *stage = store->stage; stage;
         stage = stage->place == PLACE_AT ? stage->host : NULL) {
        for (int i = 0; i < stage->loops.count; i++) {
            const Loop *loop = stage->loops.items[i];
            if (loop->mark != MARK_BIND)
                continue;
            double *product = &products[loop->thread / GRID_AXES];
            *product = fmax(*product, 1) * (double)loop->extent;
        }
    }
    writer->group = "binding";
    put_size(writer, "blocks", products[0]);
    put_size(writer, "threads", products[1]);
    put_size(writer, "virtual_threads", products[2]);
}

/* The level of the innermost rolled loop that comes back to the same elements, or -1. */
static int reuse_level(const Store *store, const Access *access)
{
    int level = store->rolled - 1;
    while (level >= 0 &&
           access->footprints[level].elements > access->footprints[level + 1].elements)
        level--;
    return level;
}

/* In elements, along the innermost rolled loop that moves it. */
static double access_stride(const Store *store, const Access *access)
{
    for (int level = store->rolled - 1; level >= 0; level--) {
        double total = 0;
        for (int i = 0; i < access->place->index_count; i++) {
            int64_t stride = 0;
            bool linear =
                index_stride(access->place->indices[i], store->loops[level].loop->var, &stride);
            total += (linear ? (double)stride : 1) * access->strides[i];
        }
        if (total != 0)
            return fabs(total);
    }
    return 0;
}

static void put_buffer(FeatureWriter *writer, const Profile *profile, const Store *store,
                       const Access *access)
{
    static const Footprint nothing = {0};
    bool real = access->buffer;
    double element = real ? type_info[access->buffer->type].bytes : 0;
    double width = access->pattern == LANES_SAME ? 1 : store->lanes;
    const Footprint *whole = real ? &access->footprints[0] : &nothing;
    const Footprint *loop = real ? &access->footprints[store->rolled - (store->rolled > 0)] : whole;
    int reuse = real ? reuse_level(store, access) : -1;
    double distance = reuse >= 0;
    for (int i = reuse + 1; reuse >= 0 && i < store->rolled; i++)
        distance *= store->loops[i].extent;
    double stride = real ? access_stride(store, access) * element : 0;
    put(writer, "read", access->read);
    put(writer, "written", access->written);
    put_size(writer, "bytes", access->count * store->blocks * store->rows_used * width * element);
    put_size(writer, "unique_bytes", whole->elements * element);
    put_size(writer, "lines", access->misses[0]);
    put_size(writer, "unique_lines", whole->lines);
    put_size(writer, "loop_lines", loop->lines);
    put_size(writer, "run_lines", ratio(loop->lines, loop->runs));
    put_size(writer, "reuse_count", reuse >= 0 ? store->loops[reuse].share : 0);
    put_size(writer, "reuse_steps", distance);
    put_size(writer, "reuse_bytes", reuse >= 0 ? body_at(profile, store, reuse + 1)->bytes : 0);
    put_size(writer, "stride", stride);
    put(writer, "stride_4k", stride > 0 && fmod(stride, PAGE_BYTES) == 0);
    put_size(writer, "crowding", loop->crowding - 1);
    put(writer, "lane_pattern", access->pattern);
    put(writer, "scratch", real && access->buffer->storage != STORAGE_ARGUMENT);
}

/* The target comes first and the rest as they are read, so that a column means the same operand
 * in all of a task's schedules. */
static void put_buffers(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    static const char *const groups[BUFFERS] = {"buffer0", "buffer1", "buffer2", "buffer3",
                                                "buffer4"};
    static const Access absent = {0};
    for (int i = 0; i < BUFFERS; i++) {
        writer->group = groups[i];
        put_buffer(writer, profile, store,
                   i < store->accesses.count ? &store->accesses.items[i] : &absent);
    }
}

/* Operations for each byte touched, from the block outwards at even steps of log(work). */
static void put_intensity(FeatureWriter *writer, const Store *store)
{
    static const char *const names[INTENSITY_POINTS] = {"0", "1", "2", "3", "4",
                                                        "5", "6", "7", "8", "9"};
    double total = 1;
    for (int i = 0; i < store->rolled; i++)
        total *= store->loops[i].share;
    double flops = block_flops(store) * store->lanes * store->group;
    double steps = 1;
    int level = store->rolled;
    writer->group = "intensity";
    for (int point = 0; point < INTENSITY_POINTS; point++) {
        double wanted = pow(total, point / (INTENSITY_POINTS - 1.0));
        while (level > 0 && steps * 1.001 < wanted)
            steps *= store->loops[--level].share;
        double bytes = 0;
        for (int i = 0; i < store->accesses.count; i++) {
            const Access *access = &store->accesses.items[i];
            bytes += access->footprints[level].elements * type_info[access->buffer->type].bytes;
        }
        put_size(writer, names[point], ratio(flops * steps, bytes));
    }
}

static void put_scope(FeatureWriter *writer, const Store *store)
{
    const Stage *stage = store->stage;
    double steps[2] = {1, 1}; /* outside the stage's buffer, and within */
    double reduction = 1;
    for (int i = 0; i < store->loop_count; i++) {
        const Enclosing *own = &store->loops[i];
        steps[own->loop->var->depth > stage->nest->depth] *= own->extent;
        if (i < store->rolled)
            reduction = own->loop->reduces ? reduction * own->extent : 1;
    }
    double elements = stage->role == ROLE_LET ? (double)stage->buffer->elements->constant : 0;
    writer->group = "allocation";
    put_size(writer, "bytes", elements * type_info[stage->buffer->type].bytes);
    put_size(writer, "elements_in_all", elements * steps[0]);
    put_size(writer, "outer_steps", steps[0]);
    put_size(writer, "inner_steps", steps[1]);
    writer->group = "outer";
    put_size(writer, "steps", steps[0] * steps[1]);
    put(writer, "loops", store->loop_count);
    put_size(writer, "unroll_limit", (double)stage->unroll_limit);
    put(writer, "rolled_loops", store->rolled);
    put_size(writer, "innermost_extent",
             store->rolled ? store->loops[store->rolled - 1].extent : 0);
    put_size(writer, "second_extent",
             store->rolled > 1 ? store->loops[store->rolled - 2].extent : 0);
    put_size(writer, "reduction_steps", reduction - 1);
    put(writer, "guards", store->guard_count);
    put_size(writer, "tile_guards", store->variants);
}

static void put_tile(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    const Operations *operations = &store->operations;
    double loads = 0;
    double strided = 0;
    for (int pattern = 0; pattern < LANE_PATTERNS; pattern++) {
        loads += operations->loads[pattern];
        if (pattern > LANES_ADJACENT)
            strided += operations->loads[pattern] + operations->stores[pattern];
    }
    writer->group = "registers";
    put(writer, "needed", store->registers);
    put(writer, "pressure", ratio(store->registers, profile->target->registers));
    put(writer, "spilled", store->spilled);
    put(writer, "row_streams", operations->row_streams);
    writer->group = "tile";
    put(writer, "accumulates", store->accumulates);
    put(writer, "accumulators", store->accumulators);
    put(writer, "rows", ratio(store->accumulators, store->tile_vectors));
    put(writer, "vectors", store->tile_vectors);
    put(writer, "vector_fill", ratio(store->vector_bytes, profile->target->vector_bytes));
    put(writer, "dot_group", store->group);
    put_size(writer, "copies", store->copies);
    put(writer, "loads_per_multiply_add",
        ratio(loads, operations->arithmetic[0][COUNT_MULTIPLY_ADD] +
                         operations->arithmetic[1][COUNT_MULTIPLY_ADD]));
    put(writer, "index_operations", ratio(operations->index_slots, store->copies));
    put(writer, "rows_wasted", 1 - store->rows_used);
    put(writer, "lanes_wasted", 1 - store->lanes_used);
    put(writer, "masked_accesses", ratio(operations->masked, store->copies));
    put(writer, "strided_accesses", ratio(strided, store->copies));
    put(writer, "gathers", ratio(operations->loads[LANES_SCATTERED], store->copies));
}

static void put_threads(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    const Enclosing *shared = store->parallel >= 0 ? &store->loops[store->parallel] : NULL;
    writer->group = "threads";
    put(writer, "available", profile->target->threads);
    put(writer, "balance", ratio(store->threads, profile->target->threads));
    put_size(writer, "steps_each", shared ? shared->share : 0);
    put_size(writer, "barriers", shared ? shared->trips : 0);
}

static void put_caches(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    static const char *const groups[CACHE_LEVELS] = {"l1", "l2", "l3"};
    double blocks = store->blocks * store->copies * store->rows_used;
    for (int cache = 0; cache < CACHE_LEVELS; cache++) {
        double capacity = cache_share(profile->target, cache);
        int level = store->fitting[cache];
        writer->group = groups[cache];
        put(writer, "fitting_loops", store->rolled - level);
        put(writer, "fill", ratio(body_at(profile, store, level)->bytes, capacity));
        put_size(writer, "next_fill",
                 level ? ratio(body_at(profile, store, level - 1)->bytes, capacity) : 0);
        put_size(writer, "misses", store->misses[cache]);
        put(writer, "miss_rate", ratio(store->misses[cache], blocks));
    }
}

static void put_estimate(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    writer->group = "estimate";
    put_size(writer, "nanoseconds", store->seconds * 1e9);
    put(writer, "share", ratio(store->seconds, profile->seconds));
    put(writer, "efficiency", profile->efficiency);
    put(writer, "stores_in_all", profile->stores.count);
    for (int bound = 0; bound < FIRST_GPU_BOUND; bound++)
        put(writer, bound_names[bound].feature, ratio(store->bounds[bound], store->seconds));
}

static void put_launch(FeatureWriter *writer, const GpuLaunch *launch)
{
    writer->group = "launch";
    put_size(writer, "blocks", launch->blocks);
    put_size(writer, "threads", launch->threads);
    put(writer, "warp_fill", ratio(launch->threads, launch->warps * WARP_SIZE));
    put(writer, "registers", launch->registers);
    put(writer, "spilled", launch->spilled);
    put_size(writer, "shared_bytes", launch->shared_bytes);
    put(writer, "resident_blocks", launch->resident);
    put(writer, "occupancy", launch->occupancy);
    put_size(writer, "waves", launch->waves);
    put(writer, "last_wave_fill", ratio(launch->waves, ceil(launch->waves)));
    put(writer, "balance", launch->balance);
}

static void put_warp(FeatureWriter *writer, const GpuStore *store)
{
    writer->group = "warp";
    put_size(writer, "runs", store->runs);
    put_size(writer, "copies", store->copies);
    put_size(writer, "accumulators", store->accumulators);
    put_size(writer, "arithmetic", store->arithmetic);
    put(writer, "overhead", ratio(store->overhead, store->copies));
    put(writer, "useful", store->useful);
    put(writer, "busy", ratio(store->warps, store->launch->warps));
    put_size(writer, "team", store->team - 1);
    put_size(writer, "barriers", store->barriers);
    put(writer, "double_buffered", store->stage && store->stage->double_buffered);
}

static void put_gpu_traffic(FeatureWriter *writer, const GpuStore *store, Space space)
{
    GpuTraffic traffic = store->traffic[space];
    writer->group = space == SPACE_GLOBAL ? "global" : "shared";
    put(writer, "accesses", ratio(traffic.instructions, store->copies));
    put(writer, "width", ratio(traffic.bytes, traffic.instructions));
    put_size(writer, "transactions", traffic.transactions * store->runs * store->warps);
    if (space == SPACE_SHARED) {
        put(writer, "bank_conflicts", ratio(traffic.transactions, traffic.fewest_transactions));
        return;
    }
    put(writer, "coalescing", ratio(traffic.fewest_transactions, traffic.transactions));
    put_size(writer, "block_bytes", traffic.block_bytes);
}

/* All 0 for a CPU. */
static void put_gpu(FeatureWriter *writer, const Store *store)
{
    static const GpuLaunch no_launch = {0};
    static const GpuStore no_store = {.launch = &no_launch};
    const GpuStore *gpu = store->gpu ? store->gpu : &no_store;
    put_launch(writer, gpu->launch);
    put_warp(writer, gpu);
    put_gpu_traffic(writer, gpu, SPACE_GLOBAL);
    put_gpu_traffic(writer, gpu, SPACE_SHARED);
    writer->group = "gpu_estimate";
    for (int bound = FIRST_GPU_BOUND; bound < BOUND_KINDS; bound++)
        put(writer, bound_names[bound].feature, ratio(store->bounds[bound], gpu->launch->seconds));
}

static void put_features(FeatureWriter *writer, const Profile *profile, const Store *store)
{
    put_arithmetic(writer, store);
    put_annotation(writer, store, "vectorize", LOOP_VECTOR);
    put_annotation(writer, store, "unroll", LOOP_UNROLLED);
    put_annotation(writer, store, "parallel", LOOP_PARALLEL);
    put_binding(writer, store);
    put_buffers(writer, profile, store);
    put_intensity(writer, store);
    put_scope(writer, store);
    put_tile(writer, profile, store);
    put_threads(writer, profile, store);
    put_caches(writer, profile, store);
    put_estimate(writer, profile, store);
    put_gpu(writer, store);
    assert(writer->count == FIRST_RELATIVE_FEATURE);
    put_relative_features(writer, profile, store);
    assert(writer->count == FEATURE_COUNT);
}

void features_of(const Profile *profile, const Store *store, Features *features)
{
    put_features(&(FeatureWriter){.features = features}, profile, store);
}

const char *const *feature_names(Arena *arena)
{
    Features unused;
    FeatureWriter writer = {&unused, .arena = arena,
                            .names = NEW_ARRAY(arena, const char *, FEATURE_COUNT)};
    const Stage stage = {
        .role = ROLE_OUTPUT, .buffer = NEW(arena, Buffer), .nest = NEW(arena, Nest)};
    const Profile profile = {.target = &(Target){.threads = 1}};
    put_features(&writer, &profile, &(Store){.stage = &stage, .parallel = -1});
    return writer.names;
}

/* Six digits, so that a float's noise does not double the length of the line. */
static json_t *short_number(float value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.6g", value);
    return json_real(strtod(digits, NULL));
}

json_t *features_to_json(const Profile *profile, const char *const *names)
{
    json_t *stores = json_array();
    for (int i = 0; i < profile->stores.count; i++) {
        const Store *store = profile->stores.items[i];
        Features features;
        features_of(profile, store, &features);
        json_t *values = json_object();
        for (int j = 0; j < FEATURE_COUNT; j++)
            json_object_set_new(values, names[j], short_number(features.values[j]));
        const Buffer *buffer = store->gpu ? store->stage->buffer : store->stmt->target->buffer;
        json_array_append_new(stores, json_pack("{s:s, s:s, s:o}", "stage", store->stage->name,
                                                "buffer", buffer->name, "values", values));
    }
    return json_pack("{s:i, s:o}", "version", FEATURE_VERSION, "stores", stores);
}
