// Keeps the blocks of a reply that has reasoning, so that they can go back as they came.
//
// Each protocol sends a list of JSON objects, and the provider may have signed them. A block with a
// text streams in pieces, with any signature last, and must go back as the one block that was
// signed. A block that is a tool call only marks the call's place among the others.
#include "model.h"

// Returns the member that holds the text in blocks of this type, or "" if they come whole.
static const char *text_key_of(const char *type) {
  if (is_one_of_nocase(type, "text reasoning.text"))
    return "text";
  if (equals(type, "reasoning.summary"))
    return "summary";
  return equals(type, "thinking") ? "thinking" : "";
}

Block *blocks_add(Arena *arena, Blocks *blocks, double index, const Json *start) {
  const char *type = arena_text(arena, json_string(start, "type"));
  Block block = {.type = type,
                 .text_key = text_key_of(type),
                 .index = index,
                 .others = arena_buf(arena),
                 .text = arena_buf(arena),
                 .signature = arena_buf(arena)};
  json_put_members(block.others, start,
                   arena_printf(arena, "signature input arguments %s", block.text_key));
  APPEND(arena, blocks->items, blocks->count, block);
  if (mentions_nocase(type, "thinking|reasoning") || json_get(start, "phase"))
    blocks->must_go_back = true;

  Block *added = &blocks->items[blocks->count - 1];
  blocks_extend(blocks, added, start);
  return added;
}

void blocks_extend(Blocks *blocks, const Block *block, const Json *piece) {
  // LiteLLM sends the whole text once more, along with the signature.
  const char *text = json_string(piece, block->text_key);
  if (!*json_string(piece, "signature") || !equals(text, buf_str(block->text)))
    json_add_text(block->text, piece, block->text_key);
  json_add_text(block->signature, piece, "signature");

  // Gemini's signatures don't cover the conversation, and each must go back whatever has changed.
  if (starts_with(json_string(piece, "format"), "google-gemini"))
    return;
  EACH_MEMBER (member, piece)
    if (is_one_of_nocase(member->key, "signature data encrypted_content") && *json_text(member))
      blocks->is_signed = true;
}

void blocks_keep(const Blocks *blocks, const char *field, Reply *reply) {
  if (!blocks->must_go_back)
    return;
  Buf *out = blocks->is_signed ? reply->sealed : reply->plain;
  json_printf(out, field ? "%s: [" : "[", field);

  EACH (const Block, block, blocks) {
    // Anthropic refuses a block of text that is only white space.
    if (equals(block->type, "text") && is_blank(buf_str(block->text)))
      continue;
    json_printf(out, "{%p", json_raw(buf_str(block->others)));
    if (*block->text_key)
      json_printf(out, "%s: %.*s", block->text_key, (int)block->text->len, buf_str(block->text));
    if (block->signature->data)
      json_printf(out, "'signature': %s", block->signature->data);
    json_printf(out, "}");
  }
  json_printf(out, "]");
}
