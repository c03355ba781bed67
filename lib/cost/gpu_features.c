/* The features of a store on a GPU: its launch, its warp, and their traffic. */
#include "cost/feature_writer.h"
#include "cost/gpu.h"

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
    GpuTraffic traffic = gpu_traffic(store, space);
    writer->group = space == SPACE_GLOBAL ? "global" : "shared";
    put(writer, "accesses", ratio(traffic.instructions, store->copies));
    put(writer, "width", ratio(traffic.bytes, traffic.instructions));
    put_size(writer, "transactions", traffic.transactions * store->runs * store->warps);
    if (space == SPACE_SHARED) {
        put(writer, "bank_conflicts", ratio(traffic.transactions, traffic.fewest_transactions));
        return;
    }
    double bytes = 0;
    for (int i = 0; i < store->accesses.count; i++)
        bytes += store->accesses.items[i].block_bytes;
    put(writer, "coalescing", ratio(traffic.fewest_transactions, traffic.transactions));
    put_size(writer, "block_bytes", bytes);
}

void put_gpu(FeatureWriter *writer, const Store *store)
{
    static const char *const names[GPU_BOUND_KINDS] = {
        [GPU_BOUND_ISSUE] = "issue", [GPU_BOUND_MEMORY_PIPE] = "memory_pipe", [GPU_BOUND_L2] = "l2",
        [GPU_BOUND_DRAM] = "dram",   [GPU_BOUND_LATENCY] = "latency",
    };
    static const GpuLaunch no_launch = {0};
    static const GpuStore no_store = {.launch = &no_launch};
    const GpuStore *gpu = store->gpu ? store->gpu : &no_store;
    put_launch(writer, gpu->launch);
    put_warp(writer, gpu);
    put_gpu_traffic(writer, gpu, SPACE_GLOBAL);
    put_gpu_traffic(writer, gpu, SPACE_SHARED);
    writer->group = "gpu_estimate";
    for (int bound = 0; bound < GPU_BOUND_KINDS; bound++)
        put(writer, names[bound], ratio(gpu->bounds[bound], gpu->launch->seconds));
}
