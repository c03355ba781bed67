/* NEON multiplies by any one lane of a register, so one load can serve four broadcasts. */
#pragma once

#include "codegen/module.h"

/* Joins neighbouring scalar loads that are only broadcast, wherever the registers allow. It reads
 * nothing that was not read before. Accumulators must be in registers already. */
void join_broadcast_loads(Module *module);
