// Two more wire formats.
//
//   responses.c  OpenAI's newer protocol
//   messages.c   Anthropic's protocol
#ifndef PROTOCOLS_H
#define PROTOCOLS_H

#include "model/model.h"

extern const Protocol messages_protocol, responses_protocol;

#endif
