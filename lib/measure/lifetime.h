/* When a process that measures ends: at a signal, at a deadline, or once nobody is listening. It
 * ends only between whole lines of output. Nothing is buffered and its child dies with it, so there
 * is nothing to clean up. */
#pragma once

#include "record/record.h"

/* `deadline` is a Unix time, or 0 for none. With `heartbeat`, an empty line is written twice a
 * second: the far end of a connection can tell a slow kernel from a frozen host by it, and this end
 * learns from a failed write that the far end has gone. */
void lifetime_begin(double deadline, bool heartbeat);

/* In seconds; infinite without a deadline. */
double lifetime_left(void);

/* As record_write, but once the line is begun, a signal waits for its end. After a line that is
 * `failing`, the deadline gives exit status 1 and not 0, unless the problem was skipped. */
Error write_whole(const json_t *record, bool failing);
