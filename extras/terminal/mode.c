// Changes the permission mode inside a conversation, for /mode and Shift-Tab.
#include "terminal.h"

bool mode_change(const char *name) {
  Policy before = policy;
  if (!policy_set_mode(name, true))
    return false;
  bool leaves_isolation = policy.isolates && policy.mode == MODE_BYPASS;
  if (leaves_isolation || !mode_is_no_wider(policy.mode, policy.widest)) {
    policy = before;
    return fail(
        leaves_isolation
            ? "--isolate rules out the mode %s"
            : "the project's settings rule that mode out; start mote with --permission-mode %s",
        name);
  }

  // A project's dontAsk stays too.
  if (policy.widest != MODE_BYPASS && before.never_ask)
    policy.never_ask = true;
  return true;
}

void mode_show(void) {
  screen_line(DIM, "The mode is %s.", policy.mode == MODE_SANDBOX ? "sandbox" : mode_name());
}

void mode_cycle(void) {
  static const char *const next[] = {[MODE_PLAN] = "default",
                                     [MODE_DEFAULT] = "sandbox",
                                     [MODE_SANDBOX] = "plan",
                                     [MODE_BYPASS] = "default"};
  mode_change(next[policy.mode]);
  mode_show();
}
