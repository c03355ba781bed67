/* The GPU as a child process uses it: copies of a bench's tensors, and a stopwatch. Whatever is
 * taken here is given back when the child ends. */
#pragma once

#include "measure/bench.h"

typedef struct Card Card;

/* The same one each time. An error is no kernel's fault. */
Error card_open(Card **card);

/* Where a tensor lies on the card. The first call for a region copies it there. */
Error card_address(Card *card, const TensorMemory *buffer, Placement placement, intptr_t *address);

/* Spoiling overwrites the card's copy with NaN. */
typedef enum { TRANSFER_TO_CARD, TRANSFER_TO_HOST, TRANSFER_SPOIL } Transfer;

/* Moves the whole region, with the margins that show a stray write. */
Error card_transfer(Card *card, const TensorMemory *buffer, Placement placement, Transfer transfer);

/* Evicts everything from the card's L2 cache, ahead of whatever is launched next. */
Error card_flush(Card *card);

/* Times what is launched between the two calls, with events. Waiting for the second brings out a
 * kernel's fault, which is then its error. */
Error card_start_clock(Card *card);
Error card_stop_clock(Card *card, double *seconds);

/* The name of one of the driver's results. */
Error card_explain(const Card *card, int result);
