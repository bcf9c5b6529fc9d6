// Driving mote from a program.
//
//   stream_json.c  the front end that reads and writes JSON Lines
#ifndef SDK_H
#define SDK_H

#include "cli/cli.h"

#endif
