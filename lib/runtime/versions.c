/* Chooses among the versions of a kernel in one library, each of which is for other instructions.
 * The exported functions pass their arguments on to the function that they get from here. */
#include "runtime/exported.h"

#include "runtime/system.h"

typedef int Function(void); /* the type of `supported`, and a stand-in for the others */

GENERATED int64_t version_count;
extern INTERNAL Function *const versions[][EXPORTED_ON_CPU];

/* It is kept, since cpuid takes microseconds in a virtual machine. Every thread stores the same. */
static int64_t chosen;

/* For a function that takes a plan, and so follows `create`. */
Function *chosen_function(int64_t function)
{
    return versions[__atomic_load_n(&chosen, __ATOMIC_RELAXED)][function];
}

/* Chooses the first version that this CPU runs, or else the last, which will refuse. */
UNTIMED Function *choose_function(int64_t function)
{
    int64_t version = 0;
    while (version < version_count - 1 && !versions[version][EXPORTED_SUPPORTED]())
        version++;
    __atomic_store_n(&chosen, version, __ATOMIC_RELAXED);
    return versions[version][function];
}
