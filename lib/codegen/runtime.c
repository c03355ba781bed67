/* The exported interface round a kernel's loops. It is written as LLVM IR text and linked in, so
 * that a kernel is one object that needs no library of kiln's. It carries no target attributes, so
 * it is compiled for the architecture's baseline and `create` can run on any CPU. */
#include "base/integer.h"
#include "base/text.h"
#include "codegen/cpu_check.h"
#include "codegen/module.h"

#include <inttypes.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>

/* Both blocks are 64-byte aligned. One that fills a huge page asks for those, to spare the TLB. */
static const char memory_text[] =
    "%Plan = type {ptr, ptr} ; constants, scratch\n"
    "declare ptr @malloc(i64)\n"
    "declare ptr @aligned_alloc(i64, i64)\n"
    "declare i32 @madvise(ptr, i64, i32)\n"
    "declare ptr @memset(ptr, i32, i64)\n"
    "declare void @free(ptr)\n"
    "attributes #0 = {nounwind uwtable}\n"
    "attributes #1 = {nounwind uwtable noinline optnone} ; quick to compile, for what runs once\n"
    "define void @$_destroy(ptr %plan) #1 {\n"
    "  %absent = icmp eq ptr %plan, null\n"
    "  br i1 %absent, label %done, label %release\n"
    "release:\n"
    "  %blocks = load %Plan, ptr %plan\n"
    "  %constants = extractvalue %Plan %blocks, 0\n"
    "  %scratch = extractvalue %Plan %blocks, 1\n"
    "  call void @free(ptr %constants)\n"
    "  call void @free(ptr %scratch)\n"
    "  call void @free(ptr %plan)\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n";

/* A team is {this thread's number, the number of threads}. The runtime may grant fewer threads than
 * there are workers, so each thread takes every n-th: the same ones on every call. */
static const char launcher_text[] =
    "%Team = type {i64, i64}\n"
    "define void @$.launch(ptr %team, ptr %phase, ptr %frame, ptr %outer, i64 %workers, i1 %last)\n"
    "    alwaysinline #0 {\n"
    "entry:\n"
    "  %place = load %Team, ptr %team\n"
    "  %thread = extractvalue %Team %place, 0\n"
    "  %threads = extractvalue %Team %place, 1\n"
    "  br label %test\n"
    "test:\n"
    "  %worker = phi i64 [%thread, %entry], [%next, %work]\n"
    "  %more = icmp slt i64 %worker, %workers\n"
    "  br i1 %more, label %work, label %done\n"
    "work:\n"
    "  call void %phase(ptr %frame, ptr %outer, i64 %worker)\n"
    "  %next = add i64 %worker, %threads\n"
    "  br label %test\n"
    "done:\n"
    "  call void @$.wait(i1 %last)\n"
    "  ret void\n"
    "}\n";

/* NAME.start(frame, most) runs `drive` on a team of at most so many threads. */
static const char serial_text[] =
    "define internal void @$.wait(i1 %last) alwaysinline #0 {\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.start(ptr %frame, i32 %most) alwaysinline #0 {\n"
    "  %team = alloca %Team\n"
    "  store %Team {i64 0, i64 1}, ptr %team\n"
    "  call void @$.drive(ptr %frame, ptr %team)\n"
    "  ret void\n"
    "}\n";

/* The end of the region waits for the last phase. A team of one needs its region too: without it,
 * a barrier would belong to the caller's own team. */
static const char openmp_text[] =
    "declare void @GOMP_parallel(ptr, ptr, i32, i32)\n"
    "declare void @GOMP_barrier()\n"
    "declare i32 @omp_get_thread_num()\n"
    "declare i32 @omp_get_num_threads()\n"
    "declare i32 @omp_get_max_threads()\n"
    "define internal void @$.wait(i1 %last) alwaysinline #0 {\n"
    "  br i1 %last, label %done, label %wait\n"
    "wait:\n"
    "  call void @GOMP_barrier()\n"
    "  br label %done\n"
    "done:\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.thread(ptr %frame) #0 {\n"
    "  %team = alloca %Team\n"
    "  %number = call i32 @omp_get_thread_num()\n"
    "  %count = call i32 @omp_get_num_threads()\n"
    "  %thread = zext i32 %number to i64\n"
    "  %threads = zext i32 %count to i64\n"
    "  %half = insertvalue %Team poison, i64 %thread, 0\n"
    "  %place = insertvalue %Team %half, i64 %threads, 1\n"
    "  store %Team %place, ptr %team\n"
    "  call void @$.drive(ptr %frame, ptr %team)\n"
    "  ret void\n"
    "}\n"
    "define internal void @$.start(ptr %frame, i32 %most) alwaysinline #0 {\n"
    "  %allowed = call i32 @omp_get_max_threads()\n"
    "  %threads = call i32 @llvm.smin.i32(i32 %allowed, i32 %most)\n"
    "  call void @GOMP_parallel(ptr @$.thread, ptr %frame, i32 %threads, i32 0)\n"
    "  ret void\n"
    "}\n";

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, MADVISE_HUGE_PAGES = 14 };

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

static void write_create(Text *text, const Workload *workload, const KernelParts *parts)
{
    text_add(text, "define ptr @$_create(");
    write_tensor_parameters(text, workload, ROLE_CONST, "");
    text_add(text, ") #1 {\n");
    reserve_frame(text, workload);
    text_add(text, "  %%cpu.ok = call i1 @$.supported()\n");
    write_requirement(text, "cpu");
    text_add(text, "  %%plan = call ptr @malloc(i64 16)\n  %%plan.ok = icmp ne ptr %%plan, null\n");
    write_requirement(text, "plan");
    allocate_block(text, "constants", parts->constant_bytes);
    allocate_block(text, "scratch", parts->scratch_bytes);
    text_add(text, "  %%half = insertvalue %%Plan poison, ptr %%constants, 0\n"
                   "  %%blocks = insertvalue %%Plan %%half, ptr %%scratch, 1\n"
                   "  store %%Plan %%blocks, ptr %%plan\n"
                   "  %%allocated = and i1 %%constants.ok, %%scratch.ok\n"
                   "  br i1 %%allocated, label %%fill, label %%release\n"
                   "fill:\n");
    clear_block(text, "constants", parts->constant_bytes);
    clear_block(text, "scratch", parts->scratch_bytes);
    fill_frame(text, workload, 1U << ROLE_CONST);
    for (int i = 0; i < workload->sizes.count; i++)
        fill_slot(text, FRAME_SIZES + i,
                  arena_format(text->arena, "i64 %" PRId64, workload->sizes.items[i].bound));
    text_add(text, "  call void @$.prepare(ptr %%frame)\n"
                   "  ret ptr %%plan\n"
                   "release:\n"
                   "  call void @$_destroy(ptr %%plan)\n"
                   "  br label %%refuse\n"
                   "refuse:\n"
                   "  ret ptr null\n"
                   "}\n");
}

static void write_run(Text *text, const Workload *workload, int threads)
{
    text_add(text, "define i32 @$_run(ptr %%plan");
    for (int i = 0; i < workload->sizes.count; i++)
        text_add(text, ", i64 %%size.%d", i);
    write_tensor_parameters(text, workload, ROLE_INPUT, ", ");
    write_tensor_parameters(text, workload, ROLE_OUTPUT, ", ");
    text_add(text, ") #0 {\n");
    reserve_frame(text, workload);
    for (int i = 0; i < workload->sizes.count; i++) {
        const char *size = arena_format(text->arena, "size.%d", i);
        text_add(text, "  %%%s.ok = icmp ule i64 %%%s, %" PRId64 "\n", size, size,
                 workload->sizes.items[i].bound);
        write_requirement(text, size);
        fill_slot(text, FRAME_SIZES + i, arena_format(text->arena, "i64 %%%s", size));
    }
    text_add(text, "  %%blocks = load %%Plan, ptr %%plan\n"
                   "  %%constants = extractvalue %%Plan %%blocks, 0\n"
                   "  %%scratch = extractvalue %%Plan %%blocks, 1\n");
    fill_frame(text, workload, 1U << ROLE_INPUT | 1U << ROLE_OUTPUT);
    text_add(text, "  call void @$.start(ptr %%frame, i32 %d)\n", threads);
    text_add(text, "  %%status = load i32, ptr %%slot.%d\n  ret i32 %%status\n", FRAME_STATUS);
    text_add(text, "refuse:\n  ret i32 %d\n}\n", STATUS_BAD_SIZE);
}

/* Puts the module's name for each `$`. */
static Text with_name(const Module *module, const char *source)
{
    Text text = {.arena = module->arena};
    for (const char *mark; (mark = strchr(source, '$')); source = mark + 1)
        text_add(&text, "%.*s%s", (int)(mark - source), source, module->name);
    text_add(&text, "%s", source);
    return text;
}

static Text runtime_text(const Module *module, const KernelParts *parts)
{
    const Task *task = module->task;
    int threads = (int)smaller(parts->workers, task->target.threads);
    Text text = {.arena = module->arena};
    text_add(&text, "declare void @$.prepare(ptr)\ndeclare void @$.drive(ptr, ptr)\n%s%s%s",
             memory_text, launcher_text, threads > 1 ? openmp_text : serial_text);
    write_cpu_check(&text, &task->target);
    write_create(&text, task->workload, parts);
    write_run(&text, task->workload, threads);
    return with_name(module, text_string(&text));
}

static const char *symbol(const Module *module, const char *suffix)
{
    return arena_format(module->arena, "%s.%s", module->name, suffix);
}

LLVMValueRef runtime_launcher(Module *module)
{
    const char *name = symbol(module, "launch");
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
    const char *name = symbol(module, suffix);
    LLVMSetValueName2(function, name, strlen(name));
    LLVMSetLinkage(function, LLVMExternalLinkage);
}

Error runtime_define(Module *module, const KernelParts *parts)
{
    Text text = runtime_text(module, parts);
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRange(text.data, text.length, "runtime", true);
    LLVMModuleRef runtime = NULL;
    char *message = NULL;
    if (LLVMParseIRInContext(module->context, buffer, &runtime, &message)) {
        Error error = failure("cannot build the runtime of %s: %s", module->name, message);
        LLVMDisposeMessage(message);
        return error;
    }
    LLVMSetTarget(runtime, LLVMGetTarget(module->module));
    LLVMSetDataLayout(runtime, LLVMGetDataLayoutStr(module->module));
    expose(module, parts->prepare, "prepare");
    expose(module, parts->drive, "drive");
    if (LLVMLinkModules2(module->module, runtime))
        return failure("cannot link the runtime of %s", module->name);
    const char *const joined[] = {"prepare", "drive", "launch"};
    for (int i = 0; i < COUNT(joined); i++)
        LLVMSetLinkage(LLVMGetNamedFunction(module->module, symbol(module, joined[i])),
                       LLVMInternalLinkage);
    return success();
}
