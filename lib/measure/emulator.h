/* Emulates a GPU: each block in turn, and its threads as coroutines that run from one barrier to
 * the next. It stops at whatever a GPU would fault on, or give an answer to that depends on luck.
 */
#pragma once

#include "base/error.h"
#include "target/emulator_interface.h"

/* Is given the first fault, and must not return. */
typedef void FaultHandler(Error fault, void *context);

/* There is one emulator in a process. */
Emulator *emulator_start(FaultHandler *handler, void *context);
