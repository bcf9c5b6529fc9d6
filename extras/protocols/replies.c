// Writes an earlier reply of the model back into a request, as a list of blocks.
#include "protocols.h"

void blocks_write(const Message *message, const Reasoning *reasoning, const char *text_template,
                  void (*write_call)(const Call *, const Json *, Buf *), Buf *out) {
  Arena arena = {0};
  const char *kept = reasoning ? or_else(reasoning->sealed, reasoning->plain) : NULL;
  const Json *blocks = json_parse_text(&arena, kept);
  if (!blocks && !is_blank(message->text))
    json_printf(out, text_template, (int)message->len, message->text);

  // The calls come from the history, which has repaired their ids and arguments.
  size_t written = 0;
  EACH_ITEM (block, blocks) {
    if (!is_one_of_nocase(json_string(block, "type"), "tool_use function_call"))
      json_printf(out, "%p", block);
    else if (written < message->call_count)
      write_call(&message->calls[written++], block, out);
  }
  while (written < message->call_count)
    write_call(&message->calls[written++], NULL, out);
  arena_free(&arena);
}
