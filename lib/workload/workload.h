/* A parsed workload: fully typed, its parameters folded in and its reads proven in bounds. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "workload/type.h"

enum { MAX_RANK = 8, MAX_REDUCE_AXES = 8, MAX_TENSORS = 128, MAX_SIZES = 8 };
enum { MAX_SOURCE_BYTES = 256 * 1024, MAX_NAME_LENGTH = 64, MAX_PARAMS = 512 };
/* As written. Implied casts can make a typed tree twice as deep. */
enum { MAX_NESTING = 256, MAX_OPERATIONS = 50000 };

/* A bit for each tensor, by its index. */
__extension__ typedef unsigned __int128 TensorSet;
_Static_assert(MAX_TENSORS <= 128, "a set must hold every tensor");

/* Every tensor has fewer elements than this, not counting extents of 0. */
#define ELEMENT_LIMIT ((int64_t)1 << 46)

typedef enum {
    /* Both operands have the result's type. */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MOD,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_MIN,
    OP_MAX,
    OP_ATAN2,
    OP_POW,
    /* The count may have any integer type. */
    OP_SHL,
    OP_SHR,
    /* The operands share a type. The result is 0 or 1, in whatever type the node has. */
    OP_LT,
    OP_LE,
    OP_GT,
    OP_GE,
    OP_EQ,
    OP_NE,
    /* Operands of any type are tested against 0, the right one of two only if it decides the
     * result, which is 0 or 1 as above. */
    OP_BOTH,
    OP_EITHER,
    OP_NOT,
    /* One operand, of the result's type; from OP_EXP on, a float. */
    OP_NEG,
    OP_ABS,
    OP_EXP,
    OP_LOG,
    OP_SIN,
    OP_COS,
    OP_SQRT,
    OP_RSQRT,
    OP_TANH,
    OP_ERF,
    OP_SIGMOID,
    OP_FLOOR,
    OP_ROUND,
    OP_COUNT
} Op;

/* As the language spells it: "+", "&&", "exp". */
const char *op_name(Op op);

typedef enum {
    EXPR_INTEGER, /* `integer`, within its integer type */
    EXPR_FLOAT,   /* `real`, as written: not yet rounded to its float type */
    EXPR_AXIS,    /* axes[index] of the tensor being defined; i64 */
    EXPR_SIZE,    /* sizes[index]; i64 */
    EXPR_READ,    /* tensors[index], at one i64 operand for each dimension */
    EXPR_CAST,    /* every change of type, written or implied */
    EXPR_BITS,    /* the operand's bits, where either type is a float */
    EXPR_APPLY,   /* `op` on one or two operands; none is f16 or bf16 */
    EXPR_SELECT,  /* operands: a condition of any computing type, then the two sides */
} ExprKind;

typedef struct {
    int line, column; /* from 1 */
} Position;

typedef struct Expr {
    ExprKind kind;
    Type type;
    Op op;
    int index;
    int64_t integer;
    double real;
    unsigned checked; /* of a read: bit d is set if index d must be checked as the kernel runs */
    bool by_cast;     /* a written cast gave it, or left it as it was */
    int count;
    struct Expr **operands;
    Position position;
} Expr;

typedef struct {
    const char *name; /* NULL in an input or constant */
    /* i64. A dimension's uses only sizes and is never negative. A reduction's may also use
     * earlier axes and read tensors. */
    Expr *extent;
    /* The largest value of `extent` for any sizes, axes and data; at least 0. */
    int64_t bound;
} Axis;

typedef enum { ROLE_INPUT, ROLE_CONST, ROLE_LET, ROLE_OUTPUT } Role;
typedef enum {
    REDUCE_NONE,
    REDUCE_SUM,
    REDUCE_PROD,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_ARGMAX,
    REDUCE_ARGMIN,
} Reducer;

static inline bool finds_index(Reducer reducer)
{
    return reducer >= REDUCE_ARGMAX;
}

/* The axes of a stage that run in order, outermost first. Each element that it reads of itself
 * comes earlier in this order, whatever the other axes are. */
typedef struct {
    int count;
    int axes[MAX_RANK];
    unsigned down; /* a bit for each axis that runs from its last value to 0 */
} Order;

static inline bool order_has(const Order *order, int axis)
{
    bool has = false;
    for (int i = 0; i < order->count; i++)
        has = has || order->axes[i] == axis;
    return has;
}

/* As the language spells them: "const", "sum". */
const char *role_name(Role role);
const char *reducer_name(Reducer reducer);

typedef struct {
    const char *name;
    Role role;
    Type type;
    int rank, reduce_rank;
    Axis axes[MAX_RANK + MAX_REDUCE_AXES]; /* the dimensions, then the reduction's axes */
    Reducer reducer;
    /* NULL in an input or constant. It has the tensor's type, except that a reduction into f16 or
     * bf16 has an f32 body, accumulates in f32 and is rounded once, and that an argmax's terms
     * have a type of their own. */
    Expr *body;
    Expr *strides[MAX_RANK]; /* in elements, of sizes alone; all NULL if it is dense */
    int over;                /* the input whose memory an output may share, or -1 */
    int group;               /* its `recur` group, from 1, or 0 */
    Order order;             /* in a recurrence, whose steps go along its first axis */
    int64_t slices;          /* along that axis, that a `let` must keep; 0 for all */
    bool has_range;          /* `in [low, high]`, for test data */
    double low, high;
    Position position;
} Tensor;

typedef struct {
    const char *name;
    bool is_float;
    int64_t integer;
    double real;
} Param;

typedef struct {
    const char *name;
    int64_t bound;
} Size;

/* A stage that reads itself, or a `recur` group. A step computes a slice of each stage in turn. */
typedef struct {
    LIST(int) stages; /* the members, and then later stages that let them keep fewer slices */
    int members;
} Recurrence;

typedef struct {
    const char *name;
    const char *source;
    Id id, family;
    LIST(Param) params; /* in order; derived ones too, unless they follow a size */
    LIST(Size) sizes;
    LIST(Tensor) tensors; /* in order of definition; only in a recurrence is a later one read */
    LIST(Recurrence) recurrences;
    Expr *strides_fit; /* of sizes: no two elements of an output coincide; NULL if they never do */
    Strings warnings;
} Workload;

/* `path` labels errors and names a kernel without a `kernel` line. `defines` override params. */
Error workload_parse(Arena *arena, const char *path, const char *source, const Param *defines,
                     int define_count, Workload **workload);

/* Whether a define of this name would find a param or size in the source. */
bool workload_has_param(const char *source, const char *name);

/* A dimension's extent, and a tensor's elements and bytes, given a value for each size. NULL
 * stands for the sizes' bounds. */
int64_t tensor_extent(const Workload *workload, const Tensor *tensor, int dimension,
                      const int64_t *sizes);
int64_t tensor_elements(const Workload *workload, const Tensor *tensor, const int64_t *sizes);
size_t tensor_bytes(const Workload *workload, const Tensor *tensor, const int64_t *sizes);

/* The distance between neighbours along a dimension, and from the first element to past the last.
 * Both are in elements. */
int64_t tensor_stride(const Workload *workload, const Tensor *tensor, int dimension,
                      const int64_t *sizes);
int64_t tensor_span(const Workload *workload, const Tensor *tensor, const int64_t *sizes);
bool workload_strides_fit(const Workload *workload, const int64_t *sizes);

/* The recurrence that has the tensor among its stages, or NULL. */
const Recurrence *recurrence_of(const Workload *workload, int tensor);
/* The share of its slices that a tensor keeps, at the sizes' bounds. */
double tensor_kept_share(const Tensor *tensor);

/* Of the tensors that a caller passes, and of the others too if `with_lets`. */
int64_t workload_bytes(const Workload *workload, const int64_t *sizes, bool with_lets);

/* Arithmetic operations in one call; an estimate where extents depend on axes or data. */
double workload_flops(const Workload *workload, const int64_t *sizes);

/* The position of a name in the workload's params, sizes or tensors, or -1. */
int workload_param(const Workload *workload, const char *name);
int workload_size(const Workload *workload, const char *name);
int workload_tensor(const Workload *workload, const char *name);

/* The index data: the tensors on which a checked index, or an extent without a useful bound,
 * depends. */
TensorSet workload_index_data(const Workload *workload);

/* Reads the value of `-D NAME=VALUE`: an integer, a float or `inf`, with or without a sign. */
bool param_from_text(const char *text, Param *param);

/* The file's name without its ending, made a C identifier. */
const char *name_from_path(Arena *arena, const char *path);

/* Whether it is a C identifier of at most MAX_NAME_LENGTH characters. */
bool is_kernel_name(const char *name);
