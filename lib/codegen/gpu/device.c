/* A GPU's kernel as PTX. */

#include "codegen/gpu/kernel.h"

#include <llvm/Config/llvm-config.h>

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3 };

static LLVMValueRef read_register(Emitter *emitter, Thread index)
{
    const char *name = arena_format(emitter->module->arena, "llvm.nvvm.read.ptx.sreg.%s.%c",
                                    index <= BLOCK_Z ? "ctaid" : "tid", 'x' + (index % GRID_AXES));
    return module_intrinsic(emitter->module, name, NULL, 0, NULL, 0);
}

static LLVMValueRef shared_memory(Emitter *emitter)
{
    Module *module = emitter->module;
    const char *name = arena_format(module->arena, "%s_shared", module->name);
    LLVMValueRef memory = LLVMGetNamedGlobal(module->module, name);
    if (memory)
        return memory;
    memory = LLVMAddGlobalInAddressSpace(
        module->module, LLVMArrayType2(module_type(module, TYPE_I8, 1), 0), name, SHARED_SPACE);
    LLVMSetAlignment(memory, 16);
    return memory;
}

static void barrier(Emitter *emitter)
{
    LLVMValueRef number = emit_integer(emitter->module, TYPE_I32, 1, 0);
    if (LLVM_VERSION_MAJOR < 21)
        module_intrinsic(emitter->module, "llvm.nvvm.barrier0", NULL, 0, NULL, 0);
    else
        module_intrinsic(emitter->module, "llvm.nvvm.barrier.cta.sync.aligned.all", NULL, 0,
                         &number, 1);
}

static LLVMValueRef shuffle_xor(Emitter *emitter, LLVMValueRef word, int64_t distance)
{
    Module *module = emitter->module;
    LLVMValueRef arguments[] = {emit_integer(module, TYPE_I32, 1, -1), /* the whole warp */
                                word, emit_integer(module, TYPE_I32, 1, distance),
                                emit_integer(module, TYPE_I32, 1, WARP_SIZE - 1)};
    return module_intrinsic(module, "llvm.nvvm.shfl.sync.bfly.i32", NULL, 0, arguments,
                            COUNT(arguments));
}

static const GpuBackend nvptx = {
    .global_space = GLOBAL_SPACE,
    .read_index = read_register,
    .shared_memory = shared_memory,
    .status_is_indirect = true,
    .barrier = barrier,
    .shuffle = shuffle_xor,
};

/* LLVM 21 moved these from metadata to attributes. */
static void annotate(Module *module, LLVMValueRef entry, const char *key, int64_t value)
{
    LLVMContextRef context = module->context;
    if (LLVM_VERSION_MAJOR >= 21) {
        LLVMAddTargetDependentFunctionAttr(entry, arena_format(module->arena, "nvvm.%s", key),
                                           arena_format(module->arena, "%d", (int)value));
        return;
    }
    LLVMMetadataRef fields[] = {LLVMValueAsMetadata(entry),
                                LLVMMDStringInContext2(context, key, strlen(key)),
                                LLVMValueAsMetadata(emit_integer(module, TYPE_I32, 1, value))};
    LLVMAddNamedMetadataOperand(
        module->module, "nvvm.annotations",
        LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, fields, COUNT(fields))));
}

/* The driver then keeps to as many registers as such blocks may have. Only the product of the
 * block's sides counts. */
static void set_launch_bounds(Module *module, LLVMValueRef entry, const Launch *launch)
{
    annotate(module, entry, LLVM_VERSION_MAJOR >= 21 ? "maxntid" : "maxntidx",
             launch_threads(launch));
    if (launch->resident_blocks > 0)
        annotate(module, entry, "minctasm", launch->resident_blocks);
}

static LLVMValueRef add_entry(Module *module, const char *name)
{
    const Workload *workload = module->task->workload;
    LLVMTypeRef pointer = module_pointer(module);
    LLVMValueRef entry = LLVMAddFunction(module->module, name,
                                         LLVMFunctionType(module_void(module), &pointer, 1, false));
    LLVMSetFunctionCallConv(entry, LLVMPTXKernelCallConv);
    module_mark(module, entry, "nounwind", 0);
    module_mark(module, entry, "convergent", 0);
    LLVMTypeRef frame = LLVMArrayType2(module_type(module, TYPE_I64, 1),
                                       (uint64_t)tensor_slot(workload, workload->tensors.count));
    LLVMAddAttributeAtIndex(
        entry, 1, LLVMCreateTypeAttribute(module->context, attribute_kind("byval"), frame));
    LLVMSetParamAlignment(LLVMGetParam(entry, 0), sizeof(int64_t));
    return entry;
}

static void add_launch(Module *module, const Program *program, const Launch *launch,
                       DeviceCode *device)
{
    DeviceLaunch described = {
        .entry = arena_format(module->arena, "%s_launch%d", module->name, device->launches.count),
        .in_create = launch->in_create,
        .shared_bytes = launch->shared_bytes};
    for (int i = 0; i < GRID_AXES; i++) {
        described.grid[i] = launch->grid[i];
        described.block[i] = launch->block[i];
    }
    PUSH(module->arena, device->launches, described);
    device->checks_indices |= launch_checks_indices(launch);
    LLVMValueRef entry = add_entry(module, described.entry);
    set_launch_bounds(module, entry, launch);
    emit_launch(module, program, launch, &nvptx, entry);
}

Error device_compile(Arena *arena, const struct Program *program, const char *name, CodeForm form,
                     DeviceCode *device)
{
    const Task *task = program->schedule->task;
    TRY(check_launches(program));
    *device = (DeviceCode){.constant_bytes = program->constant_bytes,
                           .scratch_bytes = program->shared_bytes};
    Module module;
    TRY(module_open(arena, task, name, &module));
    for (int i = 0; i < program->launches.count; i++) {
        if (program->launches.items[i].body)
            add_launch(&module, program, &program->launches.items[i], device);
    }
    return module_finish(&module, success(), form, &device->code);
}
