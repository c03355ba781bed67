/* The GPU as a child process uses it: copies of a bench's tensors, and a stopwatch. Whatever is
 * taken here is given back when the child ends. */
#pragma once

#include "measure/bench.h"
#include "target/cuda_driver.h"

/* It may be called again. An error is no kernel's fault. */
Error card_open(void);

/* Where a tensor lies on the card. The first call for a region copies it there. */
Error card_address(TensorMemory *buffer, Placement placement, intptr_t *address);

/* Spoiling overwrites the card's copy with NaN. */
typedef enum { TRANSFER_TO_CARD, TRANSFER_TO_HOST, TRANSFER_SPOIL } Transfer;

/* Moves the whole region, with the margins that show a stray write. */
Error card_transfer(TensorMemory *buffer, Placement placement, Transfer transfer);

/* Evicts everything from the card's L2 cache, ahead of whatever is launched next. */
Error card_flush(void);

/* Times what is launched between the two calls, with events. Waiting for the second brings out a
 * kernel's fault, which is then its error. */
Error card_start_clock(void);
Error card_stop_clock(double *seconds);
