/* Telling a process that ran out of memory from one that is at fault. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Whether an allocation has failed since errno was cleared, or a small one would now, as when the
 * stack cannot grow. Safe in a signal handler. */
bool memory_ran_out(void);

/* Whether the stack's limit is below the usual one, and whether a crash is owed to that. */
bool stack_is_small(void);
bool stack_ran_out(const siginfo_t *crash);

/* In the message of every candidate that lacks memory, and in no other. relay.bash has it too. */
#define SHORTAGE_WORDS "out of memory, of which this process may use"

typedef void CrashHandler(int number, siginfo_t *information, void *context);

/* For a child that runs code which may fail: it leaves no core, and is the first choice of the OOM
 * killer. `at_crash` is called once, at SIGSEGV or SIGABRT, even if the stack is full. */
void become_expendable(CrashHandler *at_crash, void (*at_exit)(void));
