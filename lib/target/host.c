#include "target/host.h"

#include "base/file.h"
#include "base/integer.h"
#include "base/shortage.h"
#include "base/text.h"
#include "target/target.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static char *read_setting(Arena *arena, const char *folder, const char *name)
{
    char *text = NULL;
    size_t length = 0;
    const char *path = arena_format(arena, "%s/%s", folder, name);
    return file_read(arena, path, 1 << 16, &text, &length).failed ? arena_alloc(arena, 1) : text;
}

/* The number on the line of `text` that starts with `label`, or 0. */
static int64_t number_after(const char *text, const char *label)
{
    for (const char *found = text; (found = strstr(found, label)); found++) {
        if (found == text || found[-1] == '\n')
            return strtoll(found + strlen(label), NULL, 10);
    }
    return 0;
}

/* A setting that is missing, "max" or -1 is no limit. */
static int64_t as_limit(const char *text)
{
    int64_t value = strtoll(text, NULL, 10);
    return value > 0 ? value : INT64_MAX;
}

static int64_t cpu_limit(Arena *arena, const char *folder)
{
    const char *quota = read_setting(arena, folder, "cpu.max");
    const char *period = strchr(quota, ' ');
    if (!period) {
        quota = read_setting(arena, folder, "cpu.cfs_quota_us");
        period = read_setting(arena, folder, "cpu.cfs_period_us");
    }
    return as_limit(quota) == INT64_MAX ? INT64_MAX
                                        : ceil_divide(as_limit(quota), as_limit(period));
}

/* Beyond memory.high a process is not killed, but all but stopped. */
static int64_t memory_limit(Arena *arena, const char *folder)
{
    return smaller(smaller(as_limit(read_setting(arena, folder, "memory.max")),
                           as_limit(read_setting(arena, folder, "memory.high"))),
                   as_limit(read_setting(arena, folder, "memory.limit_in_bytes")));
}

static int64_t memory_left(Arena *arena, const char *folder)
{
    const char *use = read_setting(arena, folder, "memory.stat");
    int64_t in_version_1 = number_after(use, "total_rss ") + number_after(use, "total_shmem ");
    int64_t in_version_2 = number_after(use, "anon ") + number_after(use, "shmem ");
    return memory_limit(arena, folder) - larger(in_version_1, in_version_2);
}

/* The folders of this process's control groups, of either version, and of their ancestors. */
static Strings group_folders(Arena *arena, const char *controller)
{
    Strings folders = {0};
    char *rest = read_setting(arena, "/proc/self", "cgroup");
    while (rest) {
        char *path = strsep(&rest, "\n"); /* "number:controllers:path" */
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path || (*controllers && !strstr(controllers, controller)))
            continue;
        const char *top = arena_format(arena, "/sys/fs/cgroup/%s", controllers);
        /* A container may have only its own part of the tree there. */
        while (*path && access(arena_format(arena, "%s%s", top, path), F_OK) != 0)
            path = strchrnul(path + 1, '/');
        for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
            *end = '\0';
            PUSH(arena, folders, arena_format(arena, "%s%s", top, path));
        }
    }
    return folders;
}

static int64_t tightest(const char *controller, int64_t (*limit_of)(Arena *, const char *))
{
    Arena arena = {0};
    int64_t limit = INT64_MAX;
    Strings folders = group_folders(&arena, controller);
    for (int i = 0; i < folders.count; i++)
        limit = smaller(limit, limit_of(&arena, folders.items[i]));
    arena_free(&arena);
    return limit;
}

typedef cpu_set_t CpuMask[8];

int host_threads(void)
{
    CpuMask mask;
    int64_t threads = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)larger(smaller(smaller(threads, tightest("cpu", cpu_limit)), MAX_THREADS), 1);
}

/* A core goes by its first CPU. */
static int core_of(Arena *arena, int cpu)
{
    const char *folder = arena_format(arena, "/sys/devices/system/cpu/cpu%d/topology", cpu);
    const char *siblings = read_setting(arena, folder, "thread_siblings_list");
    int first = (int)strtol(siblings, NULL, 10);
    return *siblings && first >= 0 && first < cpu ? first : cpu;
}

const char *host_places(Arena *arena, int threads)
{
    CpuMask unused;
    if (sched_getaffinity(0, sizeof unused, unused) != 0 ||
        CPU_COUNT_S(sizeof unused, unused) < threads)
        return NULL;
    Text places = {.arena = arena};
    while (threads > 0) { /* each round takes one more CPU of every core */
        CpuMask cores = {0};
        for (int cpu = 0; cpu < (int)sizeof unused * CHAR_BIT && threads > 0; cpu++) {
            if (!CPU_ISSET_S(cpu, sizeof unused, unused))
                continue;
            int core = core_of(arena, cpu);
            if (CPU_ISSET_S(core, sizeof cores, cores))
                continue;
            CPU_SET_S(core, sizeof cores, cores);
            CPU_CLR_S(cpu, sizeof unused, unused);
            text_add(&places, "%s{%d}", places.length ? "," : "", cpu);
            threads--;
        }
    }
    return text_string(&places);
}

static int64_t own_limit(int resource)
{
    struct rlimit limit;
    bool limited =
        getrlimit(resource, &limit) == 0 && limit.rlim_cur > 0 && limit.rlim_cur < INT64_MAX;
    return limited ? (int64_t)limit.rlim_cur : INT64_MAX;
}

static int64_t physical_bytes(void)
{
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
}

int64_t host_machine_bytes(void)
{
    return smaller(physical_bytes(), tightest("memory", memory_limit));
}

int64_t host_memory_bytes(void)
{
    return smaller(host_machine_bytes(), smaller(own_limit(RLIMIT_AS), own_limit(RLIMIT_DATA)));
}

const char *host_memory_limit(void)
{
    static char text[128];
    int64_t bytes = host_memory_bytes();
    const char *cause =
        bytes == physical_bytes() ? "all the machine's" : "its control group's limit";
    if (bytes == own_limit(RLIMIT_DATA))
        cause = "ulimit -d";
    if (bytes == own_limit(RLIMIT_AS))
        cause = "ulimit -v";
    snprintf(text, sizeof text, "%.3g GB (%s)%s", (double)bytes / 1e9, cause,
             stack_is_small() ? ", with a small stack (ulimit -s)" : "");
    return text;
}

int64_t host_memory_left(void)
{
    Arena arena = {0};
    int64_t kilobytes = number_after(read_setting(&arena, "/proc", "meminfo"), "MemAvailable:");
    arena_free(&arena);
    int64_t left = smaller(host_memory_bytes(), tightest("memory", memory_left));
    return larger(kilobytes > 0 ? smaller(left, kilobytes * 1024) : left, 0);
}

/* What seems to be left then is code, and page tables, which grow with the memory. */
bool host_memory_is_full(void)
{
    return host_memory_left() < (8 << 20) + (host_memory_bytes() / 128);
}

/* The machine's count includes those of the groups, but a container may hide it. */
int64_t host_memory_kills(void)
{
    Arena arena = {0};
    int64_t kills = number_after(read_setting(&arena, "/proc", "vmstat"), "oom_kill ");
    Strings folders = group_folders(&arena, "memory");
    for (int i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i];
        kills += number_after(read_setting(&arena, folder, "memory.events"), "oom_kill ") +
                 number_after(read_setting(&arena, folder, "memory.oom_control"), "oom_kill ");
    }
    arena_free(&arena);
    return kills;
}

static int64_t listed_cache_bytes(Arena *arena, int level)
{
    for (int index = 0;; index++) {
        const char *folder =
            arena_format(arena, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
        int64_t listed = strtoll(read_setting(arena, folder, "level"), NULL, 10);
        if (listed == 0)
            return 0;
        if (listed == level && *read_setting(arena, folder, "type") != 'I') /* "Instruction" */
            return strtoll(read_setting(arena, folder, "size"), NULL, 10) * 1024;
    }
}

/* Linux's list comes first, since on AMD sysconf adds up level 3 caches that no core shares. */
int64_t host_cache_bytes(int level)
{
    static const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE,
                                _SC_LEVEL3_CACHE_SIZE};
    Arena arena = {0};
    int64_t bytes = listed_cache_bytes(&arena, level);
    arena_free(&arena);
    return bytes > 0 ? bytes : larger(sysconf(names[level - 1]), 0);
}

bool host_core_identity(int core, uint64_t *identity)
{
    Arena arena = {0};
    const char *folder = arena_format(&arena, "/sys/devices/system/cpu/cpu%d", core);
    bool exists = access(folder, F_OK) == 0;
    *identity = strtoull(read_setting(&arena, folder, "regs/identification/midr_el1"), NULL, 16);
    arena_free(&arena);
    return exists;
}

/* An emulator answers for /proc/self/exe with the program that it runs, but leaves the thread's own
 * link to Linux, which names the emulator. */
bool host_is_emulated(void)
{
    char claimed[PATH_MAX] = "";
    char actual[PATH_MAX] = "";
    return readlink("/proc/self/exe", claimed, sizeof claimed - 1) > 0 &&
           readlink("/proc/thread-self/exe", actual, sizeof actual - 1) > 0 &&
           strcmp(claimed, actual) != 0;
}
