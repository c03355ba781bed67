/* A dot product of unsigned by signed bytes on NEON may add an excess, which the emitter takes off
 * again at every step. */
#pragma once

#include "codegen/module.h"

/* Sums each row's excess beside the tile, and subtracts it once after the loop. Accumulators must
 * be in registers already. Returns whether there were any; LICM must then sink the subtractions. */
bool defer_dot_excess(Module *module);
