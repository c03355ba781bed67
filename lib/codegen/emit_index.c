/* Indices. A sum is built from its outermost terms inwards, so that loops can hoist the start. */
#include "codegen/emitter.h"

#include <math.h>

static LLVMValueRef emit_lanes(Emitter *emitter, const Index *index, Type type);
static LLVMValueRef emit_scalar(Emitter *emitter, const Index *index);

static LLVMValueRef emit_compound(Emitter *emitter, const Term *term, Type type, int lanes,
                                  LLVMValueRef left, LLVMValueRef right)
{
    if (right)
        return emit_operation(emitter->module, term->kind == TERM_MIN ? OP_MIN : OP_MAX, type, left,
                              right);
    LLVMValueRef divisor = emit_integer(emitter->module, type, lanes, term->divisor);
    if (term->left->range.low < 0)
        return emit_operation(emitter->module, term->kind == TERM_DIV ? OP_DIV : OP_MOD, type, left,
                              divisor);
    uint64_t size = (uint64_t)term->divisor;
    if (size & (size - 1))
        return LLVMBuildBinOp(emitter->builder, term->kind == TERM_DIV ? LLVMUDiv : LLVMURem, left,
                              divisor, "");
    int64_t operand = term->kind == TERM_DIV ? __builtin_ctzll(size) : term->divisor - 1;
    return LLVMBuildBinOp(emitter->builder, term->kind == TERM_DIV ? LLVMLShr : LLVMAnd, left,
                          emit_integer(emitter->module, type, lanes, operand), "");
}

static LLVMValueRef resized(const Emitter *emitter, LLVMValueRef integer, Type type)
{
    return LLVMBuildIntCast2(emitter->builder, integer, module_type(emitter->module, type, 1), true,
                             "");
}

/* A GPU's 64-bit arithmetic takes several instructions, so it has 32 bits wherever no part of the
 * sum, in any order, could overflow them. */
static Type scalar_type(const Emitter *emitter, const Index *index)
{
    if (!emitter->gpu)
        return TYPE_I64;
    double most = fabs((double)index->constant);
    for (int i = 0; i < index->count; i++) {
        Range range = index->parts[i].term->range;
        most += fabs((double)index->parts[i].coefficient) *
                fmax(fmax(-(double)range.low, (double)range.high), 1);
    }
    return most <= INT32_MAX ? TYPE_I32 : TYPE_I64;
}

static LLVMValueRef emit_term(Emitter *emitter, const Term *term)
{
    if (term->kind == TERM_VAR)
        return emitter->variables[term->var->id];
    if (term->kind == TERM_OPAQUE)
        return emit_value(emitter, term->value);
    bool narrow = scalar_type(emitter, term->left) == TYPE_I32 && term->divisor <= INT32_MAX &&
                  (!term->right || scalar_type(emitter, term->right) == TYPE_I32);
    Type type = narrow ? TYPE_I32 : TYPE_I64;
    LLVMValueRef left = resized(emitter, emit_scalar(emitter, term->left), type);
    return emit_compound(emitter, term, type, 1, left,
                         term->right ? resized(emitter, emit_scalar(emitter, term->right), type)
                                     : NULL);
}

static LLVMValueRef emit_scalar_terms(Emitter *emitter, const Index *index)
{
    LLVMValueRef sum = NULL;
    Type type = scalar_type(emitter, index);
    bool overflow_safe =
        range_is_overflow_safe(index->range) && !(index->uses.traits & USES_OPAQUE);
    bool done[MAX_PARTS] = {0};
    for (int round = 0; round < index->count; round++) {
        int next = -1;
        for (int i = 0; i < index->count; i++) {
            if (!done[i] && (next < 0 || index->parts[i].term->uses.depth <
                                             index->parts[next].term->uses.depth))
                next = i;
        }
        done[next] = true;
        LLVMValueRef term = resized(emitter, emit_term(emitter, index->parts[next].term), type);
        if (index->parts[next].coefficient != 1)
            term = (overflow_safe ? LLVMBuildNSWMul : LLVMBuildMul)(
                emitter->builder, term,
                emit_integer(emitter->module, type, 1, index->parts[next].coefficient), "");
        sum =
            sum ? (overflow_safe ? LLVMBuildNSWAdd : LLVMBuildAdd)(emitter->builder, sum, term, "")
                : term;
    }
    return sum;
}

static LLVMValueRef emit_scalar(Emitter *emitter, const Index *index)
{
    Type type = scalar_type(emitter, index);
    LLVMValueRef constant = emit_integer(emitter->module, type, 1, index->constant);
    if (index_is_constant(index))
        return constant;
    if (index->constant != 0) {
        const Index *terms =
            index_subtract(emitter->ir, index, index_constant(emitter->ir, index->constant));
        return LLVMBuildAdd(emitter->builder, resized(emitter, emit_scalar(emitter, terms), type),
                            constant, "");
    }
    for (int i = emitter->indices.count - 1; i >= 0; i--) {
        if (emitter->indices.items[i].key == index)
            return emitter->indices.items[i].value;
    }
    LLVMValueRef sum = emit_scalar_terms(emitter, index);
    if (!touches_memory(index->uses))
        PUSH(emitter->ir->arena, emitter->indices, (Known){index, sum});
    return sum;
}

static LLVMValueRef emit_lane_term(Emitter *emitter, const Term *term, Type type)
{
    if (term->kind == TERM_OPAQUE)
        return emit_cast(emitter->module, TYPE_I64, type,
                         splat(emitter, emit_value(emitter, term->value)));
    if (term->kind != TERM_VAR) {
        LLVMValueRef left = emit_lanes(emitter, term->left, type);
        return emit_compound(emitter, term, type, emitter->width, left,
                             term->right ? emit_lanes(emitter, term->right, type) : NULL);
    }
    LLVMValueRef lanes[MAX_WIDTH];
    for (int i = 0; i < emitter->width; i++)
        lanes[i] = emit_integer(emitter->module, type, 1, i);
    return LLVMConstVector(lanes, (unsigned)emitter->width);
}

static LLVMValueRef emit_lanes(Emitter *emitter, const Index *index, Type type)
{
    Sum uniform;
    sum_start(&uniform, 0);
    LLVMValueRef sum =
        emit_integer(emitter->module, type, emitter->width, type_wrap(type, index->constant));
    for (int i = 0; i < index->count; i++) {
        Part part = index->parts[i];
        if (!(part.term->uses.traits & USES_LANE)) {
            sum_add_term(emitter->ir, &uniform, part.term, part.coefficient);
            continue;
        }
        LLVMValueRef scale =
            emit_integer(emitter->module, type, emitter->width, type_wrap(type, part.coefficient));
        LLVMValueRef term =
            LLVMBuildMul(emitter->builder, emit_lane_term(emitter, part.term, type), scale, "");
        sum = LLVMBuildAdd(emitter->builder, sum, term, "");
    }
    if (uniform.count == 0)
        return sum;
    LLVMValueRef start = emit_scalar(emitter, sum_finish(emitter->ir, &uniform));
    return LLVMBuildAdd(emitter->builder,
                        splat(emitter, emit_cast(emitter->module, TYPE_I64, type, start)), sum, "");
}

static bool fits_32_bits(const Index *index)
{
    bool fits = index->range.low >= INT32_MIN && index->range.high <= INT32_MAX;
    for (int i = 0; i < index->count && fits; i++) {
        const Term *term = index->parts[i].term;
        fits = !(term->uses.traits & USES_LANE) ||
               (term->divisor <= INT32_MAX && (!term->left || fits_32_bits(term->left)) &&
                (!term->right || fits_32_bits(term->right)));
    }
    return fits;
}

LLVMValueRef emit_narrow_index(Emitter *emitter, const Index *index)
{
    if (!(index->uses.traits & USES_LANE))
        return emit_scalar(emitter, index);
    return emit_lanes(emitter, index, fits_32_bits(index) ? TYPE_I32 : TYPE_I64);
}

LLVMValueRef emit_index(Emitter *emitter, const Index *index)
{
    LLVMValueRef value = emit_narrow_index(emitter, index);
    if (!(index->uses.traits & USES_LANE))
        return resized(emitter, value, TYPE_I64);
    return LLVMBuildSExtOrBitCast(emitter->builder, value,
                                  module_type(emitter->module, TYPE_I64, emitter->width), "");
}
