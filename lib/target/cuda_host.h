/* The CPU beside a GPU. */
#pragma once

#include "target/target.h"

/* What the code that launches or emulates a kernel is compiled for: one thread of any CPU that has
 * this machine's architecture. */
Error cuda_host_target(Arena *arena, Target *target);
