/* A GPU computes lane by lane; all that it gains from a vector is one wide load or store, which
 * faults unless it is aligned. So a vector loop becomes: move contiguous operands into registers,
 * compute each lane, move the results out. A move whose alignment is not proven tests it. */
#include "lower/gpu/passes.h"

typedef struct {
    Ir *ir;
    const Var *lane;
    const char *stage;
    const Value *reached; /* the condition under which the value being looked at is evaluated */
    Stmts loads;
    Buffers registers;
    Values moved; /* the load that each of `registers` stands for, if it is made for every lane */
} Vector;

static const Stmt *each_lane(const Vector *vector, const Stmt *stmt)
{
    Ir *ir = vector->ir;
    const Stmt *lanes[WIDEST_MOVE];
    for (int i = 0; i < vector->lane->extent; i++)
        lanes[i] = stmt_substitute(ir, stmt, vector->lane, index_constant(ir, i));
    return stmt_block(ir, lanes, (int)vector->lane->extent);
}

/* When the lanes of `place` are one aligned vector: false if never, or too seldom to test for. */
static const Value *when_aligned(const Vector *vector, const Value *place)
{
    Ir *ir = vector->ir;
    const Buffer *buffer = place->buffer;
    const Index *offset = place->indices[0];
    int64_t lanes = vector->lane->extent;
    int64_t stride = 0;
    if (buffer->storage == STORAGE_THREAD || (lanes & (lanes - 1)) ||
        lanes * type_info[buffer->type].bytes > WIDEST_MOVE ||
        !index_stride(offset, vector->lane, &stride) || stride != 1 ||
        (offset->uses.traits & USES_CHECK))
        return value_bool(ir, false);
    const Index *first = index_substitute(ir, offset, vector->lane, 0);
    const Index *rest = index_constant(ir, first->constant % lanes);
    for (int i = 0; i < first->count; i++) {
        Part part = first->parts[i];
        if (part.coefficient % lanes == 0)
            continue;
        /* Rows whose length is a run-time size are worth a test; rows of an odd length are not. */
        if (part.term->kind != TERM_OPAQUE &&
            (part.term->uses.depth > 0 || !part.term->var || part.term->var->threads))
            return value_bool(ir, false);
        rest = index_add_scaled(ir, rest, index_term(ir, part.term), part.coefficient);
    }
    if (index_is_constant(rest) && rest->constant != 0)
        return value_bool(ir, false);
    if (buffer->storage == STORAGE_ARGUMENT)
        rest = index_add(ir, rest, index_var(ir, buffer->skew));
    return value_at_most(ir, index_modulo(ir, rest, lanes), 0);
}

static const Stmt *move(const Vector *vector, const Value *aligned, const Value *to,
                        const Value *from)
{
    Ir *ir = vector->ir;
    const Stmt *store = stmt_store(ir, vector->stage, to, from);
    return stmt_if(ir, aligned, stmt_loop(ir, LOOP_VECTOR, vector->lane, store),
                   each_lane(vector, store));
}

static const Value *lane_of(const Vector *vector, Buffer *registers)
{
    const Index *lane = index_var(vector->ir, vector->lane);
    return value_load(vector->ir, registers, &lane, 1);
}

static const Value *new_registers(Vector *vector, const Value *place)
{
    Ir *ir = vector->ir;
    Buffer *registers = new_buffer(ir, arena_format(ir->arena, "%s.lanes", place->buffer->name),
                                   place->type, STORAGE_THREAD, vector->lane->extent);
    PUSH(ir->arena, vector->registers, registers);
    PUSH(ir->arena, vector->moved, value_is_true(vector->reached) ? place : NULL);
    return lane_of(vector, registers);
}

static const Value *move_load(const Rewrite *rewrite, const Value *value);

/* A side of a select may be read early only if all the lanes take it or none does. */
static const Value *move_select(const Rewrite *rewrite, const Value *select)
{
    Vector *vector = rewrite->context;
    Ir *ir = vector->ir;
    const Value *condition = select->operands[0];
    if (condition->uses.traits & (USES_LANE | USES_MEMORY | USES_CHECK))
        return value_select(ir, rewrite_value(rewrite, condition), select->operands[1],
                            select->operands[2]);
    const Value *outside = vector->reached;
    const Value *sides[2];
    for (int i = 0; i < 2; i++) {
        const Value *taken = i == 0 ? condition : value_apply(ir, OP_NOT, condition, NULL);
        vector->reached = value_apply(ir, OP_BOTH, outside, taken);
        sides[i] = rewrite_value(rewrite, select->operands[1 + i]);
    }
    vector->reached = outside;
    return value_select(ir, condition, sides[0], sides[1]);
}

static const Value *move_load(const Rewrite *rewrite, const Value *value)
{
    Vector *vector = rewrite->context;
    if (value->kind == VALUE_SELECT)
        return move_select(rewrite, value);
    if (value_applies(value, OP_BOTH) || value_applies(value, OP_EITHER))
        return value;
    if (value->kind != VALUE_LOAD)
        return NULL;
    if (HOLDS(vector->moved, value))
        return lane_of(vector, vector->registers.items[POSITION_IN(vector->moved, value)]);
    const Value *aligned = when_aligned(vector, value);
    if (value_is_false(aligned))
        return NULL;
    const Value *held = new_registers(vector, value);
    const Stmt *load =
        stmt_if(vector->ir, vector->reached, move(vector, aligned, held, value), NULL);
    PUSH(vector->ir->arena, vector->loads, load);
    return held;
}

/* The store for all the lanes, or NULL if none of its operands can be moved at once. */
static const Stmt *whole_store(Vector *vector, const Stmt *store)
{
    Ir *ir = vector->ir;
    const Value *value =
        rewrite_value(&(Rewrite){.ir = ir, .replace = move_load, .context = vector}, store->value);
    const Value *aligned = when_aligned(vector, store->target);
    bool moves_out = !value_is_false(aligned);
    const Value *result = moves_out ? new_registers(vector, store->target) : store->target;
    if (vector->registers.count == 0)
        return NULL;
    const Stmt *parts[] = {stmt_block(ir, vector->loads.items, vector->loads.count),
                           each_lane(vector, stmt_store(ir, vector->stage, result, value)),
                           moves_out ? move(vector, aligned, store->target, result) : NULL};
    return stmt_allocate_all(ir, &vector->registers, stmt_block(ir, parts, COUNT(parts)));
}

static const Value *in_every_lane(const Vector *vector, const Value *condition)
{
    Ir *ir = vector->ir;
    int64_t last = vector->lane->extent - 1;
    int64_t stride = 0;
    if (condition->kind == VALUE_TEST && index_stride(condition->indices[0], vector->lane, &stride))
        return value_at_step(ir, condition, vector->lane, stride < 0 ? last : 0);
    const Value *all = value_bool(ir, true);
    for (int i = 0; i <= last; i++)
        all = value_apply(ir, OP_BOTH, all, value_at_step(ir, condition, vector->lane, i));
    return all;
}

static const Stmt *form_moves(Ir *ir, const Stmt *loop)
{
    Vector vector = {ir, loop->var, loop->stage, .reached = value_bool(ir, true)};
    const Value *whole = value_bool(ir, true);
    const Stmt *store = loop->body;
    for (; store->kind == STMT_IF && !store->otherwise; store = store->body)
        whole = value_apply(ir, OP_BOTH, whole, in_every_lane(&vector, store->condition));
    const Stmt *wide = store->kind == STMT_STORE ? whole_store(&vector, store) : NULL;
    if (wide && value_is_true(whole))
        return wide;
    const Stmt *narrow = each_lane(&vector, loop->body);
    return wide ? stmt_if(ir, whole, wide, narrow) : narrow;
}

static const Stmt *form(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (stmt && stmt->kind == STMT_LOOP && stmt->loop == LOOP_VECTOR)
        return stmt_simplify(ir, facts, form_moves(ir, stmt));
    return map_children(ir, stmt, facts, form, context);
}

Error form_vector_moves(Program *program)
{
    return map_program(program, form, NULL);
}
