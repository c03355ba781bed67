/* libgomp keeps a pool of workers for each thread that has opened a region. The thread that
 * survives a fork keeps its pool without the workers, and would wait for them for ever. A nested
 * region starts threads of its own, so that thread opens its region inside a team of one. Ending
 * the pool before the fork would lose the program's threadprivate data. */
#include "runtime/system.h"

/* The start of glibc's `struct link_map`. */
typedef struct LinkMap {
    uintptr_t base;
    const char *name;
    void *dynamic_section;
    const struct LinkMap *next_loaded;
} LinkMap;

int getpid(void);
long syscall(long number, ...);
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                      void *library);
void __cxa_finalize(void *library);

/* Before glibc 2.34 these functions are in libdl and libpthread. A program that lacks those has not
 * loaded this library late, and cannot unload it. artifact/link.c lists every weak symbol. */
#define WEAK __attribute__((weak))
WEAK int dladdr1(const void *address, void *information, void **extra, int flags);
WEAK void *dlopen(const char *name, int flags); // NOLINT(readability-redundant-declaration)
WEAK int pthread_once(unsigned *control, void (*function)(void));
WEAK extern char __libc_single_threaded;

/* glibc has a function for it only since 2.30. */
#if defined(__x86_64__)
enum { SYS_GETTID = 186 };
#else
enum { SYS_GETTID = 178 };
#endif

static bool pool_may_be_lost;
static unsigned once; /* its address also stands for this library */

/* Any code may have made the pool, and libgomp does not tell, so only a process that never had a
 * second thread is trusted. Before 2.32 glibc does not tell that either, and none is. */
UNTIMED static void note_fork(void)
{
    pool_may_be_lost = !&__libc_single_threaded || !__libc_single_threaded;
}

typedef struct {
    void (*body)(void *);
    void *data;
    unsigned threads;
} Region;

UNTIMED static void open_nested(void *data)
{
    const Region *region = data;
    GOMP_parallel(region->body, region->data, region->threads, 0);
}

void guarded_parallel(void (*body)(void *), void *data, unsigned threads)
{
    if (pool_may_be_lost && getpid() == syscall(SYS_GETTID))
        GOMP_parallel(open_nested, &(Region){body, data, threads}, 1, 0);
    else
        GOMP_parallel(body, data, threads, 0);
}

/* NULL in a program that is linked statically. */
static const LinkMap *library_of(const void *address)
{
    enum { RTLD_DL_LINKMAP = 2 };
    void *information[4];
    void *map = NULL;
    dladdr1(address, information, &map, RTLD_DL_LINKMAP);
    return map;
}

/* Pins libgomp, since its idle workers outlive this library, which itself still unloads. A fork
 * before the load matters if libgomp was loaded earlier too. glibc shows such a fork only in a
 * running pthread_once, whose control counts the forks above its two low bits. */
UNTIMED static void inspect_process(void)
{
    const LinkMap *own = library_of(&once);
    const LinkMap *openmp = library_of((const void *)GOMP_parallel);
    if (!openmp)
        return;
    dlopen(openmp->name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (once >> 2 == 0)
        return;
    for (const LinkMap *later = openmp->next_loaded; later; later = later->next_loaded) {
        if (later == own)
            note_fork();
    }
}

/* pthread_atfork needs a C compiler's start files, so these make the two calls that they would. */
UNTIMED static void load(void)
{
    __register_atfork(NULL, NULL, note_fork, &once);
    if (dladdr1 && dlopen && pthread_once)
        pthread_once(&once, inspect_process);
}

UNTIMED static void unload(void)
{
    __cxa_finalize(&once);
}

/* Not constructors, which LLVM's C API would put in a .ctors section that lld never runs. */
__attribute__((used, section(".init_array.00101"))) static void (*on_load)(void) = load;
__attribute__((used, section(".fini_array.00101"))) static void (*on_unload)(void) = unload;
