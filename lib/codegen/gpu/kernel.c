/* The start and end of a launch's function: where its buffers and indices come from. */
#include "codegen/gpu/kernel.h"

#include <inttypes.h>

static LLVMValueRef find_argument(Emitter *emitter, const Buffer *buffer, LLVMValueRef frame)
{
    Module *module = emitter->module;
    LLVMValueRef pointer =
        load_pointer(module, frame, tensor_slot(module->task->workload, buffer->tensor),
                     emitter->gpu->global_space);
    LLVMValueRef bits = lanes_convert(module, LLVMPtrToInt, pointer, TYPE_I32);
    LLVMValueRef elements = lanes_apply_integer(
        module, LLVMLShr, bits, __builtin_ctz((unsigned)type_info[buffer->type].bytes));
    emitter->variables[buffer->skew->id] =
        lanes_apply_integer(module, LLVMAnd, elements, buffer->skew->extent - 1);
    return pointer;
}

static LLVMValueRef find_buffer(Emitter *emitter, const Buffer *buffer, LLVMValueRef frame)
{
    if (buffer->storage == STORAGE_ARGUMENT)
        return find_argument(emitter, buffer, frame);
    LLVMValueRef block =
        buffer->storage == STORAGE_BLOCK
            ? emitter->gpu->shared_memory(emitter)
            : load_pointer(emitter->module, frame,
                           buffer->storage == STORAGE_CONSTANT ? FRAME_CONSTANTS : FRAME_SCRATCH,
                           emitter->gpu->global_space);
    LLVMValueRef offset = module_word(emitter->module, buffer->offset);
    return LLVMBuildGEP2(emitter->builder, module_type(emitter->module, TYPE_I8, 1), block, &offset,
                         1, "");
}

static void find_variables(Emitter *emitter, const Launch *launch, LLVMValueRef frame)
{
    if (!launch->in_create)
        load_sizes(emitter, frame);
    for (int i = 0; i < GRID_AXES; i++) {
        emitter->variables[launch->block_index[i]->id] =
            emitter->gpu->read_index(emitter, (Thread)(BLOCK_X + i));
        emitter->variables[launch->thread_index[i]->id] =
            emitter->gpu->read_index(emitter, (Thread)(THREAD_X + i));
    }
}

static void note_check(const Value *value, void *found)
{
    *(bool *)found |= value->kind == VALUE_CHECK;
}

bool launch_checks_indices(const Launch *launch)
{
    bool found = false;
    visit_stmt_values(launch->body, note_check, &found);
    return found;
}

void emit_launch(Module *module, const Program *program, const Launch *launch,
                 const GpuBackend *backend, LLVMValueRef function)
{
    Ir *ir = program->ir;
    Emitter emitter = emitter_begin(module, program, function);
    emitter.gpu = backend;
    LLVMValueRef frame = LLVMGetParam(function, 0);
    find_variables(&emitter, launch, frame);
    Buffers buffers = stmt_buffers(ir->arena, launch->body);
    for (int i = 0; i < buffers.count; i++) {
        if (buffers.items[i]->storage != STORAGE_THREAD)
            PUSH(ir->arena, emitter.buffers,
                 (Known){buffers.items[i], find_buffer(&emitter, buffers.items[i], frame)});
    }
    emitter.filled = launch->stage->buffer;
    watch_for_stray_index(&emitter);
    emit_stmt(&emitter, launch->body);
    if (launch_checks_indices(launch))
        report_stray_index(&emitter,
                           backend->status_is_indirect
                               ? load_pointer(module, frame, FRAME_STATUS, backend->global_space)
                               : slot_address(module, frame, FRAME_STATUS));
    LLVMBuildRetVoid(module->builder);
}

Error check_launches(const Program *program)
{
    enum { LONGEST_GRID_YZ = 65535, LONGEST_BLOCK_Z = 64, MOST_LOCAL_BYTES = 500 << 10 };
    const GpuLimits *gpu = &program->schedule->task->target.gpu;
    for (int i = 0; i < program->launches.count; i++) {
        const Launch *launch = &program->launches.items[i];
        const struct {
            const char *what;
            int64_t needed, allowed;
        } limits[] = {
            {"threads in a block", launch_threads(launch), gpu->block_threads},
            {"threads along threadIdx.z", launch->block[2], LONGEST_BLOCK_Z},
            {"blocks along blockIdx.x", launch->grid[0], INT32_MAX},
            {"blocks along blockIdx.y", launch->grid[1], LONGEST_GRID_YZ},
            {"blocks along blockIdx.z", launch->grid[2], LONGEST_GRID_YZ},
            {"bytes of shared memory", launch->shared_bytes, gpu->block_shared_bytes},
            {"bytes of local memory", launch->local_bytes, MOST_LOCAL_BYTES},
        };
        for (int j = 0; j < COUNT(limits); j++) {
            if (limits[j].needed > limits[j].allowed)
                return failure("%s needs %" PRId64 " %s, and the GPU allows %" PRId64,
                               launch->stage->name, limits[j].needed, limits[j].what,
                               limits[j].allowed);
        }
    }
    return success();
}
