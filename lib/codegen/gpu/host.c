/* Like the CPU's runtime, this is LLVM IR text, so that a kernel is one object. Each plan finds the
 * driver's functions with dlopen, so a program links, and starts, on a machine without CUDA. */
#include "codegen/gpu/host.h"

#include "base/integer.h"
#include "base/text.h"
#include "codegen/ir_text.h"

#include <inttypes.h>

static const char *const driver_functions[] = {
    "cuInit",
    "cuDeviceGet",
    "cuCtxGetCurrent",
    "cuDevicePrimaryCtxRetain",
    "cuDevicePrimaryCtxRelease_v2",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuCtxSynchronize",
    "cuModuleLoadData",
    "cuModuleUnload",
    "cuModuleGetFunction",
    "cuFuncSetAttribute",
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuMemsetD8Async",
    "cuMemcpyDtoHAsync_v2",
    "cuStreamSynchronize",
    "cuLaunchKernel",
};

/* A plan is an array of 8-byte slots: these, then the driver's functions, then the entries. */
static const char *const plan_fields[] = {"context", "retained", "device", "module",
                                          "memory",  "stream",   "status"};

enum {
    DRIVER_NO_DEVICE = 100,
    DRIVER_NOT_FOUND = 500,
    DRIVER_OUT_OF_MEMORY = 2,
    MAX_DYNAMIC_SHARED_ATTRIBUTE = 8,
    SHARED_BYTES_WITHOUT_ASKING = 48 << 10,
    BLOCK_ALIGNMENT = 256,
};

typedef struct {
    Text text;
    const Workload *workload;
    const DeviceCode *device;
    int values; /* how many names were made up */
} Host;

static int entry_slot(int launch)
{
    return COUNT(plan_fields) + COUNT(driver_functions) + launch;
}

/* The plan's one block of device memory holds the status, the constants and the scratch. */
static int64_t scratch_offset(const DeviceCode *device)
{
    return BLOCK_ALIGNMENT + round_up(device->constant_bytes, BLOCK_ALIGNMENT);
}

/* Gives the instruction's value a name, which it returns. */
static const char *PRINTF_LIKE(2, 3) value(Host *host, const char *format, ...)
{
    const char *name = arena_format(host->text.arena, "%%v%d", host->values++);
    va_list arguments;
    va_start(arguments, format);
    text_add(&host->text, "  %s = ", name);
    text_add_list(&host->text, format, arguments);
    text_add(&host->text, "\n");
    va_end(arguments);
    return name;
}

static const char *slot(Host *host, const char *array, int index)
{
    return value(host, "getelementptr i64, ptr %s, i64 %d", array, index);
}

/* Opens a function that has %plan, and names the address of each field after it. */
static void begin(Host *host, const char *signature)
{
    text_add(&host->text, "define %s #0 {\n", signature);
    for (int i = 0; i < COUNT(plan_fields); i++)
        text_add(&host->text, "  %%%s = getelementptr i64, ptr %%plan, i64 %d\n", plan_fields[i],
                 i);
}

/* Returns the i32 `result` from the function unless `condition` holds. */
static void require(Host *host, const char *condition, const char *result)
{
    int label = host->values++;
    text_add(&host->text, "  br i1 %s, label %%yes%d, label %%no%d\nno%d:\n  ret i32 %s\nyes%d:\n",
             condition, label, label, label, result, label);
}

static const char *number(Host *host, int whole)
{
    return arena_format(host->text.arena, "%d", whole);
}

/* Calls the driver, and returns the name of its result. */
static const char *ask(Host *host, const char *function, const char *arguments)
{
    int index = 0;
    while (!same_text(driver_functions[index], function))
        index++;
    const char *address = slot(host, "%plan", COUNT(plan_fields) + index);
    return value(host, "call i32 %s(%s)", value(host, "load ptr, ptr %s", address), arguments);
}

/* Calls the driver, and returns from the function with any error. */
static void PRINTF_LIKE(3, 4) demand(Host *host, const char *function, const char *format, ...)
{
    Text arguments = {.arena = host->text.arena};
    va_list list;
    va_start(list, format);
    text_add_list(&arguments, format, list);
    va_end(list);
    const char *result = ask(host, function, text_string(&arguments));
    require(host, value(host, "icmp eq i32 %s, 0", result), result);
}

static const char *field(Host *host, const char *name)
{
    return value(host, "load ptr, ptr %%%s", name);
}

static void write_string(Host *host, const char *name, const char *bytes)
{
    text_add(&host->text, "@$.%s = private constant [%zu x i8] c\"", name, strlen(bytes) + 1);
    while (*bytes) {
        int plain = (int)strcspn(bytes, "\"\\\n$");
        text_add(&host->text, "%.*s", plain, bytes);
        bytes += plain;
        if (*bytes)
            text_add(&host->text, "\\%02X", (unsigned char)*bytes++);
    }
    text_add(&host->text, "\\00\"\n");
}

static void write_strings(Host *host)
{
    write_string(host, "ptx", host->device->code.bytes);
    write_string(host, "driver", "libcuda.so.1");
    for (int i = 0; i < COUNT(driver_functions); i++)
        write_string(host, driver_functions[i], driver_functions[i]);
    for (int i = 0; i < host->device->launches.count; i++)
        write_string(host, arena_format(host->text.arena, "entry.%d", i),
                     host->device->launches.items[i].entry);
}

/* Takes the thread's current context, or else the first card's primary one. The driver is never
 * unloaded, since it has threads of its own. */
static void write_connect(Host *host)
{
    begin(host, "internal i32 @$.connect(ptr %plan)");
    const char *library = value(host, "call ptr @dlopen(ptr @$.driver, i32 2)");
    require(host, value(host, "icmp ne ptr %s, null", library), number(host, DRIVER_NO_DEVICE));
    for (int i = 0; i < COUNT(driver_functions); i++) {
        const char *function =
            value(host, "call ptr @dlsym(ptr %s, ptr @$.%s)", library, driver_functions[i]);
        require(host, value(host, "icmp ne ptr %s, null", function),
                number(host, DRIVER_NOT_FOUND));
        const char *address = slot(host, "%plan", COUNT(plan_fields) + i);
        text_add(&host->text, "  store ptr %s, ptr %s\n", function, address);
    }
    demand(host, "cuInit", "i32 0");
    demand(host, "cuCtxGetCurrent", "ptr %%context");
    require(host, value(host, "icmp eq ptr %s, null", field(host, "context")), "0");
    demand(host, "cuDeviceGet", "ptr %%device, i32 0");
    demand(host, "cuDevicePrimaryCtxRetain", "ptr %%context, i32 %s",
           value(host, "load i32, ptr %%device"));
    text_add(&host->text, "  store i1 true, ptr %%retained\n  ret i32 0\n}\n");
}

/* Does a job with the plan's context current, and leaves the thread's context as it was. */
static void write_within(Host *host)
{
    begin(host, "internal i32 @$.within(ptr %plan, ptr %job, ptr %frame)");
    text_add(&host->text, "  %%popped = alloca ptr\n");
    demand(host, "cuCtxPushCurrent_v2", "ptr %s", field(host, "context"));
    const char *result = value(host, "call i32 %%job(ptr %%plan, ptr %%frame)");
    ask(host, "cuCtxPopCurrent_v2", "ptr %popped");
    text_add(&host->text, "  ret i32 %s\n}\n", result);
}

static void point_into_memory(Host *host, int frame_slot, int64_t offset)
{
    const char *pointer =
        value(host, "getelementptr i8, ptr %s, i64 %" PRId64, field(host, "memory"), offset);
    const char *address = slot(host, "%frame", frame_slot);
    text_add(&host->text, "  store ptr %s, ptr %s\n", pointer, address);
}

static void write_launches(Host *host, bool in_create)
{
    point_into_memory(host, FRAME_STATUS, 0);
    point_into_memory(host, FRAME_CONSTANTS, BLOCK_ALIGNMENT);
    point_into_memory(host, FRAME_SCRATCH, scratch_offset(host->device));
    text_add(&host->text, "  store ptr %%frame, ptr %%parameters\n");
    for (int i = 0; i < host->device->launches.count; i++) {
        const DeviceLaunch *launch = &host->device->launches.items[i];
        if (launch->in_create != in_create)
            continue;
        const char *entry = value(host, "load ptr, ptr %s", slot(host, "%plan", entry_slot(i)));
        demand(host, "cuLaunchKernel",
               "ptr %s, i32 %u, i32 %u, i32 %u, i32 %u, i32 %u, i32 %u, i32 %u, ptr %s, "
               "ptr %%parameters, ptr null",
               entry, launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0],
               launch->block[1], launch->block[2], launch->shared_bytes, field(host, "stream"));
    }
}

/* It waits first, since any of the caller's streams may still be writing the constants. */
static void write_prepare(Host *host)
{
    const DeviceCode *device = host->device;
    begin(host, "internal i32 @$.prepare(ptr %plan, ptr %frame)");
    text_add(&host->text, "  %%parameters = alloca ptr\n");
    demand(host, "cuModuleLoadData", "ptr %%module, ptr @$.ptx");
    for (int i = 0; i < device->launches.count; i++) {
        const char *address = slot(host, "%plan", entry_slot(i));
        demand(host, "cuModuleGetFunction", "ptr %s, ptr %s, ptr @$.entry.%d", address,
               field(host, "module"), i);
        if (device->launches.items[i].shared_bytes > SHARED_BYTES_WITHOUT_ASKING)
            demand(host, "cuFuncSetAttribute", "ptr %s, i32 %d, i32 %u",
                   value(host, "load ptr, ptr %s", address), MAX_DYNAMIC_SHARED_ATTRIBUTE,
                   device->launches.items[i].shared_bytes);
    }
    demand(host, "cuMemAlloc_v2", "ptr %%memory, i64 %" PRId64,
           scratch_offset(device) + device->scratch_bytes);
    demand(host, "cuCtxSynchronize", "%s", "");
    write_launches(host, true);
    demand(host, "cuCtxSynchronize", "%s", "");
    text_add(&host->text, "  ret i32 0\n}\n");
}

/* Only a kernel that checks indices must wait for its stream, to learn the status. */
static void write_drive(Host *host)
{
    begin(host, "internal i32 @$.drive(ptr %plan, ptr %frame)");
    text_add(&host->text, "  %%parameters = alloca ptr\n");
    const char *memory = field(host, "memory");
    const char *stream = field(host, "stream");
    if (host->device->checks_indices)
        demand(host, "cuMemsetD8Async", "ptr %s, i8 zeroext 0, i64 4, ptr %s", memory, stream);
    write_launches(host, false);
    if (host->device->checks_indices) {
        demand(host, "cuMemcpyDtoHAsync_v2", "ptr %%status, ptr %s, i64 4, ptr %s", memory, stream);
        demand(host, "cuStreamSynchronize", "ptr %s", stream);
    }
    text_add(&host->text, "  ret i32 0\n}\n");
}

/* It waits for the whole context, since the plan's stream may be gone. */
static void write_release(Host *host)
{
    Arena *arena = host->text.arena;
    begin(host, "internal i32 @$.release(ptr %plan, ptr %frame)");
    const char *module = field(host, "module");
    require(host, value(host, "icmp ne ptr %s, null", module), "0");
    ask(host, "cuCtxSynchronize", "");
    ask(host, "cuModuleUnload", arena_format(arena, "ptr %s", module));
    const char *memory = field(host, "memory");
    require(host, value(host, "icmp ne ptr %s, null", memory), "0");
    ask(host, "cuMemFree_v2", arena_format(arena, "ptr %s", memory));
    text_add(&host->text, "  ret i32 0\n}\n");

    begin(host, "internal i32 @$.disconnect(ptr %plan)");
    require(host, value(host, "icmp ne ptr %%plan, null"), "0");
    require(host, value(host, "icmp ne ptr %s, null", field(host, "context")), "0");
    value(host, "call i32 @$.within(ptr %%plan, ptr @$.release, ptr null)");
    require(host, value(host, "load i1, ptr %%retained"), "0");
    demand(host, "cuDevicePrimaryCtxRelease_v2", "i32 %s", value(host, "load i32, ptr %%device"));
    text_add(&host->text, "  ret i32 0\n}\n");
}

static const char common_text[] =
    "attributes #0 = {nounwind uwtable noinline optnone} ; quick to compile\n"
    "declare ptr @dlopen(ptr, i32)\n"
    "declare ptr @dlsym(ptr, ptr)\n"
    "declare ptr @calloc(i64, i64)\n"
    "declare void @free(ptr)\n"
    "@$.error = internal global i32 0\n"
    "define internal i1 @$.succeeded(i32 %result) #0 {\n"
    "  %ok = icmp eq i32 %result, 0\n"
    "  br i1 %ok, label %done, label %note\n"
    "note:\n"
    "  store atomic i32 %result, ptr @$.error monotonic, align 4\n"
    "  br label %done\n"
    "done:\n"
    "  ret i1 %ok\n"
    "}\n"
    "define i32 @$_device_error() #0 {\n"
    "  %result = load atomic i32, ptr @$.error monotonic, align 4\n"
    "  ret i32 %result\n"
    "}\n"
    "define void @$_destroy(ptr %plan) #0 {\n"
    "  call i32 @$.disconnect(ptr %plan)\n"
    "  call void @free(ptr %plan)\n"
    "  ret void\n"
    "}\n";

static void write_set_up(Host *host)
{
    begin(host, "internal i32 @$.set_up(ptr %plan, ptr %frame)");
    require(host, value(host, "icmp ne ptr %%plan, null"), number(host, DRIVER_OUT_OF_MEMORY));
    const char *result = value(host, "call i32 @$.connect(ptr %%plan)");
    require(host, value(host, "icmp eq i32 %s, 0", result), result);
    result = value(host, "call i32 @$.within(ptr %%plan, ptr @$.prepare, ptr %%frame)");
    text_add(&host->text, "  ret i32 %s\n}\n", result);
}

static void fill_frame(Host *host, bool in_create)
{
    const Workload *workload = host->workload;
    int slots = host->device->frame_slots;
    text_add(&host->text,
             "  %%frame = alloca [%d x i64]\n  store [%d x i64] zeroinitializer, ptr %%frame\n",
             slots, slots);
    for (int i = 0; i < workload->sizes.count && !in_create; i++) {
        const char *address = slot(host, "%frame", FRAME_SIZES + i);
        text_add(&host->text, "  store i64 %%size.%d, ptr %s\n", i, address);
    }
    for (int i = 0; i < workload->tensors.count; i++) {
        Role role = workload->tensors.items[i].role;
        if (role == ROLE_LET || (role == ROLE_CONST) != in_create)
            continue;
        const char *address = slot(host, "%frame", FRAME_SIZES + workload->sizes.count + i);
        text_add(&host->text, "  store ptr %%tensor.%d, ptr %s\n", i, address);
    }
}

static void write_create(Host *host)
{
    Text parameters = {.arena = host->text.arena};
    runtime_create_parameters(&parameters, host->workload);
    text_add(&host->text, "define ptr @$_create(%s) #0 {\n", text_string(&parameters));
    fill_frame(host, true);
    text_add(&host->text,
             "  %%plan = call ptr @calloc(i64 %d, i64 8)\n"
             "  %%result = call i32 @$.set_up(ptr %%plan, ptr %%frame)\n"
             "  %%ok = call i1 @$.succeeded(i32 %%result)\n"
             "  br i1 %%ok, label %%done, label %%refuse\n"
             "done:\n"
             "  ret ptr %%plan\n"
             "refuse:\n"
             "  call void @$_destroy(ptr %%plan)\n"
             "  ret ptr null\n"
             "}\n",
             entry_slot(host->device->launches.count));
}

static void write_run(Host *host)
{
    const Workload *workload = host->workload;
    Text parameters = {.arena = host->text.arena};
    runtime_run_parameters(&parameters, workload, false);
    begin(host, arena_format(host->text.arena, "i32 @$_run(%s)", text_string(&parameters)));
    fill_frame(host, false);
    for (int i = 0; i < workload->sizes.count; i++)
        require(host,
                value(host, "icmp ule i64 %%size.%d, %" PRId64, i, workload->sizes.items[i].bound),
                number(host, STATUS_BAD_SIZE));
    const char *result = value(host, "call i32 @$.within(ptr %%plan, ptr @$.drive, ptr %%frame)");
    require(host, value(host, "call i1 @$.succeeded(i32 %s)", result),
            number(host, STATUS_DEVICE_ERROR));
    text_add(&host->text, "  %%outcome = load i32, ptr %%status\n  ret i32 %%outcome\n}\n");

    begin(host, "void @$_set_stream(ptr %plan, ptr %given)");
    text_add(&host->text, "  store ptr %%given, ptr %%stream\n  ret void\n}\n");
}

Error host_define(Module *module, const DeviceCode *device)
{
    Host host = {{.arena = module->arena}, module->task->workload, device, 0};
    text_add(&host.text, "%s", common_text);
    write_strings(&host);
    write_connect(&host);
    write_within(&host);
    write_prepare(&host);
    write_drive(&host);
    write_release(&host);
    write_set_up(&host);
    write_create(&host);
    write_run(&host);
    return module_add_text(module, text_string(&host.text));
}
