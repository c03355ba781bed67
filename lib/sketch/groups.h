/* Which stages can run a block at a time inside another. A dimension *follows* an axis of the host
 * if a block of that axis needs only a block of the dimension, whatever their places or names:
 *
 *     g[y, x]  is read as  g[y + t - 3, x]  by  O[c, y, x],  so g follows y (with a halo) and x
 */
#pragma once

#include "sketch/rules.h"

typedef struct {
    int axis;     /* of the host, or -1 */
    double scale; /* its steps for each of that axis's */
    bool halo;    /* neighbouring blocks overlap */
} Following;

typedef struct {
    const Stage *stage;
    Following dimensions[MAX_AXES];
} Member;

typedef struct {
    const Stage *host;
    uint32_t axes;        /* a bit for each of the host's that every member follows */
    LIST(Member) members; /* the host, and then back towards the inputs */
    double bytes;         /* that the others would pass through memory */
} Group;

typedef bool StageTest(const Stage *stage);

/* The stages that follow all of `axes`, and that only the group reads. `admits` may be NULL. */
Group find_group(const Sketcher *sketcher, const Stage *host, uint32_t axes, StageTest *admits);
/* The group of the host's dimension that saves most, with every other that costs it little. */
Group best_group(const Sketcher *sketcher, const Stage *host, StageTest *admits);

/* The member's dimension that follows `axis`, or -1. */
int follower(const Member *member, int axis);
bool has_halo(const Group *group, int axis);

/* A block of columns, in vectors. */
enum { FEWEST_BLOCK_VECTORS = 2, USUAL_BLOCK_VECTORS = 8, MOST_BLOCK_VECTORS = 32 };

/* How a host's loops are cut. Threads share the batch axes, the chunks and the strips; each takes
 * its chunk a block of rows at a time. Every axis keeps its name on the loop within a block. */
typedef struct {
    uint32_t batch;  /* axes of which a block has one step */
    int rows, strip; /* `strip` may be -1 */
    Amount chunks, height, width;
    int64_t usual_height, usual_width; /* for the tiling rules to go by */
    bool apart;                        /* each block is a chunk, and `chunks` is not used */
} Cut;

/* Writes the host's outer loops. */
Blocks *write_blocks(const Sketcher *sketcher, const Group *group, const Cut *cut);
/* Tells the members' extents along `axis` to `blocks`. */
void shorten_axis(Arena *arena, Blocks *blocks, const Group *group, int axis, int64_t extent);
/* Gives `blocks` to the units of the group, and attaches all but the host's. With `slides`, a
 * builder whose draft is not NULL, they keep their halos from one block to the next. */
void attach_group(const Sketcher *sketcher, const Group *group, const Blocks *blocks, Units *units,
                  Builder slides);

/* A chunk for each thread, or just enough that the batch's steps divide among the threads. */
Numbers chunk_counts(const Sketcher *sketcher, const Group *group, const Cut *cut);

/* Makes the sums of unit `at` units of their own, before it. */
Units apart_from_epilogue(Arena *arena, const Units *units, int at);
/* Runs other units inside the reduction of unit `at`, if that gains anything. */
bool fuse_along_sum(const Sketcher *sketcher, Units *units, int at);
