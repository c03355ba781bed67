#include "ir/verify.h"

#include "ir/print.h"

typedef struct {
    Arena *arena;
    Environment within;
    uint32_t forms;
    const Stmt *vector, *phase; /* those that enclose the statement being checked, if any */
} Verifier;

static Error bad_value(const Verifier *verifier, const Value *value, const char *fault)
{
    Text text = {.arena = verifier->arena};
    print_value(&text, value);
    return failure("%s: %s", fault, text_string(&text));
}

static Error verify_value(Verifier *verifier, const Value *value);

static Error verify_index(Verifier *verifier, const Index *index)
{
    for (int i = 0; i < index->count; i++) {
        const Term *term = index->parts[i].term;
        if (term->var && !HOLDS(verifier->within.variables, term->var))
            return failure("the variable %s is not bound", term->var->name);
        if (term->value && term->value->type != TYPE_I64)
            return bad_value(verifier, term->value, "an index is not an i64");
        if (term->value)
            TRY(verify_value(verifier, term->value));
        if (term->left)
            TRY(verify_index(verifier, term->left));
        if (term->right)
            TRY(verify_index(verifier, term->right));
    }
    return success();
}

static Error verify_load(const Verifier *verifier, const Value *load)
{
    const Buffer *buffer = buffer_memory(load->buffer);
    if (buffer->storage != STORAGE_ARGUMENT && buffer->storage != STORAGE_CONSTANT &&
        !HOLDS(verifier->within.buffers, buffer))
        return bad_value(verifier, load, "the buffer is not allocated");
    if (!buffer->elements)
        return bad_value(verifier, load, "the buffer has no shape");
    if (load->index_count != (verifier->forms & FORM_FLAT ? 1 : buffer->rank))
        return bad_value(verifier, load, "the number of indices is wrong");
    if ((verifier->forms & FORM_PLACED) && buffer->storage == STORAGE_REGISTERS &&
        !load_has_fixed_place(load))
        return bad_value(verifier, load, "a place in registers varies");
    return success();
}

static bool types_agree(const Value *value)
{
    const Value *const *operands = value->operands;
    switch (value->kind) {
    case VALUE_LOAD:
        return value->type == value->buffer->type;
    case VALUE_APPLY:
        if (value->op == OP_BOTH || value->op == OP_EITHER || value->op == OP_NOT)
            return operands[0]->type == TYPE_BOOL &&
                   (!operands[1] || operands[1]->type == TYPE_BOOL);
        return !operands[1] || operands[0]->type == operands[1]->type;
    case VALUE_SELECT:
        return operands[0]->type == TYPE_BOOL && operands[1]->type == operands[2]->type;
    case VALUE_CHECK:
        return operands[0]->type == TYPE_I64;
    default:
        return true;
    }
}

static Error verify_value(Verifier *verifier, const Value *value)
{
    if (!types_agree(value))
        return bad_value(verifier, value, "types disagree");
    if (value->kind == VALUE_LOAD)
        TRY(verify_load(verifier, value));
    if (value->kind == VALUE_REDUCE)
        PUSH(verifier->arena, verifier->within.variables, value->lane);
    for (int i = 0; i < value->operand_count; i++)
        TRY(verify_value(verifier, value->operands[i]));
    verifier->within.variables.count -= value->kind == VALUE_REDUCE;
    for (int i = 0; i < value->index_count; i++)
        TRY(verify_index(verifier, value->indices[i]));
    return success();
}

static Error verify_store(Verifier *verifier, const Stmt *store)
{
    if (store->target->kind != VALUE_LOAD)
        return bad_value(verifier, store->target, "a store's target is no place");
    if (store->target->type != store->value->type)
        return bad_value(verifier, store->target, "a value of another type is stored");
    if ((verifier->forms & FORM_PHASED) && !verifier->phase)
        return bad_value(verifier, store->target, "a store lies outside every phase");
    TRY(verify_value(verifier, store->target));
    return verify_value(verifier, store->value);
}

static Error verify_condition(Verifier *verifier, const Stmt *branch)
{
    const Value *condition = branch->condition;
    if (condition->type != TYPE_BOOL)
        return bad_value(verifier, condition, "a condition is not a bool");
    if ((verifier->forms & FORM_CONVERGENT) && branch->has_together &&
        (condition->uses.traits & USES_THREADS))
        return bad_value(verifier, condition, "some threads would miss a barrier");
    return verify_value(verifier, condition);
}

/* What is wrong with a loop itself, or NULL. */
static const char *loop_fault(const Verifier *verifier, const Stmt *loop)
{
    static const uint32_t removed_by[] = {[LOOP_UNROLLED] = FORM_UNROLLED,
                                          [LOOP_DOT] = FORM_NO_DOT_LOOPS,
                                          [LOOP_VIRTUAL] = FORM_NO_VIRTUAL_LOOPS};
    if (loop->loop == LOOP_BLOCK || loop->loop == LOOP_THREAD ||
        (verifier->forms & removed_by[loop->loop]))
        return "is of a kind that should be gone";
    if (HOLDS(verifier->within.variables, loop->var))
        return "binds its variable a second time";
    if (verifier->vector && loop->loop != LOOP_DOT && loop->loop != LOOP_UNROLLED)
        return "lies inside a vector";
    if (loop->loop == LOOP_VECTOR && (verifier->forms & FORM_VECTORS_MOVE) &&
        (loop->body->kind != STMT_STORE || loop->body->value->kind != VALUE_LOAD))
        return "does more than move a vector";
    return NULL;
}

static Error enter_loop(Verifier *verifier, const Stmt *loop)
{
    const char *fault = loop_fault(verifier, loop);
    if (fault)
        return failure("the loop over %s %s", loop->var->name, fault);
    TRY(verify_index(verifier, loop->start));
    TRY(verify_index(verifier, loop->end));
    PUSH(verifier->arena, verifier->within.variables, loop->var);
    if (loop->loop == LOOP_VECTOR)
        verifier->vector = loop;
    return success();
}

/* `verifier` is a copy, so what a statement binds ends with it. */
static Error verify(Verifier verifier, const Stmt *stmt)
{
    if (!stmt)
        return success();
    if (stmt->kind == STMT_STORE)
        return verify_store(&verifier, stmt);
    if (stmt->kind == STMT_IF)
        TRY(verify_condition(&verifier, stmt));
    if (stmt->kind == STMT_LOOP)
        TRY(enter_loop(&verifier, stmt));
    if (stmt->kind == STMT_ALLOCATE && verifier.vector && (verifier.forms & FORM_LANES_APART))
        return failure("the lanes of %s share %s", verifier.vector->var->name, stmt->buffer->name);
    if (stmt->kind == STMT_ALLOCATE)
        PUSH(verifier.arena, verifier.within.buffers, stmt->buffer);
    if (stmt->kind == STMT_PHASE && verifier.phase)
        return failure("the phase of %s lies inside another", stmt->stage);
    if (stmt->kind == STMT_PHASE)
        verifier.phase = stmt;
    for (int i = 0; i < stmt->child_count; i++)
        TRY(verify(verifier, stmt->children[i]));
    TRY(verify(verifier, stmt->body));
    return verify(verifier, stmt->otherwise);
}

Error verify_stmt(Arena *arena, const Stmt *stmt, const Environment *outside, uint32_t forms)
{
    return verify((Verifier){arena, *outside, .forms = forms}, stmt);
}
