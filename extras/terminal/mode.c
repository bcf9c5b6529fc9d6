// Changes the permission mode inside a conversation, for /mode and Shift-Tab.
#include "terminal.h"

bool mode_change(Agent *agent, const char *name, Error *err) {
  Policy *policy = agent->policy;
  Policy wanted = *policy;
  if (!policy_set_mode(&wanted, name, true, err))
    return false;
  if (!mode_is_no_wider(wanted.mode, policy->widest))
    return fail(err, ERR_USAGE,
                "the project's settings rule that mode out; start mote with --permission-mode %s",
                name);

  // A project's dontAsk stays too.
  if (policy->widest != MODE_BYPASS && policy->never_ask)
    wanted.never_ask = true;
  *policy = wanted;
  return true;
}

void mode_cycle(Agent *agent) {
  static const char *const next[] = {[MODE_PLAN] = "default",
                                     [MODE_DEFAULT] = "sandbox",
                                     [MODE_SANDBOX] = "plan",
                                     [MODE_BYPASS] = "default"};
  mode_change(agent, next[agent->policy->mode], NULL);
}
