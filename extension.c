// The seams that extras plug into.
//
// The core never names an extra. It asks list_extras() what this build has, and calls each
// Extension at fixed points. It also tells them all what happens, as one stream of events.
#include "mote.h"

// This definition is weak, so the linker prefers any other. It is what mote-core gets.
__attribute__((weak)) Extras list_extras(void) {
  static const Extension *const no_extensions[] = {NULL};
  static const Protocol *const no_protocols[] = {NULL};
  return (Extras){.extensions = no_extensions, .protocols = no_protocols};
}

void extensions_add(Arena *arena, Extensions *extensions, const Extension *extension) {
  Instance instance = {.does = extension, .self = arena_alloc(arena, extension->size)};
  APPEND(arena, extensions->items, extensions->count, instance);
}

void *extension_state(const Extensions *extensions, const Extension *extension) {
  EACH_EXTENSION (each, extensions)
    if (each->does == extension)
      return each->self;
  return NULL;
}

void emit(const Extensions *extensions, Event event) {
  EACH_EXTENSION (each, extensions)
    if (each->does->observe)
      each->does->observe(each->self, &event);
}
