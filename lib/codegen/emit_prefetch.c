/* The step `prefetch`. A prefetch cannot fault, so its address may lie anywhere. */
#include "base/integer.h"
#include "codegen/emitter.h"

static void emit_prefetch(Emitter *emitter, LLVMValueRef address)
{
    enum { FOR_READING = 0, INTO_EVERY_LEVEL = 3, DATA = 1 };
    Module *module = emitter->module;
    lanes_intrinsic(module, "llvm.prefetch", address,
                    emit_integer(module, TYPE_I32, 1, FOR_READING),
                    emit_integer(module, TYPE_I32, 1, INTO_EVERY_LEVEL),
                    emit_integer(module, TYPE_I32, 1, DATA));
}

/* Whether the code in scope has yet to prefetch for this place. From now on it has. */
static bool is_new(Emitter *emitter, const Buffer *buffer, const Index *place)
{
    const Value *key = value_load(emitter->ir, (Buffer *)buffer, &place, 1);
    for (int i = 0; i < emitter->indices.count; i++) {
        if (emitter->indices.items[i].key == key)
            return false;
    }
    PUSH(emitter->ir->arena, emitter->indices, (Known){key, NULL});
    return true;
}

/* The loops round a load, from the inside out: those that walk a panel, those that walk it again
 * for each tile of rows, and one that goes on to the next panel. */
typedef struct {
    const Index *start; /* of the panel */
    const Index *step;  /* of all that are taken on it, from 0 */
    int64_t steps, passes;
    int64_t length; /* from one panel to the next, in elements */
} Panels;

static void add_steps(Ir *ir, Panels *panels, const Index *counter, int64_t count)
{
    panels->step = index_add_scaled(ir, panels->step, counter, panels->steps);
    panels->steps *= count;
}

/* The part of the index that is the counter, or its quotient by a number; NULL for anything else.
 */
static const Part *part_for(const Index *index, const Var *var)
{
    const Part *found = NULL;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Term *term = part->term;
        const Term *counter = term->kind == TERM_DIV ? index_only_term(term->left, TERM_VAR) : term;
        if (counter && counter->var == var && !found)
            found = part;
        else if (term->uses.variables & variable_bit(var))
            return NULL;
    }
    return found;
}

static bool find_panels(const Emitter *emitter, const Index *first, Panels *panels)
{
    /* A call may have far fewer rows than their bound, so the first passes do it all. */
    enum { MOST_STEPS = 1 << 24, MOST_PASSES = 16 };
    Ir *ir = emitter->ir;
    *panels = (Panels){first, index_constant(ir, 0), .steps = 1, .passes = 1};
    for (int i = emitter->counters.count - 1; i >= 0 && panels->steps < MOST_STEPS; i--) {
        const Var *var = emitter->counters.items[i];
        const Part *part = part_for(first, var);
        bool is_used = index_uses(first, var);
        if ((is_used && !part) || var->extent >= MOST_STEPS)
            return false;
        int64_t passes = !part                          ? var->extent
                         : part->term->kind == TERM_DIV ? part->term->divisor
                                                        : 1;
        passes = smaller(passes, ceil_divide(MOST_PASSES, panels->passes));
        panels->passes *= passes;
        if (panels->passes == 1) {
            add_steps(ir, panels, index_var(ir, var), var->extent);
            panels->start = index_substitute(ir, panels->start, var, 0);
            continue;
        }
        add_steps(ir, panels, index_modulo(ir, index_var(ir, var), passes), passes);
        panels->length = part ? part->coefficient : 0;
        if (part)
            return panels->length > 0 && panels->steps > panels->passes;
    }
    return false;
}

/* Only the first pass over a panel would wait for memory, and it cannot fetch as fast as it
 * multiplies. So all the passes together fetch the next panel, a few bytes a step. */
static bool spread_over_passes(Emitter *emitter, const Buffer *buffer, const Index *first)
{
    enum { MOST_LINES_A_STEP = 8 };
    Ir *ir = emitter->ir;
    Panels panels;
    if (!find_panels(emitter, first, &panels))
        return false;
    int64_t width = type_info[buffer->type].bytes;
    int64_t bytes = ceil_divide(panels.length * width, panels.steps);
    const Target *target = &emitter->module->task->target;
    if (bytes > (int64_t)MOST_LINES_A_STEP * LINE_BYTES ||
        panels.length * width > target->caches[1] / 2)
        return false;
    if (!is_new(emitter, buffer, index_affine(ir, first, 1, -first->constant - 1)))
        return true;
    LLVMValueRef next =
        element_address(emitter, buffer, index_affine(ir, panels.start, 1, panels.length));
    for (int64_t line = 0; line < bytes; line += LINE_BYTES) {
        LLVMValueRef offset = emit_index(emitter, index_affine(ir, panels.step, bytes, line));
        emit_prefetch(emitter,
                      LLVMBuildGEP2(emitter->builder, module_type(emitter->module, TYPE_I8, 1),
                                    next, &offset, 1, ""));
    }
    return true;
}

void prefetch_for(Emitter *emitter, const Buffer *buffer, const Index *first)
{
    int64_t width = type_info[buffer->type].bytes;
    if (buffer->prefetch == 0 || buffer->storage == STORAGE_REGISTERS ||
        touches_memory(first->uses) || spread_over_passes(emitter, buffer, first))
        return;
    const Index *ahead = index_affine(emitter->ir, first, 1, buffer->prefetch / width);
    if (first->constant % (LINE_BYTES / width) == 0 && is_new(emitter, buffer, ahead))
        emit_prefetch(emitter, element_address(emitter, buffer, ahead));
}
