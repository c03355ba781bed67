/* An interpreter for as much of PTX as LLVM writes, so that tests can run a kernel's real code. */
#pragma once

#include "base/arena.h"

#include <stdint.h>

typedef enum { BITS, UNSIGNED, SIGNED, FLOAT, BRAIN_FLOAT } TypeKind;

typedef struct {
    TypeKind kind;
    int bits; /* 1 for a predicate */
} PtxType;

enum { MOST_PARTS = 8, MOST_OPERANDS = 6 };

/* A register plus a constant, where register 0 is always 0. A vector has several registers. */
typedef struct {
    int count;
    int registers[MOST_PARTS];
    uint64_t constant;
    const char *name; /* of a label or a variable, until that is resolved */
} Operand;

struct Thread;
struct Instruction;
typedef Error Operation(struct Thread *thread, const struct Instruction *instruction);

typedef struct Instruction {
    const char *text; /* "ld.global.v4.f32" */
    Operation *operation;
    int variant;
    int guard; /* a register, or 0 */
    bool guard_is_negated;
    PtxType type, source; /* the first that it names, and the last */
    int count;
    Operand operands[MOST_OPERANDS];
} Instruction;

/* The first registers of every thread: x, y and z of each of these. */
enum { THREAD_INDEX = 1, BLOCK_SIZE = 4, BLOCK_INDEX = 7, GRID_SIZE = 10, SPECIAL_REGISTERS = 13 };

typedef struct {
    const char *name;
    LIST(Instruction) code;
    int registers;
    size_t parameter_bytes, local_bytes;
    uint64_t most_threads, most_shared_bytes;
} Entry;

typedef struct {
    Arena arena;
    LIST(Entry *) entries;
} PtxModule;

/* Each space has addresses of its own, so that one used for another is caught. */
#define SHARED_BASE UINT64_C(0x10000000)
#define LOCAL_BASE UINT64_C(0x20000000)
#define PARAMETER_BASE UINT64_C(0x30000000)

typedef struct {
    uint64_t base;
    size_t bytes;
    char *data;
} Space;

typedef enum { RUNNING, AT_BARRIER, AT_SHUFFLE, FINISHED } ThreadState;

typedef struct Thread {
    uint64_t *registers;
    int next; /* instruction */
    ThreadState state;
    bool carry;
    Space shared, local, parameters;
} Thread;

Error ptx_parse(const char *text, PtxModule *module);

/* Sets `operation` and `variant`. */
Error ptx_decode(Instruction *instruction);
Error decode_arithmetic(Instruction *instruction);

Error ptx_launch(const Entry *entry, const unsigned grid[3], const unsigned block[3],
                 size_t shared_bytes, const void *parameters);

/* The card's memory. An address is never one that the host could use. */
uint64_t global_allocate(size_t bytes);
bool global_free(uint64_t address);
/* NULL unless all the bytes lie in one allocation. */
char *global_at(uint64_t address, size_t bytes);

bool has_modifier(const Instruction *instruction, const char *modifier);
bool has_opcode(const Instruction *instruction, const char *opcode);

static inline uint64_t operand_value(const Thread *thread, const Instruction *instruction, int at)
{
    const Operand *operand = &instruction->operands[at];
    return thread->registers[operand->registers[0]] + operand->constant;
}

/* The low bits, extended as the type says. */
static inline uint64_t extended(uint64_t bits, PtxType type)
{
    if (type.bits <= 0)
        return 0;
    int unused = type.bits < 64 ? 64 - type.bits : 0;
    return type.kind == SIGNED ? (uint64_t)((int64_t)(bits << unused) >> unused)
                               : bits << unused >> unused;
}
