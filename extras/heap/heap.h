// A faster way to memory for mote-small. The Makefile has base/util.c call these in place of
// malloc(), realloc() and free(). OpenSSL, and every other build, keeps those of the C library.
//
//   heap.c  keeping small blocks for reuse
#ifndef HEAP_H
#define HEAP_H

#include "base/base.h"

void *heap_malloc(size_t size);
void *heap_realloc(void *memory, size_t size);
void heap_free(void *memory);

#endif
