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
                        "<｜DSML｜,<｜tool▁call,<start_function_call>,<|python_tag|>",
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
      const char *at = memmem(line, strcspn(line, "\n"), opening, strlen(opening));
      bool in_span = false;
      for (const char *before = line; at && before < at; before++)
        in_span ^= *before == '`';
      if (at && !in_span && (at == start || strpbrk(at, "{=")))
        return true;
    }
  }
  return false;
}

// JSON is often the answer that was asked for, so it must name something that can be called. It is
// not parsed, because a call may be broken, wrapped in tags, or one of several.
static bool is_call_in_json(const char *text) {
  const char *name = strstr(text, "\"name\"");
  if (!name || !is_in(*text, "{[<") || !mentions_nocase(text, "\"arguments\"|\"parameters\""))
    return false;
  name += strlen("\"name\"");
  return chat.is_callable(text_until(lasting, name + strspn(name, SPACES ":\""), "\""));
}

bool markup_has_call(const char *text) {
  // A reply that is nothing but a block of markup or JSON quotes nobody.
  text += strspn(text, SPACES);
  const char *close = starts_with(text, "```") ? strstr(text, "\n```") : NULL;
  if (close && is_blank(next_line(close + 1)) && is_in(*next_line(text), "{[<"))
    text = next_line(text);
  return has_markup(text) || is_call_in_json(text);
}
