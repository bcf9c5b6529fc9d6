// Keeps small blocks of memory for reuse.
//
// Each turn and each call fills an arena and frees it. musl gives the pages back to the kernel
// every time, and then maps them again. So small blocks are cut from slabs, and never given back.
#include "heap.h"

// Blocks come in grades, four to each doubling of the size. One of 64 KB or more is LARGE.
enum { LARGE = 40, SLAB = 256 * 1024 };

typedef struct Block {
  size_t grade;
  struct Block *next_unused;
} Block;

static Block *unused[LARGE + 1];
static char *slab;
static size_t slab_left;

// Returns the size of a block with its header.
static size_t size_of(size_t grade) {
  return (4 + grade % 4) << (4 + grade / 4);
}

static Block *cut_block(size_t size) {
  if (size > slab_left) {
    slab = malloc(SLAB);
    if (!slab)
      return NULL;
    slab_left = SLAB;
  }
  slab_left -= size;
  return (Block *)(slab + slab_left);
}

void *heap_malloc(size_t size) {
  size += sizeof(Block);
  size_t grade = 0;
  while (grade < LARGE && size_of(grade) < size)
    grade++;

  Block *block = unused[grade];
  if (block)
    unused[grade] = block->next_unused;
  else
    block = grade == LARGE ? malloc(size) : cut_block(size_of(grade));
  if (!block)
    return NULL;

  block->grade = grade;
  return block + 1;
}

void heap_free(void *memory) {
  if (!memory)
    return;

  Block *block = (Block *)memory - 1;
  if (block->grade == LARGE) {
    free(block);
    return;
  }
  block->next_unused = unused[block->grade];
  unused[block->grade] = block;
}

void *heap_realloc(void *memory, size_t size) {
  if (!memory)
    return heap_malloc(size);

  Block *block = (Block *)memory - 1;
  if (block->grade == LARGE) {
    block = realloc(block, sizeof *block + size);
    return block ? block + 1 : NULL;
  }

  void *moved = heap_malloc(size);
  if (moved) {
    memcpy(moved, memory, MIN(size, size_of(block->grade) - sizeof *block));
    heap_free(memory);
  }
  return moved;
}
