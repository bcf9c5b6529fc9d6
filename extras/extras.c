// Lists the extras, as tools.c lists the tools. To add one, write its file and name it here.
//
// At each fixed point, the extensions are called in this order.
#include "extras.h"

// clang-format off
static const Extension *const extensions[] = {
    &conversations_extension,
    &setup_extension,
    &plugins_extension,
    &instructions_extension,
    &hooks_extension,
    &subagents_extension,
    &mcp_extension,
    &undo_extension,
    &watch_extension,
    &doctor_extension,
    &stream_json_extension,
    &terminal_extension,
    NULL,
};

static const Protocol *const protocols[] = {
    &messages_protocol,
    &responses_protocol,
    NULL,
};
// clang-format on

Extras list_extras(void) {
  return (Extras){.extensions = extensions, .protocols = protocols};
}
