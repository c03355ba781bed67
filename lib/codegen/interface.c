#include "codegen/interface.h"

#include "base/integer.h"
#include "codegen/bitcode.h"
#include "runtime/exported.h"
#include "runtime/network.h"

typedef enum { RETURNS_NOTHING, RETURNS_INT, RETURNS_WORD, RETURNS_POINTER } Returned;

/* What follows a function's first pointers, and is passed on to the runtime in a frame. */
typedef enum { TAKES_NO_MORE, TAKES_CONSTANTS, TAKES_SIZES_AND_TENSORS } Framed;

static const struct {
    const char *suffix;
    Returned result;
    int pointers; /* such as the plan */
    Framed framed;
    bool ends_with_word; /* the last of those first parameters is an integer instead */
} exported[] = {
    [EXPORTED_SUPPORTED] = {"supported", RETURNS_INT, 0, TAKES_NO_MORE},
    [EXPORTED_CREATE] = {"create", RETURNS_POINTER, 0, TAKES_CONSTANTS},
    [EXPORTED_CLONE] = {"clone", RETURNS_POINTER, 1, TAKES_NO_MORE},
    [EXPORTED_DESTROY] = {"destroy", RETURNS_NOTHING, 1, TAKES_NO_MORE},
    [EXPORTED_RUN] = {"run", RETURNS_INT, 1, TAKES_SIZES_AND_TENSORS},
    [EXPORTED_RUN_ON] = {"run_on", RETURNS_INT, 3, TAKES_SIZES_AND_TENSORS},
    [EXPORTED_CONSTANTS] = {"constants", RETURNS_POINTER, 2, TAKES_NO_MORE},
    [EXPORTED_OBSERVE] = {"observe", RETURNS_NOTHING, 3, TAKES_NO_MORE},
    [EXPORTED_LENGTH] = {"length", RETURNS_WORD, 1, TAKES_NO_MORE},
    [EXPORTED_REWIND] = {"rewind", RETURNS_INT, 2, TAKES_NO_MORE, .ends_with_word = true},
    [EXPORTED_SET_STREAM] = {"set_stream", RETURNS_NOTHING, 2, TAKES_NO_MORE},
    [EXPORTED_DEVICE_ERROR] = {"device_error", RETURNS_INT, 0, TAKES_NO_MORE},
};

enum { MOST_POINTERS = 3, MOST_SLOTS = FRAME_SIZES + MAX_SIZES + MOST_NETWORK_TENSORS };
_Static_assert(MOST_CALL_SLOTS >= FRAME_SIZES + MAX_SIZES + MAX_TENSORS &&
                   MOST_NETWORK_SIZES == (int)MAX_SIZES,
               "a frame must fit");

typedef struct {
    LLVMValueRef function;
    LLVMTypeRef result;
    int count;
    LLVMValueRef parameters[MOST_POINTERS + MOST_SLOTS];
    int slots[MOST_POINTERS + MOST_SLOTS]; /* in the frame, of each after the first pointers */
} Signature;

static void add_tensors(Signature *signature, const Workload *workload, Role role)
{
    for (int i = 0; i < workload->tensors.count; i++) {
        if (workload->tensors.items[i].role == role)
            signature->slots[signature->count++] = tensor_slot(workload, i);
    }
}

static bool is_size(const Workload *workload, int slot)
{
    return slot >= FRAME_SIZES && slot < tensor_slot(workload, 0);
}

static Signature declare(Module *module, const char *prefix, Exported which)
{
    const Workload *workload = module->task->workload;
    const LLVMTypeRef results[] = {[RETURNS_NOTHING] = module_void(module),
                                   [RETURNS_INT] = module_type(module, TYPE_I32, 1),
                                   [RETURNS_WORD] = module_type(module, TYPE_I64, 1),
                                   [RETURNS_POINTER] = module_pointer(module)};
    Signature signature = {.result = results[exported[which].result],
                           .count = exported[which].pointers};
    if (exported[which].framed == TAKES_CONSTANTS)
        add_tensors(&signature, workload, ROLE_CONST);
    if (exported[which].framed == TAKES_SIZES_AND_TENSORS) {
        for (int i = 0; i < workload->sizes.count; i++) {
            if (!module->network || i != module->network->facts.state.length_size)
                signature.slots[signature.count++] = FRAME_SIZES + i;
        }
        add_tensors(&signature, workload, ROLE_INPUT);
        add_tensors(&signature, workload, ROLE_OUTPUT);
    }
    LLVMTypeRef types[COUNT(signature.parameters)];
    for (int i = 0; i < signature.count; i++)
        types[i] = is_size(workload, signature.slots[i]) ? module_type(module, TYPE_I64, 1)
                                                         : module_pointer(module);
    if (exported[which].ends_with_word)
        types[signature.count - 1] = results[RETURNS_WORD];
    signature.function = LLVMAddFunction(
        module->module, arena_format(module->arena, "%s_%s", prefix, exported[which].suffix),
        LLVMFunctionType(signature.result, types, (unsigned)signature.count, false));
    LLVMGetParams(signature.function, signature.parameters);
    return signature;
}

static Signature begin(Module *module, Exported which)
{
    Signature signature = declare(module, module->name, which);
    module_allow_stack_walks(module, signature.function);
    module_begin(module, signature.function);
    return signature;
}

static void return_result(Module *module, const Signature *signature, LLVMValueRef call)
{
    LLVMBuildRet(module->builder, signature->result == module_void(module) ? NULL : call);
}

/* As an unsigned number, a negative size is too large. */
static void refuse_beyond(Module *module, const Signature *signature, LLVMValueRef size,
                          int64_t bound)
{
    LLVMBuilderRef builder = module->builder;
    LLVMBasicBlockRef within = module_block(module);
    LLVMBasicBlockRef beyond = module_block(module);
    LLVMBuildCondBr(builder,
                    LLVMBuildICmp(builder, LLVMIntULE, size, module_word(module, bound), ""),
                    within, beyond);
    LLVMPositionBuilderAtEnd(builder, beyond);
    LLVMBuildRet(builder, LLVMConstInt(signature->result, STATUS_BAD_SIZE, false));
    LLVMPositionBuilderAtEnd(builder, within);
}

/* The runtime fills the slots before FRAME_SIZES. Others that have no parameter are zero. */
static LLVMValueRef fill_frame(Module *module, const Signature *signature)
{
    const Workload *workload = module->task->workload;
    int slots = tensor_slot(workload, workload->tensors.count);
    LLVMTypeRef word = module_type(module, TYPE_I64, 1);
    LLVMValueRef frame =
        LLVMBuildAlloca(module->builder, LLVMArrayType2(word, (uint64_t)slots), "frame");
    LLVMValueRef values[MOST_SLOTS] = {0};
    for (int i = 0; i < signature->count; i++)
        values[signature->slots[i]] = signature->parameters[i];
    for (int slot = FRAME_SIZES; slot < slots; slot++) {
        if (values[slot] && is_size(workload, slot))
            refuse_beyond(module, signature, values[slot],
                          workload->sizes.items[slot - FRAME_SIZES].bound);
        LLVMBuildStore(module->builder, values[slot] ? values[slot] : module_word(module, 0),
                       slot_address(module, frame, slot));
    }
    return frame;
}

/* The runtime's function `job` takes the first pointers, and then the frame if there is one. */
static void export_as(Module *module, Exported which, const char *job)
{
    Signature signature = begin(module, which);
    /* Only `run` is timed, so the rest is compiled quickly and not well. */
    if (which != EXPORTED_RUN)
        module_skip_optimising(module, signature.function);
    int count = exported[which].pointers;
    if (exported[which].framed != TAKES_NO_MORE)
        signature.parameters[count++] = fill_frame(module, &signature);
    return_result(module, &signature,
                  call_runtime(module, job, signature.result, signature.parameters, count));
}

/* The Python module looks for this text in the library's file, before it trusts its own shapes. */
static void add_stamp(Module *module)
{
    const char *text =
        arena_format(module->arena, "kiln workload %s", module->task->workload->id.hex);
    LLVMValueRef stamp = module_string(module, "stamp", text);
    LLVMValueRef list = LLVMConstArray2(module_pointer(module), &stamp, 1);
    LLVMValueRef kept = LLVMAddGlobal(module->module, LLVMTypeOf(list), "llvm.compiler.used");
    LLVMSetInitializer(kept, list);
    LLVMSetLinkage(kept, LLVMAppendingLinkage);
    LLVMSetSection(kept, "llvm.metadata");
}

static CpuNeeds needs_of(const Target *target)
{
    CpuBits bits = target_cpu_bits(target);
    const uint64_t *word = bits.words;
    return (CpuNeeds){word[LEAF1_ECX], word[LEAF7_EBX], word[LEAF7_ECX], word[LEAF7_1_EAX],
                      word[XCR0],      word[AUX_HWCAP], word[AUX_HWCAP2]};
}

Error define_interface(Module *module, KernelParts parts, CodeForm form)
{
    const Target *target = &module->task->target;
    CompiledKernel described = {.constant_bytes = parts.constant_bytes,
                                .scratch_bytes = parts.scratch_bytes,
                                .threads = smaller(parts.workers, target->threads),
                                .needs = needs_of(target)};
    LLVMValueRef functions[] = {
        parts.prepare ? parts.prepare : LLVMConstNull(module_pointer(module)), parts.drive};
    LLVMValueRef kernel = define_for_runtime(
        module, "kernel",
        module_struct(module, &described, sizeof described, functions, COUNT(functions)));
    bool candidate = form == CODE_CANDIDATE || form == CODE_EMULATION;
    define_for_runtime(module, "accepts_pools", module_word(module, !candidate));
    define_for_runtime(module, "room_bytes",
                       module_word(module, module->network ? module->network->room_bytes : 0));
    if (form == CODE_BARE) {
        const char *name = arena_format(module->arena, "%s_kernel", module->name);
        LLVMSetValueName2(kernel, name, strlen(name));
        LLVMSetLinkage(kernel, LLVMExternalLinkage);
        return link_runtime(module, (const char *[]){"team", NULL});
    }
    bool alone = described.threads == 1 || form == CODE_WITHOUT_OPENMP;
    bool guarded = !alone && !candidate;
    export_as(module, EXPORTED_CREATE,
              !parts.prepare ? "create_mapped" : (candidate ? "create_unchecked" : "create_plan"));
    export_as(module, EXPORTED_DESTROY, "destroy_plan");
    export_as(module, EXPORTED_RUN,
              alone ? "run_alone" : (guarded ? "run_guarded" : "run_unguarded"));
    /* Nothing would call the others of a candidate, and they take milliseconds to compile. */
    if (candidate) {
        export_as(module, EXPORTED_CONSTANTS, "find_constants");
    } else {
        export_as(module, EXPORTED_SUPPORTED, "is_supported");
        export_as(module, EXPORTED_CLONE, "clone_plan");
        export_as(module, EXPORTED_RUN_ON, "run_on_pool");
        add_stamp(module);
    }
    return link_runtime(module, (const char *[]){parts.prepare ? "team" : "network", "plan",
                                                 guarded ? "fork_guard" : NULL, NULL});
}

Error compile_network(Arena *arena, const Task *task, const NetworkCode *network, CodeForm form,
                      Code *object)
{
    Module *module = NEW(arena, Module);
    TRY(module_open(arena, task, task->name, module));
    module->network = network;
    LLVMTypeRef pointer = module_pointer(module);
    LLVMValueRef *kernels = NEW_ARRAY(arena, LLVMValueRef, network->kernels.count);
    for (int i = 0; i < network->kernels.count; i++) {
        kernels[i] = LLVMAddGlobal(module->module, pointer,
                                   arena_format(arena, "%s_kernel", network->kernels.items[i]));
        LLVMSetVisibility(kernels[i], LLVMHiddenVisibility);
    }
    LLVMValueRef tables[] = {
        module_constant(module, "kernels",
                        LLVMConstArray2(pointer, kernels, (uint64_t)network->kernels.count)),
        module_constant(module, "program",
                        module_struct(module, network->program.items,
                                      (size_t)network->program.count * sizeof(int64_t), NULL, 0))};
    define_for_runtime(
        module, "network",
        module_struct(module, &network->facts, sizeof network->facts, tables, COUNT(tables)));
    export_as(module, EXPORTED_OBSERVE, "observe_plan");
    if (network->facts.state.tensors > 0) {
        export_as(module, EXPORTED_LENGTH, "state_length");
        export_as(module, EXPORTED_REWIND, "rewind_state");
    }
    LLVMTypeRef drive =
        LLVMFunctionType(module_void(module), (LLVMTypeRef[]){pointer, pointer}, 2, false);
    KernelParts parts = {.drive = runtime_function(module, "drive_network", drive),
                         .scratch_bytes = network->arena_bytes,
                         .workers = network->workers};
    return module_finish(module, define_interface(module, parts, form), CODE_OBJECT, object);
}

static LLVMValueRef describe_launches(Module *module, const DeviceCode *device)
{
    int count = device->launches.count;
    LLVMValueRef *launches = NEW_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++) {
        const DeviceLaunch *launch = &device->launches.items[i];
        LLVMValueRef entry = module_string(module, launch->entry, launch->entry);
        launches[i] = module_struct(module, launch, sizeof *launch, &entry, 1);
    }
    return LLVMConstStructInContext(module->context, launches, (unsigned)count, false);
}

Error define_device_interface(Module *module, const DeviceCode *device)
{
    LLVMValueRef pointers[] = {
        module_string(module, "ptx", device->code.bytes),
        module_constant(module, "launches", describe_launches(module, device))};
    DeviceKernel kernel = {.launch_count = device->launches.count,
                           .constant_bytes = device->constant_bytes,
                           .scratch_bytes = device->scratch_bytes,
                           .checks_indices = device->checks_indices};
    define_for_runtime(module, "device_kernel",
                       module_struct(module, &kernel, sizeof kernel, pointers, COUNT(pointers)));
    export_as(module, EXPORTED_CREATE, "create_device_plan");
    export_as(module, EXPORTED_DESTROY, "destroy_device_plan");
    export_as(module, EXPORTED_RUN, "run_on_device");
    export_as(module, EXPORTED_SET_STREAM, "set_stream");
    export_as(module, EXPORTED_DEVICE_ERROR, "device_error");
    return link_runtime(module, (const char *[]){"device_plan", NULL});
}

/* A function that takes no plan may be called first, so it makes the choice. */
static void define_forwarder(Module *module, Exported which)
{
    Signature signature = begin(module, which);
    LLVMValueRef number = module_word(module, which);
    LLVMValueRef chosen =
        call_runtime(module, exported[which].pointers == 0 ? "choose_function" : "chosen_function",
                     module_pointer(module), &number, 1);
    LLVMValueRef call =
        module_call(module, chosen, signature.result, signature.parameters, signature.count);
    LLVMSetTailCall(call, true);
    return_result(module, &signature, call);
}

Error compile_forwarders(Arena *arena, const Task *task, const char *name, const Strings *prefixes,
                         Code *object)
{
    Module *module = NEW(arena, Module);
    TRY(module_open(arena, task, name, module));
    int count = prefixes->count * EXPORTED_ON_CPU;
    LLVMValueRef *functions = NEW_ARRAY(module->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++) {
        const char *prefix = prefixes->items[i / EXPORTED_ON_CPU];
        functions[i] = declare(module, prefix, (Exported)(i % EXPORTED_ON_CPU)).function;
        LLVMSetVisibility(functions[i], LLVMHiddenVisibility);
    }
    define_for_runtime(module, "versions",
                       LLVMConstArray2(module_pointer(module), functions, (uint64_t)count));
    define_for_runtime(module, "version_count", module_word(module, prefixes->count));
    for (int which = 0; which < EXPORTED_ON_CPU; which++)
        define_forwarder(module, (Exported)which);
    return module_finish(module, link_runtime(module, (const char *[]){"versions", NULL}),
                         CODE_OBJECT, object);
}
