/* Typed scalar expressions. A value that uses a lane variable stands for a vector. */
#pragma once

#include "ir/index.h"
#include "workload/workload.h"

/* The type of conditions, which the workload language lacks. */
#define TYPE_BOOL TYPE_COUNT

enum { MAX_DIMENSIONS = 24 };

/* The longest stride between lanes that counts as one between pixels of interleaved channels. */
enum { MOST_CHANNELS = 8 };

typedef enum {
    STORAGE_ARGUMENT,  /* the caller's */
    STORAGE_CONSTANT,  /* filled by `create` */
    STORAGE_SHARED,    /* scratch that outlives a phase */
    STORAGE_WORKER,    /* scratch of one worker */
    STORAGE_REGISTERS, /* only ever indexed by constants */
    STORAGE_BLOCK,     /* a GPU's shared memory */
    STORAGE_THREAD,    /* a GPU thread's own */
} Storage;

typedef struct Buffer {
    const char *name;
    Type type;
    Storage storage;
    int tensor;          /* of the workload, if the caller passes it; else -1 */
    struct Stage *stage; /* that fills it; NULL for accumulators */
    int rank;
    const Index *shape[MAX_DIMENSIONS];
    const Index *strides[MAX_DIMENSIONS]; /* in elements */
    const Index *elements;
    int64_t offset;   /* in bytes, within the block of its storage */
    int64_t prefetch; /* how many bytes ahead of each vector load to fetch, or 0 */
    bool streams;     /* whole vectors are stored past the caches */
    bool has_gaps;    /* between its elements lies memory that may not be touched */
    bool may_alias;   /* the caller may pass the same memory for another */
    /* If set, this is that buffer as a recurrence reads its earlier steps, which no store of the
     * current step changes. */
    struct Buffer *original;
    const Var *skew; /* on a GPU: how many elements past a multiple of 16 bytes the caller put it */
} Buffer;

static inline Buffer *buffer_memory(Buffer *buffer)
{
    return buffer->original ? buffer->original : buffer;
}

typedef enum {
    VALUE_INTEGER, /* `integer`; an i64 is a VALUE_INDEX instead */
    VALUE_REAL,    /* `real` */
    VALUE_INDEX,   /* indices[0] */
    VALUE_TEST,    /* indices[0] >= 0 */
    VALUE_LOAD,    /* buffer[indices]; one flat index once storage is flattened */
    VALUE_CAST,
    VALUE_BITS,    /* those of operands[0], as another type */
    VALUE_APPLY,   /* `op`; comparisons and logic give TYPE_BOOL; a shift's count has its type */
    VALUE_SELECT,  /* only the chosen side is evaluated */
    VALUE_CHECK,   /* operands[0] if it lies below indices[0]; else 0, and the call fails */
    VALUE_REDUCE,  /* `op` across the lanes of `lane` */
    VALUE_SCAN,    /* see value_scan */
    VALUE_DOT,     /* operands[0] + a dot product of the groups that start at two values */
    VALUE_SHUFFLE, /* operands[0] of the thread whose place in the warp differs by xor `integer` */
} ValueKind;

typedef struct Value {
    ValueKind kind;
    Type type;
    Op op;
    int operand_count, index_count;
    int size; /* nodes, counting shared ones each time; saturates */
    Uses uses;
    union {
        int64_t integer; /* of a DOT: the row in the table of intrinsics */
        double real;
        Buffer *buffer;
        const Var *lane;
        int64_t blends; /* of a select: see value_blend */
        int64_t fuses;  /* of a product: see value_fusing. A bool would leave padding. */
    };
    const struct Value *operands[3];
    const Index *indices[];
} Value;

const Value *value_integer(Ir *ir, Type type, int64_t integer);
const Value *value_real(Ir *ir, Type type, double real);
const Value *value_bool(Ir *ir, bool truth);
const Value *value_index(Ir *ir, const Index *index);
const Value *value_test(Ir *ir, const Index *index);
/* Whether index <= limit. */
const Value *value_at_most(Ir *ir, const Index *index, int64_t limit);
const Value *value_load(Ir *ir, Buffer *buffer, const Index *const *indices, int count);
const Value *value_cast(Ir *ir, Type type, const Value *operand);
const Value *value_bits(Ir *ir, Type type, const Value *operand);
/* `right` is NULL for an operation that takes one operand. */
const Value *value_apply(Ir *ir, Op op, const Value *left, const Value *right);
/* If `value` is a float product, the same one, which a sum of it takes unrounded.
 * Only the maker of a stage's body may choose this. Choosing later, from the shape that inlining
 * and specialising leave, would give the copies of one element different values. */
const Value *value_fusing(Ir *ir, const Value *value);
/* A sum that fuses with one operand, if either is a product. */
const Value *value_fused_sum(Ir *ir, const Value *left, const Value *right);
/* The operation of `model`, on other operands. */
const Value *value_reapply(Ir *ir, const Value *model, const Value *left, const Value *right);
const Value *value_select(Ir *ir, const Value *condition, const Value *chosen, const Value *other);
/* A select of which both sides are safe to evaluate, so that it needs no branch and no mask. */
const Value *value_blend(Ir *ir, const Value *condition, const Value *chosen, const Value *other);
const Value *value_check(Ir *ir, const Value *operand, const Index *extent);
const Value *value_reduce(Ir *ir, Op op, const Var *lane, const Value *operand);
/* As `place` goes on, each value is `term` op (`gain` x the one before), from `start`. The gain may
 * be NULL. It multiplies in a sum, and is added in a maximum or minimum. */
const Value *value_scan(Ir *ir, Op op, const Value *term, const Value *start, const Value *gain,
                        const Index *place);
static inline Op gain_operation(Op op)
{
    return op == OP_ADD ? OP_MUL : OP_ADD;
}

const Value *value_dot(Ir *ir, int intrinsic, const Value *sum, const Value *left,
                       const Value *right);
const Value *value_shuffle(Ir *ir, const Value *operand, int64_t distance);

/* Whether a flat load's offset is a constant within its buffer, plus at most the lane. */
bool load_has_fixed_place(const Value *load);

/* An i64 value in normal form, with an opaque term for whatever has none. */
const Index *value_as_index(Ir *ir, const Value *value);
const Index *index_multiply(Ir *ir, const Index *left, const Index *right);

Op reducer_operation(Reducer reducer);
const Value *reducer_identity(Ir *ir, Op op, Type type);
/* Of f32 or f64. */
const Value *lowest_finite(Ir *ir, Type type);

static inline bool value_is_true(const Value *value)
{
    return value->kind == VALUE_INTEGER && value->integer != 0;
}

static inline bool value_is_false(const Value *value)
{
    return value->kind == VALUE_INTEGER && value->integer == 0;
}

static inline bool value_applies(const Value *value, Op op)
{
    return value->kind == VALUE_APPLY && value->op == op;
}

static inline bool value_fuses(const Value *value)
{
    return value_applies(value, OP_MUL) && value->fuses;
}

static inline bool type_is_float(Type type)
{
    return type != TYPE_BOOL && type_info[type].is_float;
}
