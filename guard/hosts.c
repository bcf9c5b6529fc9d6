// Decides which hosts a command may reach. A deny wins, and nothing is allowed that is not named.
#include "guard.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

Variables allowed_hosts, denied_hosts;

const char *host_spelling(Arena *arena, const char *host) {
  // An IPv6 address has many spellings, and may stand for an IPv4 one.
  struct in6_addr address;
  char text[INET6_ADDRSTRLEN];
  if (inet_pton(AF_INET6, host, &address) == 1) {
    inet_ntop(AF_INET6, &address, text, sizeof text);
    return arena_text(
        arena, starts_with(text, "::ffff:") && strchr(text, '.') ? strrchr(text, ':') + 1 : text);
  }

  char *name = lower_case(arena, host);
  if (ends_with(name, "."))
    name[strlen(name) - 1] = '\0';
  bool has_empty_label = strstr(arena_printf(arena, ".%s.", name), "..");
  return is_made_of(name, ALNUM ".-") && !has_empty_label ? name : NULL;
}

bool hosts_add(Variables *patterns, const char *text) {
  const char *star = starts_with(text, "*.") ? "*." : "";
  const char *rest = text + strlen(star);
  Url url;
  bool is_plain = url_parse(lasting, arena_printf(lasting, "http://%s", rest), &url) &&
                  equals(url.authority, rest);
  const char *host = is_plain ? host_spelling(lasting, url.host) : NULL;
  if (!host)
    return fail_usage(
        "\"%s\" is not a host; write example.com, *.example.com or [2001:db8::1], perhaps "
        "with :PORT, and without https:// or a path",
        text);

  variables_add(lasting, patterns, arena_printf(lasting, "%s%s", star, host),
                equals(url.endpoint, rest) ? url.port : "");
  return true;
}

// A wildcard stands for whole labels, and so never for the domain itself. It matches no address.
bool hosts_match(const Variables *patterns, const char *host, const char *port) {
  EACH (const Variable, pattern, patterns) {
    bool is_below = *pattern->name == '*' && ends_with(host, pattern->name + 1) &&
                    !is_made_of(host, DIGITS ".");
    bool has_port = !*pattern->value || strtol(pattern->value, NULL, 10) == strtol(port, NULL, 10);
    if (has_port && (is_below || equals(pattern->name, host)))
      return true;
  }
  return false;
}

bool is_host_allowed(const char *host, const char *port) {
  return hosts_match(&allowed_hosts, host, port) && !hosts_match(&denied_hosts, host, port);
}

// Whoever owns a name chooses its address. It must not lead to this machine, or to a cloud's
// metadata. Private ranges stay open, because company mirrors lie there.
bool is_address_allowed(const char *address, const char *port) {
  address = host_spelling(lasting, address);
  if (!address)
    return false;

  List local = split(lasting, "127.* 0.* 169.254.* :: ::1 fe[89ab]?:* fd00:ec2::254", " ");
  EACH_TEXT (pattern, &local)
    if (fnmatch(pattern, address, 0) == 0)
      return is_host_allowed(address, port);
  return !hosts_match(&denied_hosts, address, port);
}

// ---- The settings ----

// An entry that is skipped allows less in one list, but would deny less in the other. So this
// returns whether all were understood.
static bool read_list(const SettingsFile *file, const Json *list, Variables *patterns) {
  bool is_understood = list->type == JSON_ARRAY;
  EACH_ITEM (entry, list)
    is_understood = hosts_add(patterns, trim(lasting, json_text(entry))) && is_understood;
  if (!is_understood)
    warning("%s: in %s, %s", file->path, list->key,
            list->child ? last_error.text : "a list is needed");
  return is_understood;
}

bool hosts_load(const List *given) {
  bool can_deny = true;
  EACH (const SettingsFile, file, &settings) {
    const Json *network = json_get(json_get(file->json, "sandbox"), "network");

    // Only the list that the question about trust shows may allow anything.
    EACH_MEMBER (list, network) {
      if (is_one_of_nocase(list->key, "deniedDomains"))
        can_deny = read_list(file, list, &denied_hosts) && can_deny;
      else if (list == json_get(network, "allowedDomains") && settings_are_trusted(file))
        read_list(file, list, &allowed_hosts);
    }
  }

  List patterns = split(lasting, join(lasting, given, ","), ", ");
  EACH_TEXT (pattern, &patterns)
    if (!hosts_add(&allowed_hosts, pattern))
      return fail_usage("--allow-host: %s", last_error.text);

  if (!can_deny && allowed_hosts.count) {
    warning("no host is open until deniedDomains is mended");
    allowed_hosts.count = 0;
  }
  EACH (const Variable, host, &allowed_hosts) {
    note_finding(LOADED, "host", host->name, NULL);
    if (is_one_of_nocase(host->name, "localhost 127.0.0.1 ::1"))
      warning("%s is the sandbox's own, and the machine's only if a command clears no_proxy",
              host->name);
  }

  return true;
}
