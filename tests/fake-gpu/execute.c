/* Memory, control flow and the threads of a block. */
#include "ptx.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

enum { WARP = 32, MOST_ALLOCATIONS = 1024, ALLOCATION_SHIFT = 36, POISON = 0xFF };
enum { GENERIC, GLOBAL, SHARED, LOCAL, PARAMETER };

/* A generic address is one of shared or local memory plus this. */
#define WINDOW (UINT64_C(1) << 32)

static Space allocations[MOST_ALLOCATIONS];

uint64_t global_allocate(size_t bytes)
{
    for (uint64_t i = 1; i < MOST_ALLOCATIONS; i++) {
        if (allocations[i].data)
            continue;
        char *data = malloc(bytes);
        if (!data)
            return 0;
        allocations[i] = (Space){i << ALLOCATION_SHIFT, bytes, memset(data, POISON, bytes)};
        return allocations[i].base;
    }
    return 0;
}

static char *space_at(const Space *space, uint64_t address, size_t bytes)
{
    uint64_t offset = address - space->base;
    bool inside = space->data && offset <= space->bytes && bytes <= space->bytes - offset;
    return inside ? space->data + offset : NULL;
}

char *global_at(uint64_t address, size_t bytes)
{
    uint64_t index = address >> ALLOCATION_SHIFT;
    return index < MOST_ALLOCATIONS ? space_at(&allocations[index], address, bytes) : NULL;
}

bool global_free(uint64_t address)
{
    if (!global_at(address, 0) || allocations[address >> ALLOCATION_SHIFT].base != address)
        return false;
    free(allocations[address >> ALLOCATION_SHIFT].data);
    allocations[address >> ALLOCATION_SHIFT] = (Space){0};
    return true;
}

static char *memory_at(const Thread *thread, int space, uint64_t address, size_t bytes)
{
    if (space == GENERIC && address / WINDOW == 1) {
        address -= WINDOW;
        space = address < LOCAL_BASE ? SHARED : LOCAL;
    }
    if (space == GENERIC || space == GLOBAL)
        return global_at(address, bytes);
    const Space *own = space == SHARED ? &thread->shared : &thread->local;
    return space_at(space == PARAMETER ? &thread->parameters : own, address, bytes);
}

/* Operand `at` is the address, and the other one the data. */
static Error locate(const Thread *thread, const Instruction *instruction, int at, char **memory)
{
    uint64_t address = operand_value(thread, instruction, at);
    /* A shared address has 32 bits, and here a narrow register's others are undefined. */
    address = instruction->variant == SHARED ? (uint32_t)address : address;
    size_t bytes = (size_t)instruction->operands[1 - at].count * (size_t)instruction->type.bits / 8;
    *memory = memory_at(thread, instruction->variant, address, bytes);
    if (!*memory || address % bytes != 0)
        return failure("%s at the %s address %#" PRIx64, instruction->text,
                       *memory ? "misaligned" : "illegal", address);
    return success();
}

static Error load(Thread *thread, const Instruction *instruction)
{
    char *memory = NULL;
    TRY(locate(thread, instruction, 1, &memory));
    size_t width = (size_t)instruction->type.bits / 8;
    for (int i = 0; i < instruction->operands[0].count; i++, memory += width) {
        uint64_t bits = 0;
        memcpy(&bits, memory, width);
        thread->registers[instruction->operands[0].registers[i]] =
            extended(bits, instruction->type);
    }
    return success();
}

static Error store(Thread *thread, const Instruction *instruction)
{
    char *memory = NULL;
    TRY(locate(thread, instruction, 0, &memory));
    const Operand *data = &instruction->operands[1];
    for (int i = 0; i < data->count; i++) {
        uint64_t bits = thread->registers[data->registers[i]] + data->constant;
        memory = mempcpy(memory, &bits, (size_t)instruction->type.bits / 8);
    }
    return success();
}

static Error convert_address(Thread *thread, const Instruction *instruction)
{
    uint64_t shift = instruction->variant == SHARED || instruction->variant == LOCAL ? WINDOW : 0;
    thread->registers[instruction->operands[0].registers[0]] =
        operand_value(thread, instruction, 1) + (has_modifier(instruction, "to") ? -shift : shift);
    return success();
}

/* With a vector on one side, it packs or unpacks. */
static Error move(Thread *thread, const Instruction *instruction)
{
    const Operand *to = &instruction->operands[0];
    const Operand *from = &instruction->operands[1];
    PtxType part = {BITS, instruction->type.bits / from->count};
    uint64_t bits = 0;
    for (int i = 0; i < from->count; i++)
        bits |= extended(thread->registers[from->registers[i]] + from->constant, part)
                << (i * part.bits % 64);
    part.bits = instruction->type.bits / to->count;
    for (int i = 0; i < to->count; i++)
        thread->registers[to->registers[i]] = extended(bits >> (i * part.bits % 64), part);
    return success();
}

static Error branch(Thread *thread, const Instruction *instruction)
{
    thread->next = (int)instruction->operands[0].constant;
    return success();
}

static Error stop(Thread *thread, const Instruction *instruction)
{
    thread->state = (ThreadState)instruction->variant;
    return success();
}

bool has_opcode(const Instruction *instruction, const char *opcode)
{
    size_t length = strlen(opcode);
    return strncmp(instruction->text, opcode, length) == 0 &&
           strchr(".", instruction->text[length]);
}

bool has_modifier(const Instruction *instruction, const char *modifier)
{
    size_t length = strlen(modifier);
    for (const char *dot = instruction->text; (dot = strchr(dot, '.')); dot++) {
        if (strncmp(dot + 1, modifier, length) == 0 && strchr(".", dot[length + 1]))
            return true;
    }
    return false;
}

Error ptx_decode(Instruction *instruction)
{
    static const struct {
        const char *opcode;
        Operation *operation;
        ThreadState state;
    } operations[] = {
        {"ld", load, RUNNING},         {"st", store, RUNNING},
        {"mov", move, RUNNING},        {"cvta", convert_address, RUNNING},
        {"bra", branch, RUNNING},      {"ret", stop, FINISHED},
        {"exit", stop, FINISHED},      {"bar", stop, AT_BARRIER},
        {"barrier", stop, AT_BARRIER}, {"shfl", stop, AT_SHUFFLE},
    };
    static const struct {
        const char *name;
        int space;
    } spaces[] = {{"global", GLOBAL},
                  {"const", GLOBAL},
                  {"shared", SHARED},
                  {"local", LOCAL},
                  {"param", PARAMETER}};
    for (int i = 0; i < COUNT(operations); i++) {
        if (!has_opcode(instruction, operations[i].opcode))
            continue;
        instruction->operation = operations[i].operation;
        instruction->variant = (int)operations[i].state;
        for (int at = 0; at < COUNT(spaces); at++) {
            if (has_modifier(instruction, spaces[at].name))
                instruction->variant = spaces[at].space;
        }
        return success();
    }
    return decode_arithmetic(instruction);
}

static Error run_until_stop(const Entry *entry, Thread *thread)
{
    while (thread->state == RUNNING) {
        if (thread->next >= entry->code.count)
            return failure("a thread ran off the end of %s", entry->name);
        const Instruction *instruction = &entry->code.items[thread->next++];
        if (!instruction->guard ||
            (thread->registers[instruction->guard] & 1) != instruction->guard_is_negated)
            TRY(instruction->operation(thread, instruction));
    }
    return success();
}

/* The lane whose value `lane` takes. */
static int shuffle_source(const Thread *thread, const Instruction *shuffle, int lane)
{
    int distance = (int)(operand_value(thread, shuffle, 2) % WARP);
    uint64_t limits = operand_value(thread, shuffle, 3);
    int segment = (int)((limits >> 8) % WARP);
    int last = (lane & segment) | ((int)(limits % WARP) & ~segment);
    if (has_modifier(shuffle, "up"))
        return lane - distance >= last ? lane - distance : lane;
    int source = (lane & segment) | (distance & ~segment);
    if (!has_modifier(shuffle, "idx"))
        source = has_modifier(shuffle, "down") ? lane + distance : lane ^ distance;
    return source <= last ? source : lane;
}

/* Every lane that a shuffle's mask names must have come to it. */
static Error shuffle_warp(const Entry *entry, Thread *warp, int lanes, bool *moved)
{
    uint64_t taken[WARP] = {0};
    for (int lane = 0; lane < lanes; lane++) {
        if (warp[lane].state != AT_SHUFFLE)
            continue;
        const Instruction *shuffle = &entry->code.items[warp[lane].next - 1];
        uint64_t mask = operand_value(&warp[lane], shuffle, 4);
        for (int other = 0; other < lanes; other++) {
            bool named = mask >> other & 1;
            bool came = warp[other].state == AT_SHUFFLE && warp[other].next == warp[lane].next;
            if (other == lane ? !named : named && !came && warp[other].state != FINISHED)
                return failure("the mask of a shuffle is not the lanes that come to it");
        }
        int source = shuffle_source(&warp[lane], shuffle, lane);
        bool defined = source < lanes && mask >> source & 1 && warp[source].state == AT_SHUFFLE;
        taken[lane] = defined ? operand_value(&warp[source], shuffle, 1) : UINT32_MAX;
    }
    for (int lane = 0; lane < lanes; lane++) {
        if (warp[lane].state != AT_SHUFFLE)
            continue;
        const Instruction *shuffle = &entry->code.items[warp[lane].next - 1];
        warp[lane].registers[shuffle->operands[0].registers[0]] = (uint32_t)taken[lane];
        warp[lane].state = RUNNING;
        *moved = true;
    }
    return success();
}

static Error run_warp(const Entry *entry, Thread *warp, int lanes)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (int lane = 0; lane < lanes; lane++)
            TRY(run_until_stop(entry, &warp[lane]));
        TRY(shuffle_warp(entry, warp, lanes, &moved));
    }
    return success();
}

static Error run_block(const Entry *entry, Thread *threads, int count)
{
    for (;;) {
        for (int first = 0; first < count; first += WARP)
            TRY(run_warp(entry, threads + first, count - first < WARP ? count - first : WARP));
        for (int i = 1; i < count; i++) {
            if (threads[i].state != threads[0].state ||
                (threads[i].state == AT_BARRIER && threads[i].next != threads[0].next))
                return failure("not every thread of a block came to a barrier");
        }
        if (threads[0].state == FINISHED)
            return success();
        for (int i = 0; i < count; i++)
            threads[i].state = RUNNING;
    }
}

static void set_place(uint64_t *index, uint64_t *size, uint64_t number, const unsigned extents[3])
{
    for (int axis = 0; axis < 3; axis++) {
        index[axis] = number % extents[axis];
        size[axis] = extents[axis];
        number /= extents[axis];
    }
}

static Space new_space(Arena *arena, uint64_t base, size_t bytes)
{
    return (Space){base, bytes, memset(arena_alloc(arena, bytes + 1), POISON, bytes)};
}

Error ptx_launch(const Entry *entry, const unsigned grid[3], const unsigned block[3],
                 size_t shared_bytes, const void *parameters)
{
    int count = (int)(block[0] * block[1] * block[2]);
    Error error = success();
    for (uint64_t number = (uint64_t)grid[0] * grid[1] * grid[2]; number-- > 0 && !error.failed;) {
        Arena arena = {0};
        Thread *threads = NEW_ARRAY(&arena, Thread, count);
        Space shared = new_space(&arena, SHARED_BASE, shared_bytes);
        Space given = {PARAMETER_BASE, entry->parameter_bytes,
                       arena_copy(&arena, parameters, entry->parameter_bytes)};
        for (int i = 0; i < count; i++) {
            uint64_t *registers = NEW_ARRAY(&arena, uint64_t, entry->registers);
            set_place(registers + THREAD_INDEX, registers + BLOCK_SIZE, (uint64_t)i, block);
            set_place(registers + BLOCK_INDEX, registers + GRID_SIZE, number, grid);
            threads[i] = (Thread){.registers = registers,
                                  .shared = shared,
                                  .local = new_space(&arena, LOCAL_BASE, entry->local_bytes),
                                  .parameters = given};
        }
        error = run_block(entry, threads, count);
        arena_free(&arena);
    }
    return error;
}
