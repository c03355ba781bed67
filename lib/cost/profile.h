/* What each store statement of `run` does, and the analytic model's estimate of its time.
 *
 * A store's *block* is the straight code that it becomes: its copies over the unrolled and vector
 * loops inside its innermost rolled one. Counts of operations are for one block. */
#pragma once

#include "base/text.h"
#include "cost/domain.h"

enum { CACHE_LEVELS = 3 };

static const double CPU_HERTZ = 3e9; /* of the core that estimates are for */

typedef enum {
    COUNT_MULTIPLY_ADD,
    COUNT_ADD,
    COUNT_MULTIPLY,
    COUNT_DIVIDE,
    COUNT_COMPARE,
    COUNT_MATHS,
    COUNT_OTHER,
    ARITHMETIC_KINDS
} Arithmetic;

/* How the lanes of a vector lie in memory. */
typedef enum {
    LANES_SAME, /* a scalar, or a broadcast */
    LANES_ADJACENT,
    LANES_NEAR,   /* a wider load and a shuffle */
    LANES_COLUMN, /* a transpose */
    LANES_SCATTERED,
    LANE_PATTERNS
} LanePattern;

typedef struct {
    double arithmetic[2][ARITHMETIC_KINDS]; /* on integers, then on floats */
    double logic, selects;
    double vector_slots; /* what all of that takes of the arithmetic units, in simple operations */
    double index_slots;  /* likewise for the addresses and guards that change in every block */
    double loads[LANE_PATTERNS], stores[LANE_PATTERNS];
    double straddling;  /* vector loads and stores that cross from one cache line into the next */
    double masked;      /* loads and stores, as a share of their blocks */
    double held;        /* the fewest vectors of one operand that the tile must keep at hand */
    double row_streams; /* the most rows of one buffer that the block reads */
} Operations;

/* What a store touches of a buffer while the loops from some level inwards run. */
typedef struct {
    double elements, lines;
    double runs;     /* stretches of neighbouring lines */
    double crowding; /* 1, or by how much its strides narrow the cache's choice of sets */
} Footprint;

typedef struct {
    const Buffer *buffer;
    const Value *place;             /* the first load of it, or the target */
    int64_t lowest[MAX_DIMENSIONS]; /* how far the other accesses lie from that */
    int64_t highest[MAX_DIMENSIONS];
    double strides[MAX_DIMENSIONS], shape[MAX_DIMENSIONS];
    bool read, written, in_registers;
    double count;          /* in a block */
    LanePattern pattern;   /* the worst */
    Footprint *footprints; /* by level, up to the block's */
    double misses[CACHE_LEVELS];
} Access;

/* What may limit a store's speed: on a CPU, and then on a GPU. */
typedef enum {
    BOUND_ARITHMETIC,
    BOUND_LOADS,
    BOUND_STORES,
    BOUND_LATENCY,
    BOUND_INSTRUCTIONS,
    BOUND_L2, /* by traffic from there */
    BOUND_L3,
    BOUND_MEMORY,
    BOUND_LOOPS,
    BOUND_BARRIERS,
    GPU_BOUND_ISSUE,
    GPU_BOUND_MEMORY_PIPE,
    GPU_BOUND_L2,
    GPU_BOUND_DRAM,
    GPU_BOUND_LATENCY,
    BOUND_KINDS,
} Bound;
enum { FIRST_GPU_BOUND = GPU_BOUND_ISSUE };

extern const struct BoundName {
    const char *feature, *description;
} bound_names[BOUND_KINDS];

/* What a body touches of one buffer. */
typedef struct {
    const Buffer *buffer;
    double bytes;
    int stores;
} Resident;

/* The body of a loop, or all of `run`. */
typedef struct {
    LIST(Resident) residents;
    double bytes;
    const struct Store *first;                         /* which is charged for the loop itself */
    double bounds[BOUND_KINDS], seconds, instructions; /* the sums over its stores */
} Body;

typedef struct {
    const Stmt *loop;
    double extent, share; /* as the Domain has them, or less in a triangle or band */
    double trips;         /* how often the busiest thread starts it */
    Body *body;
} Enclosing;

typedef struct Store {
    const Stmt *stmt;
    const Stage *stage;
    Enclosing *loops; /* outermost first */
    int loop_count;
    int rolled;   /* how many of them lie outside the block */
    int parallel; /* the level of the parallel loop, or -1 */
    const Var *lane;
    int lanes, vector_bytes; /* in the machine */
    int group;               /* of a dot-product instruction, or 1 */
    double copies;           /* in a block */
    double blocks;           /* that the busiest thread runs */
    double threads;          /* all threads' work, over the busiest one's */
    double rows_used;        /* the share of the copies that their guards let run */
    double lanes_used;       /* and of those copies' lanes */
    int guard_count;
    double variants; /* tests that the block's copies do not share */

    Operations operations;
    bool accumulates;
    double instructions;       /* in a block */
    double accumulators;       /* the distinct vectors or scalars that a block stores */
    double tile_vectors;       /* of those, how many lie along the vectorised loop */
    double registers, spilled; /* needed, and beyond the target's */

    LIST(Access) accesses;
    double misses[CACHE_LEVELS], missed_runs[CACHE_LEVELS]; /* lines, in the busiest thread */
    int fitting[CACHE_LEVELS]; /* the outermost level whose body fits, counting `run` as 0 */

    double bounds[BOUND_KINDS]; /* the seconds that each alone would take */
    double seconds;

    struct GpuStore *gpu; /* on a GPU, where it stands for all but the stage and the times */
} Store;

typedef struct {
    Arena *arena;
    const Program *program;
    const Target *target;
    Domain domain;
    LIST(Store *) stores;
    Body whole;
    double seconds;
    double peak;       /* the target's flops a second */
    double efficiency; /* the task's, as a share of that */
} Profile;

/* `program` is lowered to LOWER_TO_LOOPS. The result lives in its arena. */
Profile *profile_program(const Program *program);

/* Replays and lowers `steps` first. An error means that the schedule is invalid. */
Error profile_steps(Arena *arena, const Task *task, const Strings *steps, Profile **profile);

/* A profile as text for people. `seconds` is the measured time, or 0 if there is none. */
void explain_program(Text *text, const Program *program, double seconds);

/* What most of a schedule's operations are on: TYPE_F32, TYPE_F64, or TYPE_I64 for any integers. */
Type main_arithmetic(const Schedule *schedule);
/* The task's `flops`, or 0 for a scatter, which does few of them. */
double rated_operations(const Schedule *schedule);

/* The body that holds the loops from `level` inwards. */
static inline const Body *body_at(const Profile *profile, const Store *store, int level)
{
    return level == 0 ? &profile->whole : store->loops[level - 1].body;
}

/* One of the conditions round a store. */
typedef struct Branch {
    const Value *condition;
    bool taken;
    int level; /* how many loops enclose it */
    double chance;
    const struct Branch *outer;
} Branch;

/* The steps of profile_program, in order. */
void count_runs(const Profile *profile, Store *store, const Branch *branches);
void price_guards(Store *store, const Branch *branches);
void count_operations(const Profile *profile, Store *store);
void measure_footprints(Profile *profile, Store *store);
void count_misses(const Profile *profile, Store *store);
void estimate_times(Profile *profile);

/* How many copies of something that uses these variables a block has. */
double block_copies(const Store *store, uint64_t variables);

/* The bytes of a cache level that one thread can count on; 0 if there is none. */
double cache_share(const Target *target, int level);

/* The f32 flops a second that the analytic model credits a CPU's threads with. */
double target_peak(const Target *target);
