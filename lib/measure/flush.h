/* Making the next call of a kernel a cold one. */
#pragma once

#include "base/error.h"

/* Evicts this process's data from the caches of every core. That covers the tensors, and also a
 * plan's packed constants and scratch, whose addresses only the kernel knows. */
Error flush_caches(void);
