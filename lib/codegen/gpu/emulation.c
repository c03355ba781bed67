/* A GPU's kernel as code for the host, which the emulator runs a thread at a time. */

#include "codegen/gpu/kernel.h"
#include "target/emulator_interface.h"

#include <stddef.h>

/* Unoptimised code gives each value a place on the stack. */
enum { LEAST_STACK = 64 << 10, STACK_FOR_A_NODE = 64 };

static LLVMValueRef thread_field(Emitter *emitter, size_t offset, LLVMTypeRef type)
{
    LLVMValueRef thread = LLVMGetParam(emitter->function, 1);
    return LLVMBuildLoad2(emitter->builder, type,
                          slot_address(emitter->module, thread, (int)(offset / sizeof(int64_t))),
                          "");
}

/* `arguments[0]` is left for the thread. */
static LLVMValueRef call_emulator(Emitter *emitter, size_t field, LLVMTypeRef result,
                                  LLVMValueRef *arguments, int count)
{
    Module *module = emitter->module;
    arguments[0] = LLVMGetParam(emitter->function, 1);
    return module_call(module, thread_field(emitter, field, module_pointer(module)),
                       result ? result : module_void(module), arguments, count);
}

static LLVMValueRef read_index(Emitter *emitter, Thread index)
{
    size_t first = index <= BLOCK_Z ? offsetof(EmulatedThread, block_index)
                                    : offsetof(EmulatedThread, thread_index);
    return thread_field(emitter, first + (index % GRID_AXES * sizeof(int64_t)),
                        module_type(emitter->module, TYPE_I64, 1));
}

static LLVMValueRef shared_memory(Emitter *emitter)
{
    return thread_field(emitter, offsetof(EmulatedThread, shared), module_pointer(emitter->module));
}

/* Any number that no other barrier or shuffle has will do. */
static LLVMValueRef new_site(Emitter *emitter)
{
    return module_word(emitter->module, ++emitter->sites);
}

static void barrier(Emitter *emitter)
{
    LLVMValueRef arguments[] = {NULL, new_site(emitter)};
    call_emulator(emitter, offsetof(EmulatedThread, barrier), NULL, arguments, COUNT(arguments));
}

static LLVMValueRef shuffle_xor(Emitter *emitter, LLVMValueRef word, int64_t distance)
{
    LLVMValueRef arguments[] = {NULL, new_site(emitter), word,
                                module_word(emitter->module, distance)};
    return call_emulator(emitter, offsetof(EmulatedThread, shuffle), LLVMTypeOf(word), arguments,
                         COUNT(arguments));
}

static LLVMValueRef string_constant(Module *module, const char *text)
{
    return module_string(module, arena_format(module->arena, "name.%s", text), text);
}

static bool needs_check(const DeviceAccess *access)
{
    const Buffer *buffer = access->place->buffer;
    const Index *offset = access->place->indices[0];
    int64_t end = offset->constant + (access->bytes / type_info[buffer->type].bytes);
    return buffer->storage != STORAGE_THREAD || !index_is_constant(offset) ||
           offset->constant < 0 || end > buffer->elements->constant;
}

static void check(Emitter *emitter, const DeviceAccess *access)
{
    if (!needs_check(access))
        return;
    const Buffer *buffer = access->place->buffer;
    int64_t flags = (access->bytes << ACCESS_WIDTH_SHIFT) |
                    (access->alignment << ACCESS_ALIGNMENT_SHIFT) |
                    (type_info[buffer->type].bytes << ACCESS_ELEMENT_SHIFT) |
                    (access->writes ? ACCESS_WRITES : 0);
    if (buffer->storage != STORAGE_THREAD)
        flags |= buffer->storage == STORAGE_BLOCK ? ACCESS_SHARED : ACCESS_GLOBAL;
    const Index *bytes =
        index_affine(emitter->ir, buffer->elements, type_info[buffer->type].bytes, 0);
    LLVMValueRef arguments[] = {NULL,
                                access->address,
                                module_word(emitter->module, flags),
                                buffer_address(emitter, buffer),
                                emit_index(emitter, bytes),
                                string_constant(emitter->module, buffer->name)};
    call_emulator(emitter, offsetof(EmulatedThread, check), NULL, arguments, COUNT(arguments));
}

static const GpuBackend host = {
    .poisons = true,
    .read_index = read_index,
    .shared_memory = shared_memory,
    .barrier = barrier,
    .shuffle = shuffle_xor,
    .check = check,
};

static LLVMValueRef add_function(Module *module, const char *name, int pointers)
{
    LLVMTypeRef parameters[] = {module_pointer(module), module_pointer(module)};
    return module_function(
        module, name, LLVMFunctionType(module_void(module), parameters, (unsigned)pointers, false));
}

static void add_own_bytes(const Stmt *stmt, void *bytes)
{
    if (stmt->kind == STMT_ALLOCATE && stmt->buffer->storage == STORAGE_THREAD)
        *(int64_t *)bytes += buffer_size(stmt->buffer);
}

static LLVMValueRef describe_launch(Module *module, const Program *program, const Launch *launch)
{
    LLVMValueRef entry = add_function(module, "thread", 2);
    module_skip_optimising(module, entry);
    emit_launch(module, program, launch, &host, entry);
    int64_t stack = LEAST_STACK + (STACK_FOR_A_NODE * launch->body->size);
    visit_stmt(launch->body, add_own_bytes, &stack);
    EmulatedLaunch described = {.shared_bytes = launch->shared_bytes,
                                .stack_bytes = launch->body->has_together ? stack : 0};
    for (int i = 0; i < GRID_AXES; i++) {
        described.grid[i] = launch->grid[i];
        described.block[i] = launch->block[i];
    }
    LLVMValueRef pointers[] = {entry, string_constant(module, launch->stage->name)};
    return module_constant(
        module, "described",
        module_struct(module, &described, sizeof described, pointers, COUNT(pointers)));
}

static LLVMValueRef emit_launches(Module *module, const Program *program, bool in_create,
                                  LLVMValueRef emulator)
{
    LLVMValueRef function =
        add_function(module, in_create ? "prepare" : "drive", in_create ? 1 : 2);
    LLVMBasicBlockRef block = LLVMAppendBasicBlockInContext(module->context, function, "");
    for (int i = 0; i < program->launches.count; i++) {
        const Launch *launch = &program->launches.items[i];
        if (launch->in_create != in_create || !launch->body)
            continue;
        LLVMValueRef arguments[] = {describe_launch(module, program, launch),
                                    LLVMGetParam(function, 0)};
        LLVMPositionBuilderAtEnd(module->builder, block);
        module_call(module, LLVMBuildLoad2(module->builder, module_pointer(module), emulator, ""),
                    module_void(module), arguments, COUNT(arguments));
    }
    LLVMPositionBuilderAtEnd(module->builder, block);
    LLVMBuildRetVoid(module->builder);
    return function;
}

KernelParts emit_emulation(Module *module, const Program *program)
{
    LLVMValueRef emulator = LLVMAddGlobal(module->module, module_pointer(module),
                                          arena_format(module->arena, "%s_emulator", module->name));
    LLVMSetInitializer(emulator, LLVMConstNull(module_pointer(module)));
    LLVMValueRef prepare = emit_launches(module, program, true, emulator);
    LLVMValueRef drive = emit_launches(module, program, false, emulator);
    replace_libm(module);
    return (KernelParts){prepare, drive, program->constant_bytes, program->shared_bytes,
                         .workers = 1};
}
