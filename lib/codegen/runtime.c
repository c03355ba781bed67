/* The exported interface round a kernel's loops. It is written as LLVM IR text and linked in, so
 * that a kernel is one object that needs no library of kiln's. It carries no target attributes, so
 * it is compiled for the architecture's baseline and `create` can run on any CPU. */
#include "base/integer.h"
#include "base/text.h"
#include "codegen/cpu_check.h"
#include "codegen/ir_text.h"

#include <inttypes.h>

/* Both blocks are 64-byte aligned. One that fills a huge page asks for those, to spare the TLB. A
 * plan from `create` is the origin of its clones and of theirs. It counts them, itself included,
 * and its few bytes stay until the last is destroyed. */
static const char memory_text[] =
    "%Plan = type {ptr, ptr, ptr, i64} ; constants, scratch, origin, count\n"
    "declare ptr @malloc(i64)\n"
    "declare ptr @aligned_alloc(i64, i64)\n"
    "declare i32 @madvise(ptr, i64, i32)\n"
    "declare ptr @memset(ptr, i32, i64)\n"
    "declare void @free(ptr)\n"
    "attributes #0 = {nounwind uwtable}\n"
    "attributes #1 = {nounwind uwtable noinline optnone} ; quick to compile, for what is not "
    "timed\n"
    "define void @$_destroy(ptr %plan) #1 {\n"
    "  %absent = icmp eq ptr %plan, null\n"
    "  br i1 %absent, label %done, label %leave\n"
    "leave:\n"
    "  %scratch.at = getelementptr %Plan, ptr %plan, i64 0, i32 1\n"
    "  %scratch = load ptr, ptr %scratch.at\n"
    "  call void @free(ptr %scratch)\n"
    "  %origin.at = getelementptr %Plan, ptr %plan, i64 0, i32 2\n"
    "  %origin = load ptr, ptr %origin.at\n"
    "  %cloned = icmp ne ptr %plan, %origin\n"
    "  %clone = select i1 %cloned, ptr %plan, ptr null\n"
    "  call void @free(ptr %clone)\n"
    "  %count.at = getelementptr %Plan, ptr %origin, i64 0, i32 3\n"
    "  %count = atomicrmw sub ptr %count.at, i64 1 acq_rel\n"
    "  %last = icmp eq i64 %count, 1\n"
    "  br i1 %last, label %release, label %done\n"
    "release:\n"
    "  %constants = load ptr, ptr %origin\n"
    "  call void @free(ptr %constants)\n"
    "  call void @free(ptr %origin)\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n";

static const char application_text[] =
    "define ptr @$_clone(ptr %model) #1 {\n"
    "  %absent = icmp eq ptr %model, null\n"
    "  br i1 %absent, label %refuse, label %allocate\n"
    "allocate:\n"
    "  %constants = load ptr, ptr %model\n"
    "  %plan = call ptr @$.new_plan(ptr %constants)\n"
    "  %failed = icmp eq ptr %plan, null\n"
    "  br i1 %failed, label %refuse, label %join\n"
    "join:\n"
    "  %origin.from = getelementptr %Plan, ptr %model, i64 0, i32 2\n"
    "  %origin.to = getelementptr %Plan, ptr %plan, i64 0, i32 2\n"
    "  %origin = load ptr, ptr %origin.from\n"
    "  store ptr %origin, ptr %origin.to\n"
    "  %count.at = getelementptr %Plan, ptr %origin, i64 0, i32 3\n"
    "  atomicrmw add ptr %count.at, i64 1 monotonic\n"
    "  ret ptr %plan\n"
    "refuse:\n"
    "  ret ptr null\n"
    "}\n"
    "define i32 @$_supported() #1 {\n"
    "  %answer = call i1 @$.supported()\n"
    "  %number = zext i1 %answer to i32\n"
    "  ret i32 %number\n"
    "}\n";

/* A team is {this thread's number, the number of threads, the caller's parallel-for, its context}.
 * OpenMP may grant fewer threads than there are workers, so each thread takes every n-th: the same
 * ones on every call. With a parallel-for the team is one thread, which hands the workers to it. */
static const char launcher_text[] =
    "%Team = type {i64, i64, ptr, ptr}\n"
    "%Job = type {ptr, ptr, ptr} ; phase, frame, outer\n"
    "define internal void @$.task(ptr %job, i64 %worker) #1 {\n"
    "  %frame.at = getelementptr %Job, ptr %job, i64 0, i32 1\n"
    "  %outer.at = getelementptr %Job, ptr %job, i64 0, i32 2\n"
    "  %phase = load ptr, ptr %job\n"
    "  %frame = load ptr, ptr %frame.at\n"
    "  %outer = load ptr, ptr %outer.at\n"
    "  call void %phase(ptr %frame, ptr %outer, i64 %worker)\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.hand_over(ptr %team, ptr %phase, ptr %frame, ptr %outer, i64 "
    "%workers)\n"
    "    alwaysinline #0 {\n"
    "  %job = alloca %Job\n"
    "  %frame.at = getelementptr %Job, ptr %job, i64 0, i32 1\n"
    "  %outer.at = getelementptr %Job, ptr %job, i64 0, i32 2\n"
    "  store ptr %phase, ptr %job\n"
    "  store ptr %frame, ptr %frame.at\n"
    "  store ptr %outer, ptr %outer.at\n"
    "  %pool.at = getelementptr %Team, ptr %team, i64 0, i32 2\n"
    "  %context.at = getelementptr %Team, ptr %team, i64 0, i32 3\n"
    "  %pool = load ptr, ptr %pool.at\n"
    "  %context = load ptr, ptr %context.at\n"
    "  call void %pool(ptr %context, i64 %workers, ptr @$.task, ptr %job)\n"
    "  ret void\n"
    "}\n"
    "define void @$.launch(ptr %team, ptr %phase, ptr %frame, ptr %outer, i64 %workers, i1 %last)\n"
    "    alwaysinline #0 {\n"
    "entry:\n"
    "  %place = load %Team, ptr %team\n"
    "  %thread = extractvalue %Team %place, 0\n"
    "  %threads = extractvalue %Team %place, 1\n"
    "  %pool = extractvalue %Team %place, 2\n"
    "  %pooled = icmp ne ptr %pool, null\n"
    "  %several = icmp sgt i64 %workers, 1\n"
    "  %handed = and i1 %pooled, %several\n"
    "  br i1 %handed, label %hand_over, label %test\n"
    "hand_over:\n"
    "  call void @$.hand_over(ptr %team, ptr %phase, ptr %frame, ptr %outer, i64 %workers)\n"
    "  ret void\n"
    "test:\n"
    "  %worker = phi i64 [%thread, %entry], [%next, %work]\n"
    "  %more = icmp slt i64 %worker, %workers\n"
    "  br i1 %more, label %work, label %done\n"
    "work:\n"
    "  call void %phase(ptr %frame, ptr %outer, i64 %worker)\n"
    "  %next = add i64 %worker, %threads\n"
    "  br label %test\n"
    "done:\n"
    "  %alone = icmp eq i64 %threads, 1\n"
    "  %needless = or i1 %last, %alone\n"
    "  call void @$.wait(i1 %needless)\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.join(ptr %frame, i64 %thread, i64 %threads, ptr %pool, ptr %context)\n"
    "    alwaysinline #0 {\n"
    "  %team = alloca %Team\n"
    "  %threads.at = getelementptr %Team, ptr %team, i64 0, i32 1\n"
    "  %pool.at = getelementptr %Team, ptr %team, i64 0, i32 2\n"
    "  %context.at = getelementptr %Team, ptr %team, i64 0, i32 3\n"
    "  store i64 %thread, ptr %team\n"
    "  store i64 %threads, ptr %threads.at\n"
    "  store ptr %pool, ptr %pool.at\n"
    "  store ptr %context, ptr %context.at\n"
    "  call void @$.drive(ptr %frame, ptr %team)\n"
    "  ret void\n"
    "}\n";

/* NAME.start(frame, most) runs `drive` on a team of at most so many threads. */
static const char serial_text[] =
    "define internal void @$.wait(i1 %needless) alwaysinline #0 {\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.start(ptr %frame, i32 %most) alwaysinline #0 {\n"
    "  call void @$.join(ptr %frame, i64 0, i64 1, ptr null, ptr null)\n"
    "  ret void\n"
    "}\n";

/* The end of the region waits for the last phase. A team of one must not wait at all: under
 * `run_on` it has no region, and the barrier would belong to the caller's own team. The stand-ins
 * of export/glue.c must cover what is declared here. */
static const char openmp_text[] =
    "declare void @GOMP_parallel(ptr, ptr, i32, i32)\n"
    "declare void @GOMP_barrier()\n"
    "declare i32 @omp_get_thread_num()\n"
    "declare i32 @omp_get_num_threads()\n"
    "declare i32 @omp_get_max_threads()\n"
    "define internal void @$.wait(i1 %needless) alwaysinline #0 {\n"
    "  br i1 %needless, label %done, label %wait\n"
    "wait:\n"
    "  call void @GOMP_barrier()\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.thread(ptr %frame) #0 {\n"
    "  %number = call i32 @omp_get_thread_num()\n"
    "  %count = call i32 @omp_get_num_threads()\n"
    "  %thread = zext i32 %number to i64\n"
    "  %threads = zext i32 %count to i64\n"
    "  call void @$.join(ptr %frame, i64 %thread, i64 %threads, ptr null, ptr null)\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.start(ptr %frame, i32 %most) alwaysinline #0 {\n"
    "  %allowed = call i32 @omp_get_max_threads()\n"
    "  %threads = call i32 @llvm.smin.i32(i32 %allowed, i32 %most)\n"
    "  call void @$.region(ptr %frame, i32 %threads)\n"
    "  ret void\n"
    "}\n";

/* A candidate is loaded by a fresh child of `run`, which neither forks nor unloads it. */
static const char unguarded_text[] =
    "define internal void @$.region(ptr %frame, i32 %threads) alwaysinline #0 {\n"
    "  call void @GOMP_parallel(ptr @$.thread, ptr %frame, i32 %threads, i32 0)\n"
    "  ret void\n"
    "}\n";

/* libgomp keeps a pool of workers for each thread that has opened a region. The thread that
 * survives a fork keeps its pool without the workers, and would wait for them for ever. A nested
 * region starts threads of its own, so that thread opens its region inside a team of one. Ending
 * the pool before the fork would lose the program's threadprivate data. Any code may have made the
 * pool, and libgomp does not tell, so only a process that never had a second thread is trusted.
 * Before 2.32 glibc does not tell that either, and none is. */
static const char guard_text[] =
    "%Region = type {ptr, i32} ; frame, threads\n"
    "@__libc_single_threaded = extern_weak global i8\n"
    "declare i32 @getpid()\n"
    "declare i64 @syscall(i64, ...)\n"
    "@$.bereft = internal global i1 false\n"
    "define internal void @$.forked() #1 {\n"
    "  store i1 true, ptr @$.bereft\n"
    "  %known = icmp ne ptr @__libc_single_threaded, null\n"
    "  br i1 %known, label %ask, label %done\n"
    "ask:\n"
    "  %single = load i8, ptr @__libc_single_threaded\n"
    "  %had_threads = icmp eq i8 %single, 0\n"
    "  store i1 %had_threads, ptr @$.bereft\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.nested(ptr %region) #1 {\n"
    "  %both = load %Region, ptr %region\n"
    "  %frame = extractvalue %Region %both, 0\n"
    "  %threads = extractvalue %Region %both, 1\n"
    "  call void @GOMP_parallel(ptr @$.thread, ptr %frame, i32 %threads, i32 0)\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.region(ptr %frame, i32 %threads) alwaysinline #0 {\n"
    "  %region = alloca %Region\n"
    "  %bereft = load i1, ptr @$.bereft\n"
    "  br i1 %bereft, label %identify, label %pooled\n"
    "identify:\n"
    "  %process = call i32 @getpid()\n"
    "  %gettid = load i64, ptr @$.gettid\n"
    "  %answer = call i64 (i64, ...) @syscall(i64 %gettid)\n"
    "  %thread = trunc i64 %answer to i32\n"
    "  %survivor = icmp eq i32 %process, %thread\n"
    "  br i1 %survivor, label %nest, label %pooled\n"
    "nest:\n"
    "  %threads.at = getelementptr %Region, ptr %region, i64 0, i32 1\n"
    "  store ptr %frame, ptr %region\n"
    "  store i32 %threads, ptr %threads.at\n"
    "  call void @GOMP_parallel(ptr @$.nested, ptr %region, i32 1, i32 0)\n"
    "  ret void\n"
    "pooled:\n"
    "  call void @GOMP_parallel(ptr @$.thread, ptr %frame, i32 %threads, i32 0)\n"
    "  ret void\n"
    "}\n";

/* At load, libgomp is pinned, since its idle workers outlive this library; the library itself still
 * unloads. A fork before the load matters if libgomp was loaded earlier too. glibc shows such a
 * fork only in a running pthread_once, whose control counts the forks above its two low bits.
 * pthread_atfork needs a C compiler's start files, so this makes the two calls that they would.
 * Before glibc 2.34 the weak functions are in libdl and libpthread. A program that lacks those has
 * not loaded this late and cannot unload it. link.c lists every weak symbol. */
static const char loading_text[] =
    "%LinkMap = type {i64, ptr, ptr, ptr} ; base, name, dynamic section, next loaded\n"
    "declare extern_weak i32 @dladdr1(ptr, ptr, ptr, i32)\n"
    "declare extern_weak ptr @dlopen(ptr, i32)\n"
    "declare extern_weak i32 @pthread_once(ptr, ptr)\n"
    "declare i32 @__register_atfork(ptr, ptr, ptr, ptr)\n"
    "declare void @__cxa_finalize(ptr)\n"
    "@$.once = internal global i32 0\n"
    "; Not llvm.global_ctors, which becomes a .ctors section that lld never runs.\n"
    "@$.on_load = internal global ptr @$.load, section \".init_array.00101\", align 8\n"
    "@$.on_unload = internal global ptr @$.unload, section \".fini_array.00101\", align 8\n"
    "@llvm.used = appending global [2 x ptr] [ptr @$.on_load, ptr @$.on_unload],\n"
    "    section \"llvm.metadata\"\n"
    "define internal ptr @$.library_of(ptr %address) #1 {\n"
    "  %info = alloca [4 x ptr]\n"
    "  %map.at = alloca ptr\n"
    "  store ptr null, ptr %map.at\n"
    "  call i32 @dladdr1(ptr %address, ptr %info, ptr %map.at, i32 2) ; RTLD_DL_LINKMAP\n"
    "  %map = load ptr, ptr %map.at\n"
    "  ret ptr %map\n"
    "}\n"
    "define internal void @$.settle() #1 {\n"
    "  %own = call ptr @$.library_of(ptr @$.once)\n"
    "  %openmp = call ptr @$.library_of(ptr @GOMP_parallel)\n"
    "  %static = icmp eq ptr %openmp, null\n"
    "  br i1 %static, label %done, label %pin\n"
    "pin:\n"
    "  %name.at = getelementptr %LinkMap, ptr %openmp, i64 0, i32 1\n"
    "  %name = load ptr, ptr %name.at\n"
    "  call ptr @dlopen(ptr %name, i32 4101) ; RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE\n"
    "  %control = load i32, ptr @$.once\n"
    "  %in_child = icmp ugt i32 %control, 3\n"
    "  br i1 %in_child, label %walk, label %done\n"
    "walk:\n"
    "  %map = phi ptr [%openmp, %pin], [%next, %compare]\n"
    "  %next.at = getelementptr %LinkMap, ptr %map, i64 0, i32 3\n"
    "  %next = load ptr, ptr %next.at\n"
    "  %ended = icmp eq ptr %next, null\n"
    "  br i1 %ended, label %done, label %compare\n"
    "compare:\n"
    "  %came_later = icmp eq ptr %next, %own\n"
    "  br i1 %came_later, label %missed, label %walk\n"
    "missed:\n"
    "  call void @$.forked()\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.load() #1 {\n"
    "  call i32 @__register_atfork(ptr null, ptr null, ptr @$.forked, ptr @$.once)\n"
    "  %has.dladdr1 = icmp ne ptr @dladdr1, null\n"
    "  %has.dlopen = icmp ne ptr @dlopen, null\n"
    "  %has.once = icmp ne ptr @pthread_once, null\n"
    "  %has.libdl = and i1 %has.dladdr1, %has.dlopen\n"
    "  %has.all = and i1 %has.libdl, %has.once\n"
    "  br i1 %has.all, label %settle, label %done\n"
    "settle:\n"
    "  call i32 @pthread_once(ptr @$.once, ptr @$.settle)\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.unload() #1 {\n"
    "  call void @__cxa_finalize(ptr @$.once)\n"
    "  ret void\n"
    "}\n";

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, MADVISE_HUGE_PAGES = 14 };
enum { GETTID_X86_64 = 186, GETTID_AARCH64 = 178 };

static int tensor_slot(const Workload *workload, int tensor)
{
    return FRAME_SIZES + workload->sizes.count + tensor;
}

static void write_tensor_parameters(Text *text, const Workload *workload, Role role,
                                    const char *separator)
{
    for (int i = 0; i < workload->tensors.count; i++) {
        if (workload->tensors.items[i].role == role) {
            text_add(text, "%sptr %%tensor.%d", separator, i);
            separator = ", ";
        }
    }
}

void runtime_create_parameters(Text *text, const Workload *workload)
{
    write_tensor_parameters(text, workload, ROLE_CONST, "");
}

void runtime_run_parameters(Text *text, const Workload *workload, bool on_pool)
{
    text_add(text, "ptr %%plan%s", on_pool ? ", ptr %pool, ptr %context" : "");
    for (int i = 0; i < workload->sizes.count; i++)
        text_add(text, ", i64 %%size.%d", i);
    write_tensor_parameters(text, workload, ROLE_INPUT, ", ");
    write_tensor_parameters(text, workload, ROLE_OUTPUT, ", ");
}

/* The first instruction of a function, which keeps it a plain part of the stack frame. */
static void reserve_frame(Text *text, const Workload *workload)
{
    text_add(text, "  %%frame = alloca [%d x i64]\n",
             tensor_slot(workload, workload->tensors.count));
}

static void fill_slot(Text *text, int slot, const char *value)
{
    text_add(text, "  %%slot.%d = getelementptr i64, ptr %%frame, i64 %d\n", slot, slot);
    text_add(text, "  store %s, ptr %%slot.%d\n", value, slot);
}

/* All but the sizes. Tensors whose role is not in the set `roles` are null. */
static void fill_frame(Text *text, const Workload *workload, unsigned roles)
{
    fill_slot(text, FRAME_CONSTANTS, "ptr %constants");
    fill_slot(text, FRAME_SCRATCH, "ptr %scratch");
    fill_slot(text, FRAME_STATUS, arena_format(text->arena, "i32 %d", STATUS_OK));
    for (int i = 0; i < workload->tensors.count; i++) {
        bool given = roles >> workload->tensors.items[i].role & 1;
        fill_slot(text, tensor_slot(workload, i),
                  given ? arena_format(text->arena, "ptr %%tensor.%d", i) : "ptr null");
    }
}

static int64_t block_alignment(int64_t bytes)
{
    return bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
}

static int64_t block_bytes(int64_t bytes)
{
    return round_up(larger(bytes, 1), block_alignment(bytes));
}

static void allocate_block(Text *text, const char *name, int64_t bytes)
{
    text_add(text, "  %%%s = call ptr @aligned_alloc(i64 %" PRId64 ", i64 %" PRId64 ")\n", name,
             block_alignment(bytes), block_bytes(bytes));
    text_add(text, "  %%%s.ok = icmp ne ptr %%%s, null\n", name, name);
}

static void clear_block(Text *text, const char *name, int64_t bytes)
{
    if (bytes >= HUGE_PAGE)
        text_add(text, "  call i32 @madvise(ptr %%%s, i64 %" PRId64 ", i32 %d)\n", name,
                 block_bytes(bytes), MADVISE_HUGE_PAGES);
    text_add(text, "  call ptr @memset(ptr %%%s, i32 0, i64 %" PRId64 ")\n", name,
             block_bytes(bytes));
}

/* ptr NAME.new_plan(constants): its own origin, with scratch; or null. */
static void write_new_plan(Text *text, const KernelParts *parts)
{
    text_add(text, "define internal ptr @$.new_plan(ptr %%constants) alwaysinline #0 {\n"
                   "  %%plan = call ptr @malloc(i64 32)\n"
                   "  %%plan.ok = icmp ne ptr %%plan, null\n");
    write_requirement(text, "plan");
    allocate_block(text, "scratch", parts->scratch_bytes);
    write_requirement(text, "scratch");
    clear_block(text, "scratch", parts->scratch_bytes);
    text_add(text, "  %%scratch.at = getelementptr %%Plan, ptr %%plan, i64 0, i32 1\n"
                   "  %%origin.at = getelementptr %%Plan, ptr %%plan, i64 0, i32 2\n"
                   "  %%count.at = getelementptr %%Plan, ptr %%plan, i64 0, i32 3\n"
                   "  store ptr %%constants, ptr %%plan\n"
                   "  store ptr %%scratch, ptr %%scratch.at\n"
                   "  store ptr %%plan, ptr %%origin.at\n"
                   "  store i64 1, ptr %%count.at\n"
                   "  ret ptr %%plan\n"
                   "refuse:\n"
                   "  call void @free(ptr %%plan)\n"
                   "  ret ptr null\n"
                   "}\n");
}

static void load_scratch(Text *text)
{
    text_add(text, "  %%scratch.at = getelementptr %%Plan, ptr %%plan, i64 0, i32 1\n"
                   "  %%scratch = load ptr, ptr %%scratch.at\n");
}

static void write_create(Text *text, const Workload *workload, const KernelParts *parts)
{
    text_add(text, "define ptr @$_create(");
    runtime_create_parameters(text, workload);
    text_add(text, ") #1 {\n");
    reserve_frame(text, workload);
    text_add(text, "  %%cpu.ok = call i1 @$.supported()\n");
    write_requirement(text, "cpu");
    allocate_block(text, "constants", parts->constant_bytes);
    write_requirement(text, "constants");
    text_add(text, "  %%plan = call ptr @$.new_plan(ptr %%constants)\n"
                   "  %%failed = icmp eq ptr %%plan, null\n"
                   "  br i1 %%failed, label %%release, label %%fill\n"
                   "fill:\n");
    clear_block(text, "constants", parts->constant_bytes);
    load_scratch(text);
    fill_frame(text, workload, 1U << ROLE_CONST);
    for (int i = 0; i < workload->sizes.count; i++)
        fill_slot(text, FRAME_SIZES + i,
                  arena_format(text->arena, "i64 %" PRId64, workload->sizes.items[i].bound));
    text_add(text, "  call void @$.prepare(ptr %%frame)\n"
                   "  ret ptr %%plan\n"
                   "release:\n"
                   "  call void @free(ptr %%constants)\n"
                   "  br label %%refuse\n"
                   "refuse:\n"
                   "  ret ptr null\n"
                   "}\n");
}

/* `run`, or `run_on`. */
static void write_run(Text *text, const Workload *workload, int threads, bool on_pool)
{
    text_add(text, "define i32 @$_run%s(", on_pool ? "_on" : "");
    runtime_run_parameters(text, workload, on_pool);
    text_add(text, ") %s {\n", on_pool ? "#1" : "#0");
    reserve_frame(text, workload);
    for (int i = 0; i < workload->sizes.count; i++) {
        const char *size = arena_format(text->arena, "size.%d", i);
        text_add(text, "  %%%s.ok = icmp ule i64 %%%s, %" PRId64 "\n", size, size,
                 workload->sizes.items[i].bound);
        write_requirement(text, size);
        fill_slot(text, FRAME_SIZES + i, arena_format(text->arena, "i64 %%%s", size));
    }
    text_add(text, "  %%constants = load ptr, ptr %%plan\n");
    load_scratch(text);
    fill_frame(text, workload, 1U << ROLE_INPUT | 1U << ROLE_OUTPUT);
    if (on_pool)
        text_add(text,
                 "  call void @$.join(ptr %%frame, i64 0, i64 1, ptr %%pool, ptr %%context)\n");
    else
        text_add(text, "  call void @$.start(ptr %%frame, i32 %d)\n", threads);
    text_add(text, "  %%status = load i32, ptr %%slot.%d\n  ret i32 %%status\n", FRAME_STATUS);
    text_add(text, "refuse:\n  ret i32 %d\n}\n", STATUS_BAD_SIZE);
}

/* The Python module looks for this text in the library's file, before it trusts its own shapes. */
static void write_stamp(Text *text, const Workload *workload)
{
    const char *stamp = arena_format(text->arena, "kiln workload %s", workload->id.hex);
    text_add(text,
             "@$.stamp = internal constant [%zu x i8] c\"%s\"\n"
             "@llvm.compiler.used = appending global [1 x ptr] [ptr @$.stamp],\n"
             "    section \"llvm.metadata\"\n",
             strlen(stamp), stamp);
}

/* glibc has a function for gettid only since 2.30, so the guard makes the system call by number. */
static void write_guard(Text *text, const Target *target)
{
    text_add(text, "@$.gettid = internal constant i64 %d\n%s%s",
             same_text(target->arch, "aarch64") ? GETTID_AARCH64 : GETTID_X86_64, guard_text,
             loading_text);
}

static const char *runtime_text(const Module *module, const KernelParts *parts)
{
    const Task *task = module->task;
    int threads = (int)smaller(parts->workers, task->target.threads);
    Text text = {.arena = module->arena};
    text_add(&text, "declare void @$.prepare(ptr)\ndeclare void @$.drive(ptr, ptr)\n%s%s%s",
             memory_text, launcher_text, threads > 1 ? openmp_text : serial_text);
    write_cpu_check(&text, &task->target);
    write_new_plan(&text, parts);
    write_create(&text, task->workload, parts);
    write_run(&text, task->workload, threads, false);
    bool candidate = same_text(module->name, CANDIDATE_PREFIX);
    if (threads > 1 && candidate)
        text_add(&text, "%s", unguarded_text);
    else if (threads > 1)
        write_guard(&text, &task->target);
    /* Nothing calls the rest while a candidate is measured, and it takes milliseconds to compile.
     */
    if (!candidate) {
        write_stamp(&text, task->workload);
        write_run(&text, task->workload, threads, true);
        text_add(&text, "%s", application_text);
    }
    return text_string(&text);
}

LLVMValueRef runtime_launcher(Module *module)
{
    const char *name = module_symbol(module, "launch");
    LLVMValueRef launcher = LLVMGetNamedFunction(module->module, name);
    if (launcher)
        return launcher;
    LLVMContextRef context = module->context;
    LLVMTypeRef pointer = LLVMPointerTypeInContext(context, 0);
    LLVMTypeRef parameters[] = {pointer,
                                pointer,
                                pointer,
                                pointer,
                                LLVMInt64TypeInContext(context),
                                LLVMInt1TypeInContext(context)};
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(context), parameters, COUNT(parameters), false);
    return LLVMAddFunction(module->module, name, type);
}

/* The linker joins only external symbols, and by name. */
static void expose(const Module *module, LLVMValueRef function, const char *suffix)
{
    const char *name = module_symbol(module, suffix);
    LLVMSetValueName2(function, name, strlen(name));
    LLVMSetLinkage(function, LLVMExternalLinkage);
}

Error runtime_define(Module *module, const KernelParts *parts)
{
    expose(module, parts->prepare, "prepare");
    expose(module, parts->drive, "drive");
    TRY(module_add_text(module, runtime_text(module, parts)));
    const char *const joined[] = {"prepare", "drive", "launch"};
    for (int i = 0; i < COUNT(joined); i++)
        LLVMSetLinkage(LLVMGetNamedFunction(module->module, module_symbol(module, joined[i])),
                       LLVMInternalLinkage);
    return success();
}
