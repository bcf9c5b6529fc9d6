// Summaries of long conversations.
//
//   summary.c  asking for one when the window is full, or for /compact
#ifndef SUMMARY_H
#define SUMMARY_H

#include "cli/cli.h"

#endif
