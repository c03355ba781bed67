/* OpenMP regions for a library in a program that may fork, and may unload it. */
#pragma once

#include "runtime/system.h"

/* As GOMP_parallel. */
INTERNAL void guarded_parallel(void (*body)(void *), void *data, unsigned threads);
