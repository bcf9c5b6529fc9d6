// Seeing what mote sends, and running a job again without a model.
//
//   record.c  --dry-run and --record
//   replay.c  --replay
//
// A recording is JSON Lines, and docs/recording.md describes them. Users commit recordings, so
// every later mote must replay this format.
#ifndef RECORDING_H
#define RECORDING_H

#include "cli/cli.h"

enum { RECORDING_FORMAT = 1 };

extern const char *trouble;     // If this is set, the task is halted, and fails with it.
extern const char *replay_path; // --replay sets it.

// Does the whole run with the recording in the model's place. Returns the exit status.
int replay_run(void);
// Takes the header that this run would record. Each recorded directory then stands for this run's.
void replay_begin(const Json *header);
// Compares a prompt or a result with the next of its kind that was recorded.
void replay_compare(const char *kind, const Json *now);

#endif
