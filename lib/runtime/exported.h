/* The functions that a kernel's library exports. */
#pragma once

typedef enum {
    EXPORTED_SUPPORTED,
    EXPORTED_CREATE,
    EXPORTED_CLONE,
    EXPORTED_DESTROY,
    EXPORTED_RUN,
    EXPORTED_RUN_ON,
    EXPORTED_CONSTANTS, /* only by a candidate for a CPU */
    EXPORTED_OBSERVE,   /* only by a network */
    /* Only a kernel for a GPU has the rest. */
    EXPORTED_SET_STREAM,
    EXPORTED_DEVICE_ERROR,
} Exported;

enum { EXPORTED_ON_CPU = EXPORTED_RUN_ON + 1 };
