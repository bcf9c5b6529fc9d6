// Two more wire formats, beside the core's chat-completions.
//
//   messages.c   Anthropic's protocol
//   responses.c  OpenAI's newer protocol
//   replies.c    writing an earlier reply back, as both of them want it
#ifndef PROTOCOLS_H
#define PROTOCOLS_H

#include "mote.h"

extern const Protocol messages_protocol, responses_protocol;

// Writes a reply as the blocks that were kept of it, or else as its text and its calls.
// write_call() gets the block in whose place the call stands, or NULL.
void blocks_write(const Message *message, const Reasoning *reasoning, const char *text_template,
                  void (*write_call)(const Call *, const Json *, Buf *), Buf *out);

#endif
