// Tool calls that a model has written as text.
//
// Models are trained to write calls in markup, which the server should turn into real calls. A
// local server often can't. A reply that is nothing but <tool_call> blocks leaves no doubt, and is
// run. Any other markup may be a quotation, so it never runs, but it is no answer either.
#include "model.h"

// Reads <tool_call>{"name": ..., "arguments": ...}</tool_call>. Returns what follows, or NULL.
static const char *read_block(Reply *reply, const char *at) {
  if (!starts_with(at, "<tool_call>"))
    return NULL;
  at += strlen("<tool_call>");

  // The closing tag may also stand inside a string, and then what precedes it is no JSON.
  const Json *call = NULL;
  const char *end = at;
  while (!call && *end && (end = strstr(end + 1, "</tool_call>")))
    call = json_parse(reply->arena, at, end - at);
  const char *name = json_string(call, "name");
  if (!end || !*name)
    return NULL;

  // Arguments that stand under any other name would be lost.
  EACH_MEMBER (member, call)
    if (!is_one_of_nocase(member->key, "name arguments id"))
      return NULL;

  Draft *draft = reply_add_call(reply, -1, "", name);
  if (!draft)
    return NULL;
  draft_add_arguments(draft, call);
  end += strlen("</tool_call>");
  return end + strspn(end, SPACES);
}

void markup_read_calls(Reply *reply) {
  if (reply->draft_count || reply->ending != END_WHOLE)
    return;
  const char *at = answer_of(buf_str(reply->text));
  at += strspn(at, SPACES);
  while (at && *at)
    at = read_block(reply, at);
  if (!at)
    reply->draft_count = 0;
}

// Markup is only quoted in code, but for Gemma 3's own block, and after a ">". A tag within a
// sentence is only mentioned, unless a name or arguments follow it.
static bool has_markup(const char *text) {
  List openings = split(lasting,
                        "<tool_call,<function=,<function_calls>,<invoke ,[TOOL_CALLS],<|tool_call,"
                        "<｜DSML｜,<｜tool▁call,<start_function_call>",
                        ",");
  bool in_code = false;
  for (const char *line = text; *line; line = next_line(line)) {
    const char *start = line + strspn(line, " ");
    if (!in_code && starts_with(start, "```tool_code"))
      return true;
    if (starts_with(start, "```"))
      in_code = !in_code;
    if (in_code || *start == '>')
      continue;

    EACH_TEXT (opening, &openings) {
      const char *at = memmem(line, strcspn(line, "`\n"), opening, strlen(opening));
      if (at && (at == start || strpbrk(at, "{=")))
        return true;
    }
  }
  return false;
}

// Tells whether the whole text is a call in JSON, perhaps inside a block of code. JSON is often the
// answer that was asked for, so it must name something that can be called.
static bool is_call_in_json(const char *text) {
  text += strspn(text, SPACES);
  if (starts_with(text, "```"))
    text = next_line(text);
  size_t len = strlen(text);
  while (len && is_in(text[len - 1], SPACES "`"))
    len--;

  Arena arena = {0};
  const Json *call = json_parse(&arena, text, len);
  if (json_items(call))
    call = json_items(call);
  bool has_arguments = json_get(call, "arguments") || json_get(call, "parameters");
  bool is_call = has_arguments && chat.is_callable(json_string(call, "name"));
  arena_free(&arena);
  return is_call;
}

bool markup_has_call(const char *text) {
  return has_markup(text) || is_call_in_json(text);
}
