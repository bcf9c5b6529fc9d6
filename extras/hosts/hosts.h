// The network by host: --allow-host, and a gate through which commands reach those hosts.
//
//   hosts.c     the flag, and what the model and the user are told
//   gate.c      the proxy on the sandbox's loopback
//   request.c   reading what a client asks of it
//
// guard/hosts.c decides which hosts are allowed.
#ifndef HOSTS_H
#define HOSTS_H

#include "mote.h"

// ---- request.c ----

// A Petition is a client's request to the gate. A struct of zeroes is ready for the first byte.
typedef struct {
  Buf line;
  const char *method; // NULL until the first line is whole
  Url url;            // For a tunnel, `tls` is set.
  Response rest;      // The headers and the body, which are framed as a response's are
} Petition;

// The first line may have 8 KB, the headers 64 KB, and the body of a plain request 64 MB.
bool petition_parse(Arena *arena, Petition *petition, const char *bytes, size_t len);
bool petition_is_chunked(const Petition *petition);
bool petition_write_headers(const Petition *petition, Buf *out); // Those to pass on

// ---- gate.c ----

// Starts a gate for the running keeper. Returns its port, or 0. An earlier one stays for its jobs.
int gate_open(void);
void gate_read_refusals(Buf *out); // Adds a line with HOST:PORT for each since the last call.

#endif
