// Reads the hosts that the user has named, keeps a gate open to them, and reports what it refuses.
#include "hosts.h"

static List given;         // The operands of --allow-host
static pid_t gated_keeper; // The present gate listens in this one's network.

// ---- The lists ----

static bool configure(void) {
  if (!hosts_load(&given))
    return false;

  sandbox.network_flags = "--allow-host or --allow-net";
  Buf *text = buf_of(lasting, "a private loopback, and through $https_proxy only these hosts:");
  EACH (const Variable, host, &allowed_hosts)
    buf_printf(text, strchr(host->name, ':') ? " [%s]%s%s" : " %s%s%s", host->name,
               *host->value ? ":" : "", host->value);
  if (allowed_hosts.count)
    sandbox.hosts = summarize(lasting, text->data, 2000);
  return true;
}

// ---- The gate ----

// These also take the place of the machine's own proxy, whose address may hold a password.
static void point_commands_at(int port) {
  List names = split(lasting,
                     "http_proxy https_proxy all_proxy ftp_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY "
                     "FTP_PROXY npm_config_proxy npm_config_https_proxy PIP_PROXY CARGO_HTTP_PROXY",
                     " ");
  EACH_TEXT (name, &names)
    list_add(lasting, &sandbox.env, arena_printf(lasting, "%s=http://127.0.0.1:%d", name, port));
  list_add(lasting, &sandbox.env, "no_proxy=localhost,127.0.0.1,::1");
  list_add(lasting, &sandbox.env, "NO_PROXY=localhost,127.0.0.1,::1");
}

// Returns why there can be no gate, or NULL.
static const char *keep_gate_open(void) {
  sandbox_prepare();
  const char *why_not = sandbox_why_unconfinable();
  if (why_not || !keeper.namespaces)
    return or_else(why_not, "this machine refuses namespaces");
  if (keeper.pid == gated_keeper)
    return NULL;

  int port = gate_open();
  if (!port)
    return "no socket can be made in the sandbox's network";
  gated_keeper = keeper.pid;
  point_commands_at(port);
  return NULL;
}

static void warn_of_way_round(const char *way) {
  static bool has_warned;
  if (!has_warned && (allowed_hosts.count || denied_hosts.count))
    warning("%s, so --allow-host, allowedDomains and deniedDomains do not hold there", way);
  has_warned = true;
}

static bool start(void) {
  if (policy.allow_net)
    warn_of_way_round("--allow-net opens the whole network");
  if (!given.count || policy.allow_net)
    return true;

  const char *why_not = keep_gate_open();
  if (why_not)
    return fail_usage("--allow-host is not possible here: %s", why_not);
  return true;
}

static void before_command(Confinement confinement) {
  if (confinement == UNCONFINED)
    warn_of_way_round("a command runs unconfined");
  if (confinement == UNCONFINED || !allowed_hosts.count || policy.allow_net)
    return;

  const char *why_not = keep_gate_open();
  if (why_not) {
    warning("allowedDomains has no effect, and the network stays closed: %s", why_not);
    allowed_hosts.count = 0;
  }
}

// ---- Refusals ----

// A new gate knows the longer list.
static bool user_opens(const char *place) {
  static List asked;
  if (!sandbox.can_ask || list_has(&asked, place))
    return false;
  list_add(lasting, &asked, place);
  if (!frontend.confirm(arena_printf(
          lasting, "A command was refused %s. Open it for the rest of the run?", place)))
    return false;
  gated_keeper = 0;
  return hosts_add(&allowed_hosts, place);
}

// Returns whether any host stays refused. The model is told in `told`, unless that is NULL.
static bool report_refusals(Buf *told) {
  Buf lines = {0};
  gate_read_refusals(&lines);
  List all = split(lasting, arena_take(lasting, &lines), "\n");
  List reported = {0};
  bool is_any_closed = false;

  EACH_TEXT (place, &all) {
    Variables one = {0};
    if (list_has(&reported, place) || reported.count == 20 || !hosts_add(&one, place))
      continue;
    list_add(lasting, &reported, place);

    const char *news = "the sandbox refused %1$s; --allow-host %1$s would allow it";
    if (hosts_match(&denied_hosts, one.items->name, one.items->value))
      news = "the sandbox refused %s, which deniedDomains covers, whatever --allow-host says";
    else if (hosts_match(&allowed_hosts, one.items->name, one.items->value))
      news = "the sandbox refused %s, whose address is denied or local; --allow-host must name a "
             "local one";
    else if (told && user_opens(place))
      news = NULL;

    is_any_closed = is_any_closed || news;
    news = arena_printf(lasting, or_else(news, "the user has opened %s, so try again"), place);
    warning("%s", news);
    if (told)
      buf_printf(told, "%s[Network: %s.]", told->len ? "\n" : "", news);
  }
  return is_any_closed;
}

static void after_call(Job *job) {
  if (gated_keeper && job->tool->category == CATEGORY_SHELL && report_refusals(&job->remark)) {
    job_count_as_denied(job);
    job->was_hindered = true;
  }
}

// clang-format off
static const Flag flags[] = {
  {FOR_SAFETY, "--allow-host", "PATTERN", "let commands reach it, as in *.example.com:443", .list = &given},
  {0},
};
// clang-format on

static bool on_event(const Event *event) {
  if (event->kind == EVENT_CONFIGURE)
    return configure();
  if (event->kind == EVENT_START)
    return start();
  if (event->kind == EVENT_AFTER_CALL)
    after_call(event->job);
  if (event->kind == EVENT_RUN && event->job->tool->category == CATEGORY_SHELL)
    before_command(event->job->decision.confinement);
  if (event->kind == EVENT_DONE && gated_keeper)
    report_refusals(NULL);
  return true;
}

const Extension hosts_extension = {.flags = flags, .on_event = on_event};
