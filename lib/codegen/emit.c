/* The functions of a kernel: `prepare`, `drive`, and for each phase an entry that finds its buffers
 * in the frame and a body that takes them as parameters, which alone can be marked noalias. */

#include "codegen/bitcode.h"
#include "codegen/emitter.h"

/* The state of `drive`. */
typedef struct Driver {
    LLVMValueRef frame, team;
    LLVMValueRef outer; /* an array that carries the counters of the loops round a phase */
    const Stmt *last;   /* the phase that nothing follows, if that is sure */
    int phases;
} Driver;

static Emitter begin_function(Module *module, const Program *program, const char *name,
                              LLVMTypeRef *parameters, int count)
{
    LLVMTypeRef type = LLVMFunctionType(module_void(module), parameters, (unsigned)count, false);
    return emitter_begin(module, program, module_function(module, name, type));
}

static LLVMValueRef locate(Emitter *emitter, const Buffer *buffer, LLVMValueRef frame,
                           LLVMValueRef worker)
{
    Module *module = emitter->module;
    const Program *program = emitter->program;
    if (buffer->storage == STORAGE_ARGUMENT)
        return load_pointer(module, frame, tensor_slot(module->task->workload, buffer->tensor), 0);
    LLVMValueRef offset = module_word(emitter->module, buffer->offset);
    if (buffer->storage == STORAGE_WORKER) {
        LLVMValueRef own = LLVMBuildMul(emitter->builder, worker,
                                        module_word(emitter->module, program->worker_bytes), "");
        offset =
            LLVMBuildAdd(emitter->builder, own,
                         module_word(emitter->module, program->shared_bytes + buffer->offset), "");
    }
    LLVMValueRef block = load_pointer(
        module, frame, buffer->storage == STORAGE_CONSTANT ? FRAME_CONSTANTS : FRAME_SCRATCH, 0);
    return LLVMBuildGEP2(emitter->builder, module_type(module, TYPE_I8, 1), block, &offset, 1, "");
}

/* Each worker takes an equal run of steps, the same on every call, so its data stays cached. */
static void emit_share(Emitter *emitter, const Stmt *loop, int workers, LLVMValueRef worker)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef start = emit_index(emitter, loop->start);
    const Index *steps = index_max(emitter->ir, index_subtract(emitter->ir, loop->end, loop->start),
                                   index_constant(emitter->ir, 0));
    LLVMValueRef count = emit_index(emitter, steps);
    LLVMValueRef ends[2];
    for (int i = 0; i < 2; i++) {
        LLVMValueRef done = LLVMBuildMul(
            builder, count, LLVMBuildAdd(builder, worker, module_word(emitter->module, i), ""), "");
        ends[i] = LLVMBuildAdd(
            builder, start, LLVMBuildUDiv(builder, done, module_word(emitter->module, workers), ""),
            "");
    }
    emit_counted(emitter, loop, ends[0], ends[1]);
}

enum { PHASE_FRAME, PHASE_OUTER, PHASE_WORKER, PHASE_BUFFERS };

/* Takes the parameters of the phase's entry, then the buffers. */
static LLVMValueRef emit_phase_body(const Emitter *caller, const Stmt *phase, const char *name,
                                    const Buffers *buffers)
{
    Module *module = caller->module;
    int count = PHASE_BUFFERS + buffers->count;
    LLVMTypeRef *types = NEW_ARRAY(caller->ir->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = i == PHASE_WORKER ? module_type(module, TYPE_I64, 1) : module_pointer(module);
    Emitter emitter = begin_function(module, caller->program, name, types, count);
    emitter.facts = caller->facts;
    module_mark(module, emitter.function, "noinline", 0);
    for (int i = 0; i < buffers->count; i++) {
        unsigned number = (unsigned)(PHASE_BUFFERS + i);
        if (!buffers->items[i]->may_alias)
            LLVMAddAttributeAtIndex(
                emitter.function, number + 1,
                LLVMCreateEnumAttribute(module->context, attribute_kind("noalias"), 0));
        PUSH(emitter.ir->arena, emitter.buffers,
             (Known){buffers->items[i], LLVMGetParam(emitter.function, number)});
    }
    LLVMValueRef frame = LLVMGetParam(emitter.function, PHASE_FRAME);
    if (caller->driver)
        load_sizes(&emitter, frame);
    for (int i = 0; i < caller->counters.count; i++)
        emitter.variables[caller->counters.items[i]->id] =
            load_word(module, LLVMGetParam(emitter.function, PHASE_OUTER), i);
    watch_for_stray_index(&emitter);
    if (phase->workers > 1)
        emit_share(&emitter, phase->body, phase->workers,
                   LLVMGetParam(emitter.function, PHASE_WORKER));
    else
        emit_stmt(&emitter, phase->body);
    finish_streaming(&emitter);
    report_stray_index(&emitter, slot_address(module, frame, FRAME_STATUS));
    LLVMBuildRetVoid(module->builder);
    return emitter.function;
}

static LLVMValueRef emit_phase_entry(const Emitter *caller, const Stmt *phase, const char *name)
{
    Module *module = caller->module;
    Arena *arena = caller->ir->arena;
    LLVMBasicBlockRef resume = LLVMGetInsertBlock(module->builder);
    Buffers all = stmt_buffers(arena, phase);
    Buffers used = {0};
    for (int i = 0; i < all.count; i++) {
        if (all.items[i]->storage != STORAGE_REGISTERS)
            PUSH(arena, used, all.items[i]);
    }
    LLVMValueRef body = emit_phase_body(caller, phase, name, &used);

    LLVMTypeRef types[] = {module_pointer(module), module_pointer(module),
                           module_type(module, TYPE_I64, 1)};
    Emitter emitter = begin_function(module, caller->program, arena_format(arena, "%s.entry", name),
                                     types, COUNT(types));
    int count = PHASE_BUFFERS + used.count;
    LLVMValueRef *arguments = NEW_ARRAY(arena, LLVMValueRef, count);
    LLVMGetParams(emitter.function, arguments);
    for (int i = 0; i < used.count; i++)
        arguments[PHASE_BUFFERS + i] = locate(&emitter, buffer_memory(used.items[i]),
                                              arguments[PHASE_FRAME], arguments[PHASE_WORKER]);
    module_call(module, body, module_void(module), arguments, count);
    LLVMBuildRetVoid(module->builder);
    LLVMPositionBuilderAtEnd(module->builder, resume);
    return emitter.function;
}

void emit_phase(Emitter *emitter, const Stmt *phase)
{
    Driver *driver = emitter->driver;
    const char *name =
        arena_format(emitter->ir->arena, "phase%d.%s", ++driver->phases, phase->stage);
    LLVMValueRef entry = emit_phase_entry(emitter, phase, name);
    for (int i = 0; i < emitter->counters.count; i++)
        LLVMBuildStore(emitter->builder, emitter->variables[emitter->counters.items[i]->id],
                       slot_address(emitter->module, driver->outer, i));
    LLVMValueRef workers = module_word(emitter->module, phase->workers);
    LLVMValueRef last = module_word(emitter->module, phase == driver->last);
    LLVMValueRef arguments[] = {driver->team, entry, driver->frame, driver->outer, workers, last};
    call_runtime(emitter->module, "launch", module_void(emitter->module), arguments,
                 COUNT(arguments));
}

static void count_loop(const Stmt *stmt, void *count)
{
    *(uint64_t *)count += stmt->kind == STMT_LOOP && stmt->has_parallel;
}

/* Every thread leaves at once, and so none waits for another. */
static void leave_unless(Emitter *emitter, LLVMValueRef condition, LLVMValueRef frame, int status)
{
    Module *module = emitter->module;
    LLVMBasicBlockRef bad = module_block(module);
    LLVMBasicBlockRef good = module_block(module);
    LLVMBuildCondBr(module->builder, condition, good, bad);
    LLVMPositionBuilderAtEnd(module->builder, bad);
    report_status(emitter, slot_address(module, frame, FRAME_STATUS), status);
    LLVMBuildRetVoid(module->builder);
    LLVMPositionBuilderAtEnd(module->builder, good);
}

static void refuse_bad_call(Emitter *emitter, LLVMValueRef frame)
{
    Module *module = emitter->module;
    const Program *program = emitter->program;
    if (program->schedule->strides_fit)
        leave_unless(emitter, emit_value(emitter, program->schedule->strides_fit), frame,
                     STATUS_BAD_SIZE);
    if (!program->verdict)
        return;
    LLVMValueRef verdict = LLVMBuildLoad2(module->builder, module_type(module, TYPE_U8, 1),
                                          locate(emitter, program->verdict, frame, NULL), "");
    leave_unless(emitter, lanes_test_integer(module, LLVMIntEQ, verdict, 0), frame,
                 STATUS_BAD_INDEX);
}

static LLVMValueRef emit_drive(Module *module, const Program *program)
{
    Emitter emitter =
        begin_function(module, program, "drive",
                       (LLVMTypeRef[]){module_pointer(module), module_pointer(module)}, 2);
    Driver driver = {LLVMGetParam(emitter.function, 0), LLVMGetParam(emitter.function, 1),
                     .last = program->drive};
    while (driver.last && (driver.last->kind == STMT_ALLOCATE || driver.last->kind == STMT_BLOCK))
        driver.last = driver.last->body ? driver.last->body
                                        : driver.last->children[driver.last->child_count - 1];
    uint64_t loops = 1;
    visit_stmt(program->drive, count_loop, &loops);
    driver.outer = entry_alloca(&emitter, LLVMArrayType2(module_type(module, TYPE_I64, 1), loops));
    load_sizes(&emitter, driver.frame);
    refuse_bad_call(&emitter, driver.frame);
    emitter.driver = &driver;
    emit_stmt(&emitter, program->drive);
    LLVMBuildRetVoid(module->builder);
    return emitter.function;
}

static LLVMValueRef emit_prepare(Module *module, const Program *program)
{
    Emitter emitter =
        begin_function(module, program, "prepare", (LLVMTypeRef[]){module_pointer(module)}, 1);
    LLVMValueRef frame = LLVMGetParam(emitter.function, 0);
    for (int i = 0; i < program->kept.count; i++) {
        const Buffer *copy = program->kept.items[i];
        LLVMValueRef to = locate(&emitter, copy, frame, NULL);
        LLVMBuildMemCpy(
            module->builder, to, 1, locate(&emitter, copy->stage->buffer, frame, NULL), 1,
            module_word(module, copy->elements->constant * type_info[copy->type].bytes));
    }
    if (program->prepare) {
        const Stmt phase = {STMT_PHASE, .body = program->prepare, .workers = 1};
        LLVMValueRef entry = emit_phase_entry(&emitter, &phase, "pack");
        LLVMValueRef arguments[] = {frame, LLVMConstNull(module_pointer(module)),
                                    module_word(module, 0)};
        module_call(module, entry, module_void(module), arguments, COUNT(arguments));
    }
    LLVMBuildRetVoid(module->builder);
    return emitter.function;
}

KernelParts emit_program(Module *module, const Program *program)
{
    LLVMValueRef prepare = emit_prepare(module, program);
    return (KernelParts){prepare, emit_drive(module, program), program->constant_bytes,
                         .scratch_bytes = program_scratch_bytes(program),
                         .workers = program->workers};
}
