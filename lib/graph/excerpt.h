/* Some nodes of a graph as a workload. Its text has nothing of the nodes' labels, numbers or
 * weights, so equal layers give equal workloads. */
#pragma once

#include "graph/graph.h"

typedef struct {
    const char *source;
    Nodes operands; /* for each of its inputs and constants, in order; a node may come twice */
    unsigned sizes; /* a bit for each of the graph's that it has. It counts from their `least`. */
} GraphExcerpt;

/* The last member is the output. `sizes` are as for formula_sized. If `unfused`, the members have
 * those definitions, and every tensor lies alone and in row-major order. Otherwise they are as the
 * passes left them. */
GraphExcerpt graph_excerpt(Graph *graph, Nodes members, const int64_t *sizes, bool unfused);
