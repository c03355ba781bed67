/* Making the next call of a kernel a cold one. */
#include "measure/card.h"
#include "measure/timing.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>

/* The older instruction waits for each line in turn, which takes some fifty times as long. */
static bool has_quick_flush(void)
{
    static int known = -1;
    unsigned registers[4] = {0};
    if (known < 0)
        known =
            __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]) &&
            (registers[1] & bit_CLFLUSHOPT);
    return known;
}

static void flush_lines(const char *start, size_t bytes)
{
    bool quick = has_quick_flush();
    for (size_t offset = 0; offset < bytes; offset += 64) {
        if (quick)
            __asm__ volatile("clflushopt (%0)" : : "r"(start + offset) : "memory");
        else
            __asm__ volatile("clflush (%0)" : : "r"(start + offset) : "memory");
    }
    __asm__ volatile("mfence" ::: "memory");
}
#elif defined(__aarch64__)
static void flush_lines(const char *start, size_t bytes)
{
    uint64_t cache_type;
    __asm__ volatile("mrs %0, ctr_el0" : "=r"(cache_type));
    size_t line = (size_t)4 << (cache_type >> 16 & 15);
    for (size_t offset = 0; offset < bytes; offset += line)
        __asm__ volatile("dc civac, %0" : : "r"(start + offset) : "memory");
    __asm__ volatile("dsb ish" ::: "memory");
}
#else
#error "flush_lines needs this architecture's instruction"
#endif

/* Pages that were never touched, as most of a thread's stack, are left so. */
static void flush_resident(char *start, const char *end)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    unsigned char resident[1024];
    while (start < end) {
        size_t pages = (size_t)(end - start) / page;
        pages = pages < sizeof resident ? pages : sizeof resident;
        if (mincore(start, pages * page, resident) != 0)
            return;
        for (size_t i = 0; i < pages; i++, start += page) {
            if (resident[i] & 1)
                flush_lines(start, page);
        }
    }
}

/* A line of the list ends with the file that is mapped, if any. Shared memory has /dev/zero. */
static bool holds_data(const char *line)
{
    const char *name = line + strcspn(line, "/[");
    return !*name || strncmp(name, "[heap]", 6) == 0 || strncmp(name, "/dev/zero", 9) == 0;
}

/* That covers a plan's scratch too, whose address only the kernel knows. */
static Error flush_process(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return failure("cannot flush the caches: /proc/self/maps: %s", strerror(errno));
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, maps) > 0) {
        void *start;
        void *end;
        char readable;
        if (sscanf(line, "%p-%p %c", &start, &end, &readable) == 3 && readable == 'r' &&
            holds_data(line))
            flush_resident(start, end);
    }
    free(line);
    (void)fclose(maps);
    return success();
}

Error make_cold(const LoadedKernel *kernel, int scene, Coldness cold)
{
    if (cold == COLD_NOTHING)
        return success();
    if (kernel->device_error)
        return card_flush();
    if (cold == COLD_EVERYTHING)
        return flush_process();
    if (!kernel->constants)
        return failure("an earlier kiln built this kernel, so --cold-constants cannot find its "
                       "constants; run `kiln build` again");
    int64_t bytes = 0;
    const char *start =
        ((const char *(*)(void *, int64_t *))kernel->constants)(kernel->plan, &bytes);
    flush_lines(start, (size_t)bytes);
    const Bench *bench = kernel->child->bench;
    for (int i = 0; i < bench->workload->tensors.count; i++) {
        const TensorMemory *input = &bench->scenes.items[scene]->buffers[i];
        if (bench->task->cold_inputs >> i & 1)
            flush_lines(input->at[PLACE_AT_START], input->bytes);
    }
    return success();
}
