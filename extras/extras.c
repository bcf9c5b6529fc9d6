// Lists the extras, as tools.c lists the tools. To add one, give it a directory and name it here.
//
// The Makefile defines WITH_NAME for each directory that it builds. The extensions hear of each
// event in the order of this list.
#include "cli/cli.h"

extern const Extension recording_extension, conversations_extension, undo_extension,
    setup_extension, plugins_extension, instructions_extension, hooks_extension,
    subagents_extension, doctor_extension, hosts_extension, search_extension, mcp_extension,
    skill_lists_extension, tool_search_extension, evals_extension, summary_extension,
    typed_extension, messages_extension, responses_extension, stream_json_extension,
    terminal_extension;

// clang-format off
static const Extension *const built_extensions[] = {
#ifdef WITH_recording
    &recording_extension,
#endif
#ifdef WITH_saved
    &conversations_extension,
#endif
#ifdef WITH_setup
    &setup_extension,
    &plugins_extension,
    &instructions_extension,
    &hooks_extension,
    &subagents_extension,
    &doctor_extension,
#endif
#ifdef WITH_hosts
    &hosts_extension,
#endif
#ifdef WITH_search
    &search_extension,
#endif
#ifdef WITH_saved
    &undo_extension, // It must not hear of a message that a hook blocks.
#endif
#ifdef WITH_mcp
    &mcp_extension,
#endif
#ifdef WITH_ranking
    &skill_lists_extension,
    &tool_search_extension,
    &evals_extension,
#endif
#ifdef WITH_summary
    &summary_extension,
#endif
#ifdef WITH_typed
    &typed_extension,
#endif
#ifdef WITH_protocols
    &messages_extension,
    &responses_extension,
#endif
#ifdef WITH_sdk
    &stream_json_extension,
#endif
#ifdef WITH_terminal
    &terminal_extension,
#endif
    NULL,
};
// clang-format on

const Extension *const *list_extras(void) {
  return built_extensions;
}
