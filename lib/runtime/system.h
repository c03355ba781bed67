/* What the runtime asks of glibc and libgomp. It is compiled for each architecture without that
 * architecture's headers, so it declares them itself. Each exists in glibc 2.17 or is weak. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* When the runtime is linked into a kernel, a function with this mark is compiled quickly and not
 * well. All others are inlined into their callers. */
#define UNTIMED __attribute__((noinline))

/* Marks a function that another file of the runtime defines. */
#define INTERNAL __attribute__((visibility("hidden")))

/* Marks a constant that the compiler defines for each kernel. */
#define GENERATED extern INTERNAL const

void *malloc(size_t bytes);
void *calloc(size_t count, size_t bytes);
void *aligned_alloc(size_t alignment, size_t bytes);
void free(void *block);
void *memset(void *block, int byte, size_t bytes);
int memcmp(const void *left, const void *right, size_t bytes);
int open(const char *path, int flags, ...);
long lseek(int file, long offset, int whence);
int close(int file);
void *mmap(void *address, size_t bytes, int access, int flags, int file, long offset);
int munmap(void *address, size_t bytes);
enum { MADV_HUGEPAGE = 14 };
int madvise(void *block, size_t bytes, int advice);
unsigned long getauxval(unsigned long entry);
void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);

enum { RTLD_LAZY = 1, RTLD_NOW = 2, RTLD_NOLOAD = 4, RTLD_NODELETE = 0x1000 };

void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);
void GOMP_barrier(void);
int omp_get_thread_num(void);
int omp_get_num_threads(void);
int omp_get_max_threads(void);

/* As GOMP_parallel, for a library in a program that may fork, and may unload it. */
INTERNAL void guarded_parallel(void (*body)(void *), void *data, unsigned threads);
