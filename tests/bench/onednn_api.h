/* One face for oneDNN 3 (conda-forge) and oneDNN 2 (Debian 12), which describe operations
 * differently. What these functions make lasts until the process ends. */
#pragma once

#include "base/arena.h"

#include <oneapi/dnnl/dnnl.h>

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t Layout;
#else
typedef const dnnl_memory_desc_t *Layout;
#endif

/* Each kind of primitive reads the fields that it needs. */
typedef struct {
    dnnl_primitive_kind_t kind;
    dnnl_alg_kind_t algorithm;
    Layout source, weights, bias, destination;
    dnnl_dims_t window, strides, gaps, padding;
    int axis;
    float epsilon;
    dnnl_alg_kind_t epilogue; /* an elementwise function to fuse, if any */
    float alpha;              /* its first parameter */
} Operation;

/* Without strides, oneDNN chooses the layout. NULL if it refuses the arguments. */
Layout onednn_layout(Arena *arena, dnnl_data_type_t type, int rank, const dnnl_dims_t extents,
                     const dnnl_dims_t strides);

dnnl_status_t onednn_describe(dnnl_engine_t engine, const Operation *operation,
                              dnnl_primitive_desc_t *description);
