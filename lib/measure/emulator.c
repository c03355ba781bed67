/* Emulates a GPU: each block in turn, and its threads as coroutines that run from one barrier to
 * the next. Data races are found in whatever order the threads happen to run.
 *
 * A thread starts with makecontext, and from then on changes stacks with longjmp, which unlike
 * swapcontext needs no system call. The fortified longjmp would refuse that. */
#undef _FORTIFY_SOURCE
#include "base/integer.h"
#include "measure/kernel.h"
#include "target/emulator_interface.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { WARP_SIZE = 32, POISON = 0xFF, GUARD_BYTES = 64 << 10, NOBODY = -1 };

typedef enum { RUNNABLE, AT_SHUFFLE, AT_BARRIER, FINISHED } State;

/* A GPU thread, as a coroutine. */
typedef struct {
    EmulatedThread seen; /* by the kernel; first, so that the two share an address */
    int number;
    State state;
    int64_t site, distance;
    int32_t given, received;
    bool started;
    sigjmp_buf resume;
} Fiber;

/* Who has used an element of shared memory since the last barrier. Two readers are enough: whoever
 * writes next is not both. */
typedef struct {
    int64_t period;
    int16_t writer, readers[2];
} Touch;

/* A kernel calls back with nothing but its thread, and makecontext passes no pointers. */
static struct {
    Child *child;
    Arena arena; /* of one launch */
    const EmulatedLaunch *launch;
    void *frame;
    Fiber *fibers, *current;
    int count;
    char *stacks;
    size_t stack_bytes; /* of each, with its guard */
    sigjmp_buf scheduler;
    int64_t block, turns;
    int64_t period;    /* counts barriers and blocks */
    Touch *touches;    /* of each element of shared memory, at its first byte */
    uint32_t *writers; /* of each element of the one global buffer that a launch writes */
} gpu;

/* The thread that is to blame is in the middle of the kernel, so there is no returning. */
static _Noreturn void stop(const Fiber *fiber, Error fault)
{
    child_blame(gpu.child, FAULT_RUNTIME,
                failure("in the launch of %s, thread %d of block %" PRId64 " %s", gpu.launch->stage,
                        fiber->number, gpu.block, fault.message));
    gpu.child->report->finished = true;
    _exit(0);
}

static void wait_at(Fiber *fiber, State state, int64_t site)
{
    fiber->state = state;
    fiber->site = site;
    if (!sigsetjmp(fiber->resume, false))
        siglongjmp(gpu.scheduler, 1);
}

static void barrier(EmulatedThread *thread, int64_t site)
{
    wait_at((Fiber *)thread, AT_BARRIER, site);
}

static int32_t shuffle(EmulatedThread *thread, int64_t site, int32_t word, int64_t distance)
{
    Fiber *fiber = (Fiber *)thread;
    fiber->given = word;
    fiber->distance = distance;
    wait_at(fiber, AT_SHUFFLE, site);
    return fiber->received;
}

static bool is_other(int earlier, int thread)
{
    return earlier != NOBODY && earlier != thread;
}

/* Notes an access to shared memory. Returns the thread whose access conflicts with it, or NOBODY.
 */
static int shared_race(Touch *touch, int thread, bool writes)
{
    if (touch->period != gpu.period)
        *touch = (Touch){gpu.period, NOBODY, {NOBODY, NOBODY}};
    int rival = touch->writer;
    for (int i = 0; i < 2 && writes && !is_other(rival, thread); i++)
        rival = touch->readers[i];
    if (is_other(rival, thread))
        return rival;
    if (writes)
        touch->writer = (int16_t)thread;
    else
        touch->readers[is_other(touch->readers[0], thread)] = (int16_t)thread;
    return NOBODY;
}

/* Notes a write to one of a buffer's `elements`, and returns whether another thread made one. */
static bool global_race(int64_t element, int64_t elements, int64_t thread)
{
    if (!gpu.writers)
        gpu.writers = NEW_ARRAY(&gpu.arena, uint32_t, elements);
    uint32_t earlier = gpu.writers[element];
    gpu.writers[element] = (uint32_t)(thread % UINT32_MAX) + 1;
    return earlier != 0 && earlier != gpu.writers[element];
}

static void check(EmulatedThread *thread, const char *address, int64_t access, const char *start,
                  int64_t bytes, const char *name)
{
    const Fiber *fiber = (Fiber *)thread;
    int width = (int)(access >> ACCESS_WIDTH_SHIFT) & UINT8_MAX;
    int alignment = (int)(access >> ACCESS_ALIGNMENT_SHIFT) & UINT8_MAX;
    int element = (int)(access >> ACCESS_ELEMENT_SHIFT) & UINT8_MAX;
    bool writes = access & ACCESS_WRITES;
    const char *verb = writes ? "writes" : "reads";
    int64_t offset = (int64_t)((uintptr_t)address - (uintptr_t)start);
    if (offset < 0 || offset > bytes - width)
        stop(fiber,
             failure("%s byte %" PRId64 " of %s, which has %" PRId64, verb, offset, name, bytes));
    if ((uintptr_t)address & (uintptr_t)(alignment - 1))
        stop(fiber,
             failure("%s %s at an address that is not a multiple of %d", verb, name, alignment));
    for (int at = 0; at < width; at += element) {
        Touch *touch = access & ACCESS_SHARED ? &gpu.touches[address + at - thread->shared] : NULL;
        int rival = touch ? shared_race(touch, fiber->number, writes) : NOBODY;
        if (rival != NOBODY)
            stop(fiber,
                 failure("%s byte %" PRId64 " of %s, which thread %d %s with no barrier between",
                         verb, offset + at, name, rival,
                         rival == touch->writer ? "wrote" : "read"));
        if ((access & ACCESS_GLOBAL) && writes &&
            global_race((offset + at) / element, bytes / element,
                        (gpu.block * gpu.count) + fiber->number))
            stop(fiber, failure("writes byte %" PRId64 " of %s, as another thread did", offset + at,
                                name));
    }
}

/* The same thread of each block in turn. */
static void run_fiber(void)
{
    for (;;) {
        gpu.launch->entry(gpu.frame, &gpu.current->seen);
        wait_at(gpu.current, FINISHED, 0);
    }
}

/* Returns when the thread waits or ends. */
static void switch_to(Fiber *fiber)
{
    if (sigsetjmp(gpu.scheduler, false))
        return;
    if (fiber->started)
        siglongjmp(fiber->resume, 1);
    fiber->started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = gpu.stacks + ((size_t)fiber->number * gpu.stack_bytes),
                               .ss_size = gpu.stack_bytes};
    start.uc_link = NULL;
    makecontext(&start, run_fiber, 0);
    setcontext(&start);
}

static void run_runnable(bool backwards)
{
    for (int i = 0; i < gpu.count; i++) {
        Fiber *fiber = gpu.current = &gpu.fibers[backwards ? gpu.count - 1 - i : i];
        if (!gpu.stacks) {
            gpu.launch->entry(gpu.frame, &fiber->seen);
            fiber->state = FINISHED;
        } else if (fiber->state == RUNNABLE) {
            switch_to(fiber);
        }
    }
}

static bool are_together(const Fiber *one, const Fiber *other)
{
    return one->state == other->state && one->site == other->site;
}

/* A shuffle needs its whole warp, and orders no memory. Returns whether any warp went on. */
static bool finish_shuffles(void)
{
    bool any = false;
    for (int i = 0; i < gpu.count; i++) {
        Fiber *fiber = &gpu.fibers[i];
        const Fiber *leader = &gpu.fibers[i - (i % WARP_SIZE)];
        if ((fiber->state == AT_SHUFFLE || leader->state == AT_SHUFFLE) &&
            !are_together(fiber, leader))
            stop(fiber, failure("and thread %d do not reach the same shuffle", leader->number));
        if (fiber->state != AT_SHUFFLE)
            continue;
        int64_t partner = i ^ fiber->distance;
        if (fiber->distance >= WARP_SIZE || partner >= gpu.count)
            stop(fiber, failure("shuffles with thread %" PRId64 ", which its warp lacks", partner));
        fiber->received = gpu.fibers[partner].given;
        any = true;
    }
    for (int i = 0; i < gpu.count; i++) {
        if (gpu.fibers[i].state == AT_SHUFFLE)
            gpu.fibers[i].state = RUNNABLE;
    }
    return any;
}

/* Returns false if the block has ended instead. */
static bool finish_barrier(void)
{
    for (int i = 1; i < gpu.count; i++) {
        if (!are_together(&gpu.fibers[i], &gpu.fibers[0]))
            stop(&gpu.fibers[i], failure("and thread 0 do not reach the same barrier"));
    }
    gpu.period++;
    bool goes_on = gpu.fibers[0].state == AT_BARRIER;
    for (int i = 0; i < gpu.count; i++)
        gpu.fibers[i].state = RUNNABLE;
    return goes_on;
}

static void set_place(int64_t place[3], int64_t number, const int64_t extents[3])
{
    for (int i = 0; i < 3; number /= extents[i++])
        place[i] = number % extents[i];
}

static void run_block(char *shared)
{
    memset(shared, POISON, (size_t)gpu.launch->shared_bytes);
    for (int i = 0; i < gpu.count; i++)
        set_place(gpu.fibers[i].seen.block_index, gpu.block, gpu.launch->grid);
    bool backwards = (gpu.turns + gpu.block) % 2;
    do
        run_runnable(backwards);
    while (finish_shuffles() || finish_barrier());
}

/* Only the pages that are touched take memory. */
static bool map_stacks(void)
{
    gpu.stacks = NULL;
    if (gpu.launch->stack_bytes == 0)
        return true;
    gpu.stack_bytes = (size_t)round_up(gpu.launch->stack_bytes, GUARD_BYTES) + GUARD_BYTES;
    gpu.stacks = mmap(NULL, gpu.stack_bytes * (size_t)gpu.count, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    /* A thread that needs more than was reckoned does so in every stack, so one guard is enough. */
    return gpu.stacks != MAP_FAILED && mprotect(gpu.stacks, GUARD_BYTES, PROT_NONE) == 0;
}

static void emulate(const EmulatedLaunch *launch, void *frame)
{
    gpu.launch = launch;
    gpu.frame = frame;
    gpu.count = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    gpu.fibers = NEW_ARRAY(&gpu.arena, Fiber, gpu.count);
    gpu.touches = NEW_ARRAY(&gpu.arena, Touch, launch->shared_bytes + 1);
    gpu.writers = NULL;
    gpu.period = 1;
    char *shared = arena_alloc(&gpu.arena, (size_t)launch->shared_bytes + 1);
    if (!map_stacks())
        exit_for_lack_of_memory();
    for (int i = 0; i < gpu.count; i++) {
        Fiber *fiber = &gpu.fibers[i];
        *fiber = (Fiber){{.shared = shared, .barrier = barrier, .shuffle = shuffle, .check = check},
                         .number = i};
        set_place(fiber->seen.thread_index, i, launch->block);
    }
    int64_t blocks = launch->grid[0] * launch->grid[1] * launch->grid[2];
    gpu.turns++;
    for (int64_t i = 0; i < blocks; i++) {
        gpu.block = gpu.turns % 2 ? i : blocks - 1 - i;
        run_block(shared);
    }
    if (gpu.stacks)
        munmap(gpu.stacks, gpu.stack_bytes * (size_t)gpu.count);
    arena_free(&gpu.arena);
}

bool kernel_emulate(const LoadedKernel *kernel)
{
    Emulator **variable = (Emulator **)dlsym(kernel->library, "kernel_emulator");
    if (!variable)
        return child_try(kernel->child, failure("not a kernel to emulate: %s", dlerror()));
    gpu.child = kernel->child;
    *variable = emulate;
    return true;
}
