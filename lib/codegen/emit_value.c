/* Values. Where only one side of a select may be read, a uniform condition branches and a vector
 * one masks. */
#include "codegen/gpu/kernel.h"

static bool is_vector(const Value *value)
{
    return value->uses.traits & USES_LANE;
}

/* An operand, as a vector if the value that it belongs to is one. */
static LLVMValueRef emit_like(Emitter *emitter, const Value *operand, const Value *whole)
{
    LLVMValueRef value = emit_value(emitter, operand);
    return is_vector(whole) ? splat(emitter, value) : value;
}

static LLVMValueRef emit_branching(Emitter *emitter, const Value *whole, const Value *condition,
                                   const Value *sides[2])
{
    LLVMValueRef test = emit_value(emitter, condition);
    LLVMBasicBlockRef blocks[] = {module_block(emitter->module), module_block(emitter->module)};
    LLVMBasicBlockRef after = module_block(emitter->module);
    LLVMValueRef values[2];
    LLVMBuildCondBr(emitter->builder, test, blocks[0], blocks[1]);
    for (int side = 0; side < 2; side++) {
        LLVMPositionBuilderAtEnd(emitter->builder, blocks[side]);
        Scope scope = scope_begin(emitter);
        scope_assume(emitter, condition, side == 0);
        values[side] = emit_like(emitter, sides[side], whole);
        scope_end(emitter, scope);
        blocks[side] = LLVMGetInsertBlock(emitter->builder);
        LLVMBuildBr(emitter->builder, after);
    }
    LLVMPositionBuilderAtEnd(emitter->builder, after);
    return lanes_merge(emitter->module, values[0], values[1], blocks);
}

static LLVMValueRef emit_choice(Emitter *emitter, const Value *whole, const Value *condition,
                                const Value *chosen, const Value *other)
{
    const Value *sides[] = {chosen, other};
    bool blends = whole->kind == VALUE_SELECT && whole->blends;
    if (!blends && !is_vector(condition) &&
        (touches_memory(chosen->uses) || touches_memory(other->uses)))
        return emit_branching(emitter, whole, condition, sides);
    LLVMValueRef test = emit_value(emitter, condition);
    LLVMValueRef values[2];
    for (int side = 0; side < 2; side++) {
        Scope scope = scope_begin(emitter);
        if (!blends && touches_memory(sides[side]->uses))
            scope_mask(emitter, side == 0 ? test : LLVMBuildNot(emitter->builder, test, ""));
        values[side] = emit_like(emitter, sides[side], whole);
        scope_end(emitter, scope);
    }
    return LLVMBuildSelect(emitter->builder, test, values[0], values[1], "");
}

static LLVMValueRef emit_logic(Emitter *emitter, const Value *value)
{
    const Value *left = value->operands[0];
    const Value *right = value->operands[1];
    if (value->op == OP_NOT)
        return LLVMBuildNot(emitter->builder, emit_value(emitter, left), "");
    if (touches_memory(right->uses))
        return value->op == OP_BOTH
                   ? emit_choice(emitter, value, left, right, value_bool(emitter->ir, false))
                   : emit_choice(emitter, value, left, value_bool(emitter->ir, true), right);
    LLVMValueRef first = emit_like(emitter, left, value);
    return LLVMBuildBinOp(emitter->builder, value->op == OP_BOTH ? LLVMAnd : LLVMOr, first,
                          emit_like(emitter, right, value), "");
}

/* A sum with a fusing product for an operand, as one multiply-add; else NULL. */
static LLVMValueRef emit_fused(Emitter *emitter, const Value *value)
{
    int side = value_fuses(value->operands[1]);
    const Value *product = value->operands[side];
    if (!value_fuses(product))
        return NULL;
    LLVMValueRef addend = emit_like(emitter, value->operands[!side], value);
    LLVMValueRef left = emit_like(emitter, product->operands[0], value);
    LLVMValueRef right = emit_like(emitter, product->operands[1], value);
    return emit_multiply_add(emitter->module, value->type, left, right, addend);
}

static LLVMValueRef emit_apply(Emitter *emitter, const Value *value)
{
    Module *module = emitter->module;
    Op op = value->op;
    if (op == OP_BOTH || op == OP_EITHER || op == OP_NOT)
        return emit_logic(emitter, value);
    Type type = value->operands[0]->type;
    LLVMValueRef fused = op == OP_ADD ? emit_fused(emitter, value) : NULL;
    if (fused)
        return fused;
    LLVMValueRef left = emit_like(emitter, value->operands[0], value);
    if (value->operand_count == 1)
        return emit_operation(module, op, type, left, NULL);
    return emit_operation(module, op, type, left, emit_like(emitter, value->operands[1], value));
}

static LLVMValueRef emit_conversion(Emitter *emitter, const Value *value)
{
    const Value *operand = value->operands[0];
    if (operand->kind == VALUE_INDEX && is_vector(operand)) {
        LLVMValueRef lanes = emit_narrow_index(emitter, operand->indices[0]);
        bool narrow = LLVMGetIntTypeWidth(LLVMGetElementType(LLVMTypeOf(lanes))) == 32;
        return emit_cast(emitter->module, narrow ? TYPE_I32 : TYPE_I64, value->type, lanes);
    }
    LLVMValueRef from = emit_value(emitter, operand);
    if (operand->type != TYPE_BOOL)
        return emit_cast(emitter->module, operand->type, value->type, from);
    int lanes = is_vector(value) ? emitter->width : 1;
    LLVMValueRef one = type_is_float(value->type)
                           ? emit_real(emitter->module, value->type, lanes, 1)
                           : emit_integer(emitter->module, value->type, lanes, 1);
    return LLVMBuildSelect(emitter->builder, from, one, LLVMConstNull(LLVMTypeOf(one)), "");
}

static LLVMValueRef emit_check(Emitter *emitter, const Value *value)
{
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef index = emit_like(emitter, value->operands[0], value);
    LLVMValueRef extent = emit_like(emitter, value_index(emitter->ir, value->indices[0]), value);
    LLVMValueRef outside = LLVMBuildICmp(builder, LLVMIntUGE, index, extent, "");
    LLVMValueRef stray = outside;
    if (is_vector(value) || emitter->mask) {
        Scope scope = scope_begin(emitter);
        scope_mask(emitter, splat(emitter, outside));
        stray = lanes_any(emitter->module, emitter->mask);
        scope_end(emitter, scope);
    }
    LLVMValueRef before = LLVMBuildLoad2(builder, LLVMTypeOf(stray), emitter->stray, "");
    LLVMBuildStore(builder, LLVMBuildOr(builder, before, stray, ""), emitter->stray);
    return LLVMBuildSelect(builder, outside, LLVMConstNull(LLVMTypeOf(index)), index, "");
}

/* Its operand is a tile's accumulator, whose lanes past the variable's extent hold the identity
 * or nothing. */
static LLVMValueRef emit_reduce(Emitter *emitter, const Value *value)
{
    emitter->lane = value->lane;
    int width = emitter->width = vector_width(value->lane);
    int picks[MAX_WIDTH] = {0};
    LLVMValueRef lanes = splat(emitter, emit_value(emitter, value->operands[0]));
    if (value->lane->extent < width) {
        for (int i = 0; i < width; i++)
            picks[i] = i < value->lane->extent ? i : width;
        const Value *identity = reducer_identity(emitter->ir, value->op, value->type);
        lanes = lanes_shuffle(emitter->module, lanes, splat(emitter, emit_value(emitter, identity)),
                              picks, width);
    }
    for (int half = width / 2; half > 1; half /= 2) {
        LLVMValueRef low = lanes_slice(emitter->module, lanes, NULL, 0, half);
        lanes = emit_operation(emitter->module, value->op, value->type, low,
                               lanes_slice(emitter->module, lanes, NULL, half, half));
    }
    emitter->lane = NULL;
    LLVMValueRef first =
        LLVMBuildExtractElement(emitter->builder, lanes, module_word(emitter->module, 0), "");
    return emit_operation(
        emitter->module, value->op, value->type, first,
        LLVMBuildExtractElement(emitter->builder, lanes, module_word(emitter->module, 1), ""));
}

/* Each lane takes the one `distance` before it, and the first ones take the identity of `op`. */
static LLVMValueRef shift_lanes(Emitter *emitter, const Value *scan, Op op, LLVMValueRef lanes,
                                int distance)
{
    /* LLVM would shift in +0 with an expanding move, which waits for its register's old value. */
    LLVMValueRef identity =
        op == OP_ADD && type_is_float(scan->type)
            ? emit_real(emitter->module, scan->type, emitter->width, -0.0)
            : emit_like(emitter, reducer_identity(emitter->ir, op, scan->type), scan);
    return lanes_slice(emitter->module, identity, lanes, emitter->width - distance, emitter->width);
}

static LLVMValueRef scan_step(Module *module, const Value *scan, LLVMValueRef term,
                              LLVMValueRef gain, LLVMValueRef before)
{
    if (gain && scan->op == OP_ADD)
        return emit_multiply_add(module, scan->type, gain, before, term);
    if (gain)
        before = emit_operation(module, OP_ADD, scan->type, gain, before);
    return emit_operation(module, scan->op, scan->type, before, term);
}

/* Each round doubles the run of lanes that a lane has taken in. Lowering has seen to the start. */
static LLVMValueRef emit_scan(Emitter *emitter, const Value *scan)
{
    Module *module = emitter->module;
    Op scales = gain_operation(scan->op);
    LLVMValueRef term = emit_like(emitter, scan->operands[0], scan);
    LLVMValueRef gain = scan->operands[2] ? emit_like(emitter, scan->operands[2], scan) : NULL;
    for (int distance = 1; is_vector(scan) && distance < emitter->width; distance *= 2) {
        term = scan_step(module, scan, term, gain,
                         shift_lanes(emitter, scan, scan->op, term, distance));
        if (gain)
            gain = emit_operation(module, scales, scan->type, gain,
                                  shift_lanes(emitter, scan, scales, gain, distance));
    }
    return term;
}

LLVMValueRef emit_value(Emitter *emitter, const Value *value)
{
    switch (value->kind) {
    case VALUE_INTEGER:
        if (value->type == TYPE_BOOL)
            return module_bit(emitter->module, value->integer != 0);
        return emit_integer(emitter->module, value->type, 1, value->integer);
    case VALUE_REAL:
        return emit_real(emitter->module, value->type, 1, value->real);
    case VALUE_INDEX:
        return emit_index(emitter, value->indices[0]);
    case VALUE_TEST: {
        LLVMValueRef index = emit_narrow_index(emitter, value->indices[0]);
        return LLVMBuildICmp(emitter->builder, LLVMIntSGE, index, LLVMConstNull(LLVMTypeOf(index)),
                             "");
    }
    case VALUE_LOAD:
        return emitter->gpu ? emit_gpu_load(emitter, value)
                            : emit_load(emitter, value, value->type);
    case VALUE_SHUFFLE:
        return emit_gpu_shuffle(emitter, value);
    case VALUE_CAST:
        return emit_conversion(emitter, value);
    case VALUE_BITS:
        return LLVMBuildBitCast(
            emitter->builder, emit_value(emitter, value->operands[0]),
            module_type(emitter->module, value->type, is_vector(value) ? emitter->width : 1), "");
    case VALUE_SCAN:
        return emit_scan(emitter, value);
    case VALUE_APPLY:
        return emit_apply(emitter, value);
    case VALUE_SELECT:
        return emit_choice(emitter, value, value->operands[0], value->operands[1],
                           value->operands[2]);
    case VALUE_CHECK:
        return emit_check(emitter, value);
    case VALUE_REDUCE:
        return emit_reduce(emitter, value);
    default:
        return emit_dot(emitter, value);
    }
}
