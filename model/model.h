// Talking to a model.
//
//   stalls.c       noticing that the model is stuck, and what to tell it
//   markup.c       tool calls that the model has written as text
//   aliases.c      names such as sonnet, and the models that they stand for
//   provider.c     the endpoint and its key, from the environment
//   chat.c         one request to the model, with retries and repairs
//   api_error.c    what a provider's error means
//   completions.c  the chat-completions protocol, both ways
//   quirks.c       where the servers that speak it differ
//   blocks.c       reasoning that must go back as it came
//   stream.c       the bytes of a response into events, and a Reply
//   window.c       compaction: fitting the conversation to the context window
//   history.c      the conversation
#ifndef MODEL_H
#define MODEL_H

#include "http.h"
#include "json.h"

typedef struct Protocol Protocol;
typedef struct Turn Turn;

// ---- history.c ----

typedef struct {
  const char *id, *name;
  const char *arguments; // The executor gets these, as the model wrote them.
  const char *input;     // The provider gets these back: always a valid JSON object.
  const char *extra;     // JSON that goes back to the same model, or NULL
} Call;

// A model's reasoning is JSON that only its protocol understands. Either part may be NULL.
typedef struct {
  const char *model, *protocol; // Made it, and only they take it back
  const char *plain;
  const char *sealed; // Signed, and so valid only after the same conversation
  uint64_t prefix;    // The digest of that conversation
} Reasoning;

typedef enum { ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL } Role;

// A Message is the same whatever the protocol.
typedef struct {
  Role role;
  const char *text;
  size_t len;
  List images; // data: URLs
  Call *calls;
  size_t call_count;
  Reasoning reasoning;
  const char *call_id; // A tool's result answers this call.
  bool is_error;
  const char *skill; // The name of a skill whose body it holds, or NULL
  // An interjection is a user's message that opens no exchange: mote's own, or one sent during a
  // job.
  bool is_interjection;
  bool pinned;      // It says what is to be done, so it stays as long as its exchange is worked on.
  size_t added_len; // The end of the text is not the user's: extensions added so many bytes.
  size_t list_len;  // The last so many of those are a list of skills.
  size_t size;      // What it takes of the window, in bytes
} Message;

// An Offer is the model's view of one tool.
typedef struct {
  const char *name, *description, *schema;
} Offer;

// A Wire is the last request. The next one is the same bytes with more messages after them.
typedef struct {
  Buf *bytes;
  size_t written;  // It holds this many messages.
  uint64_t digest; // Covers all that a signature would
  uint64_t form;   // A hash of all that precedes the messages; 0 if stale
} Wire;

typedef struct {
  Arena arena;

  const char *system;
  Offer *tools;
  size_t tool_count;
  Message *items;
  size_t count;
  size_t size; // The sum of the messages' sizes
  // chat_measure() keeps these two sizes, in bytes, in step with the model's context window.
  size_t room;         // The budget for all messages
  size_t result_room;  // One result may take this much.
  const char *summary; // Of what was cut, or NULL
  bool has_gap;        // Something was cut that the summary does not cover.
  Map call_ids;
  const Call *next_call; // The first call without a result
  size_t unanswered;
  Wire wire;
} History;

void history_open(History *history);
// Copies the message, and repairs what a provider would refuse. A result answers the next call. A
// `len` of 0 means that the text ends at its NUL.
const Message *history_add(History *history, const Message *message);
const Message *history_last(const History *history);   // Returns NULL if there is none.
const Call *history_next_call(const History *history); // Returns NULL if all have results.
bool history_ends_results(const History *history, size_t index); // It is its turn's last result.
bool history_holds(const History *history, const char *text);
bool history_holds_skill(const History *history, const char *body);
// A signature covers all that came before it, so a change drops every sealed part of reasoning.
void history_rewrite(History *history, Message *message, const char *text, size_t len);
bool history_drop_images(History *history); // These two return whether there were any.
bool history_drop_seals(History *history);
void history_close(History *history);

// ---- window.c ----

size_t history_prompt_size(const History *history); // The user's own words in the current exchange
// Returns where the recent turns start: the last one, and those before it that fit in an eighth of
// the room.
size_t history_recent(const History *history);
size_t history_cuttable(const History *history, size_t end);   // How much a cut at `end` may take
bool history_gains_by_cut(const History *history, size_t end); // That is worth the cache it costs.
bool history_needs_cut(const History *history); // It is over budget, and thinning is not enough.
History history_copy(const History *history);   // Borrows the texts, and so must be closed first
void history_thin(History *history);
void history_cut(History *history, size_t end); // Replaces what is before `end` by a mark.
void history_fit(History *history);

// ---- stream.c ----

typedef struct {
  double input; // Tokens, and include the cached ones
  double output, cache_read, cache_write;
  double cost; // In US dollars
  bool has_cost;
} Usage;

// A Draft is a call that is still coming in.
typedef struct {
  Buf *id, *name, *arguments, *extra;
  double index;   // The server's number for the call, or -1
  size_t scanned; // How far the arguments were scanned for their end
  int depth;      // Braces open at that point
  bool in_string;
} Draft;

typedef enum {
  END_WHOLE,
  END_CAP,     // The cap on tokens cut it off.
  END_WINDOW,  // The context window filled up.
  END_REFUSED, // The model, or a filter, refused.
  END_BROKEN,  // The provider gave any other reason.
  END_GARBLED, // The server could not parse its call.
} Ending;

// A Reply is one turn of the model, as it comes in.
typedef struct {
  Arena *arena;
  Buf *text, *refusal;
  size_t shown;        // How much of the text has been announced
  Buf *plain, *sealed; // The two parts of its Reasoning
  Draft *drafts;
  size_t draft_count;
  Ending ending;
  const char *reason; // The provider's word for the ending
  long cap;           // The request allowed this many tokens.
  Usage usage;
} Reply;

// A Block is a part of a reply, such as its thinking, in the provider's own JSON. See blocks.c.
typedef struct {
  const char *type, *text_key;
  double index;
  Buf *text, *signature;
  Buf *others; // Its other members
} Block;

typedef struct {
  Block *items;
  size_t count;
  bool is_signed;
  bool must_go_back; // They say more than the reply's text and calls do.
} Blocks;

// A Stream cuts the body of a response into JSON events.
typedef struct Stream {
  Arena *arena;
  bool (*on_event)(struct Stream *stream, const Json *event);
  Reply *reply;
  Buf *line, *data; // The line and the event that are being read
  Buf *error;       // The JSON of an error that came in place of a turn
  char first_byte;
  bool is_document; // The body is one JSON document.
  bool has_events, after_cr;
  bool is_whole; // All that matters has come.
  bool is_done;  // Nothing more will come.

  // These are for the protocol.
  Buf *thoughts, *reasoning; // What came as `reasoning_content` and as `reasoning`
  Blocks lists[3];           // Reasoning that came as a list, under each of its names
  Blocks blocks;
  size_t text_in_blocks; // How much of the reply's text lies in finished blocks
  size_t commentary_len; // How much of its start is no part of the answer
  bool has_open_call;
  void *state; // For a reader that is no protocol
} Stream;

// None of these does I/O.
Stream stream_open(Arena *arena, bool (*on_event)(Stream *, const Json *));
bool stream_feed(Stream *stream, const char *bytes, size_t len);
bool stream_finish(Stream *stream); // Fails unless the stream is whole.
bool stream_fail(Stream *stream, const Json *error);
void stream_end(Stream *stream, const char *reason); // Notes the provider's finish reason.
Reply reply_open(Arena *arena);
// Returns NULL past the limit on calls.
Draft *reply_add_call(Reply *reply, double index, const char *id, const char *name);
void draft_add_arguments(const Draft *draft, const Json *function);
void reply_read_cost(Reply *reply, const Json *usage); // Some gateways add it to the usage.
// Reads the usage in the form that OpenAI's protocols share, under these two names.
void reply_read_usage(Reply *reply, const Json *usage, const char *input, const char *output);
Message reply_message(Reply *reply);     // Has no calls unless the reply is whole.
const char *answer_of(const char *text); // Skips a leading <think> block.

// ---- blocks.c ----

Block *blocks_add(Arena *arena, Blocks *blocks, double index, const Json *start);
void blocks_extend(Blocks *blocks, const Block *block, const Json *piece);
// Adds them to the reply's reasoning as a list, which is a member called `field` unless that is
// NULL.
void blocks_keep(const Blocks *blocks, const char *field, Reply *reply);

// ---- quirks.c ----

// A provider that serves Claude caches a request only as far as such a mark.
#define CACHE_MARK "'cache_control': {'type': 'ephemeral'}"
#define CACHED_TEXT "[{'type': 'text', 'text': %s, " CACHE_MARK "}]"

bool takes_cache_marks(const Turn *turn);
void quirks_write_options(const Turn *turn, Buf *out);
void quirks_write_reasoning(const Reasoning *reasoning, Buf *out);
// Writes any message that must stand between two of these roles.
void quirks_write_filler(Role previous, Role next, Buf *out);
Draft *quirks_find_call(Reply *reply, const Json *fragment); // Starts a new call if need be.
void quirks_read_reasoning(Stream *stream, const Json *delta);
void quirks_keep_reasoning(Stream *stream);

// ---- completions.c ----

struct Protocol {
  const char *name, *path;
  const char *optional_fields; // The writer can do without each of these, if it is rejected.
  // Writes the request as far as the "[" that opens its messages.
  void (*write_head)(const Turn *turn, Buf *out);
  // `reasoning` holds only what may go back. It is NULL for a reply of another model.
  void (*write_message)(const Turn *turn, size_t index, const Reasoning *reasoning, Buf *out);
  bool (*read_event)(Stream *stream, const Json *event);
  void (*finish)(Stream *stream); // Completes the reply after the last event.
};

extern const Protocol completions_protocol;
// Writes the tools on offer. The template takes the name, the description and the schema of each.
void write_tools(const Turn *turn, const char *template, Buf *out);
// Writes a message's text, or a list of it and its images. The template takes an image's URL.
void write_content(const Message *message, const char *text_type, const char *image_template,
                   Buf *out);
// Saved conversations hold calls in this shape too, so it must not change.
void completions_write_calls(const Message *message, bool with_extras, Buf *out);

// ---- api_error.c ----

typedef enum {
  API_FINAL,
  API_STOPPED, // The provider's policy stopped the turn, and it must not be sent again.
  API_TRANSIENT,
  API_RATE,      // There were too many requests or tokens for this minute.
  API_TOO_LARGE, // A smaller request would pass.
  API_GARBLED,   // The model wrote a call that the server could not parse.
} ApiErrorKind;

typedef struct {
  ApiErrorKind kind;
  int status;        // For an error inside a 200, this is the error's own code.
  const char *body;  // Its own code and message, without echoes. NULL if there was no error.
  const char *words; // The provider's own message
  double delay_ms;   // 0 unless the provider names one
  long window;       // Likewise
  bool names_cap;    // It speaks of the cap on output tokens.
} ApiError;

ApiError api_error_read(Arena *arena, const Response *response, const char *body,
                        const char *request);
bool api_error_rejects_field(const ApiError *problem, const char *field);
long api_error_lower_cap(const ApiError *problem, long cap); // Returns 0 if it names none.

// ---- chat.c ----

// All that happens in a run is announced as one of these, about in this order. A listener may act
// on what the event points to. It may fail only where that is said, and then the run or the task
// does.
typedef enum {
  EVENT_CONFIGURE,   // The settings are read. It may add skills, but start no process. May fail.
  EVENT_START,       // It may add tools. May fail.
  EVENT_BRIEF,       // A system prompt is being written to `out`.
  EVENT_BEGIN,       // The main conversation has been opened. May fail.
  EVENT_PROMPT,      // A prompt is about to join a conversation. May fail, which blocks it.
  EVENT_MESSAGE,     // A message has joined a conversation.
  EVENT_TURN,        // The model is about to be asked. A listener may still add a message.
  EVENT_FULL,        // Old exchanges are about to be cut, unless a listener summarises them now.
  EVENT_COMPACTING,  // A summary is about to be asked for.
  EVENT_COMPACTED,   // It has replaced the old exchanges.
  EVENT_REQUEST,     // A request goes out.
  EVENT_TEXT,        // A piece of the model's text has come.
  EVENT_RESPONSE,    // An attempt has ended. Unless its reply counts, the text says why.
  EVENT_NOTE,        // There is a retry or a repair that the user may like to know of.
  EVENT_BEFORE_CALL, // A call is valid. A listener may change its arguments, or advise a verdict.
  EVENT_CALL,        // A call, valid or not, is about to be judged.
  EVENT_RUN,         // A call has been permitted.
  EVENT_AFTER_CALL,  // A call has run. A listener may change its output.
  EVENT_RESULT,      // A call has ended, and its result is final.
  EVENT_STOP,        // The model has answered. Any text in `out` sends it back to work. May fail.
  EVENT_DONE,        // The work on one prompt is over, well or badly.
  EVENT_CLOSE,       // The run ends.
} EventKind;

typedef struct {
  const char *trigger; // "auto" or "manual"
  Buf *focus;          // What the summary should attend to. A listener may add to it,
  bool is_blocked;     // or prevent it.
  size_t kept;         // How many of the newest messages stay as they are
  size_t size_before;
} Compaction;

typedef struct {
  EventKind kind;

  // This is NULL in the main conversation. In another it is the call that opened it, or "summary".
  const char *parent_id;
  const char *text; // A text or a note has this.
  size_t len;
  int64_t wait_ms; // A note may announce a wait.
  const Message *message;
  Compaction *compaction;
  const Turn *turn; // A response has this.
  struct Job *job;  // Each event about a call has this.
  struct Prompt *prompt;
  Buf *out;
} Event;

// Some servers reject this: a reply that goes back without `reasoning_content`.
#define NO_THOUGHTS "no thoughts"

// Limits is what mote has learned of one model from the provider's answers.
typedef struct {
  long window, max_tokens;
  size_t room; // The messages may take this many bytes, as far as errors have shown.
  double bytes_per_token;
  List rejected; // Fields of the request, and NO_THOUGHTS
  bool rejects_images;
  bool knows_cap; // The cap has been raised, or the server has named its own.
} Limits;

extern Limits *learned; // Of the model that was last asked. chat_measure() sets it.

typedef struct {
  const char *model, *protocol, *effort; // Each is NULL unless its flag was given.
  long max_tokens, max_retries, context_window;
  long max_turns;
  long max_total_tokens; // 0 for no limit
  double max_budget;     // In US dollars, or 0 for none
  double timeout;        // In seconds
  Map protocols;         // Those that extensions add, by name
  bool (*emit)(Event event);
  bool (*is_callable)(const char *name); // It is the name of a tool or of a skill.
  // If it is set, this fills in each reply, and nothing is sent.
  bool (*stand_in)(Turn *turn);

  Http http;
  Usage usage;       // Sums all requests so far
  int64_t waited_ms; // Sums the time that they took
  long turns;        // Since the user's last message, with those of children and summaries
  double tokens;     // All so far, estimated where the provider counts none

} Chat;

extern Chat chat; // The fields before `http` are set at start-up, mostly by flags.

// A Turn is one exchange with the model. The caller sets the first two fields.
struct Turn {
  History *history;
  const char *model;
  Arena arena;
  Reply reply;
  Message message; // The reply, ready for the history
  bool is_summary; // It may fill the window, and gets no summary of its own.
  size_t size;     // The size of the request, as the history estimates it
  int status;      // Of the response, or 0 if none came
  Buf *received;   // The body of the response
};

// A protocol asks these as it writes a request.
bool is_rejected(const char *field);     // The server has rejected that field.
const char *chat_effort(void);           // May return NULL.
bool turn_caches_head(const Turn *turn); // What precedes the messages is large enough to be cached.

void chat_measure(Turn *turn); // Sets the sizes in the turn's history.
bool chat_ask(Turn *turn);

// ---- provider.c ----

// A Provider is a set of environment variables that choose an endpoint.
typedef struct {
  const char *key_variable, *url_variable;
  const char *token_variable, *model_variable, *headers_variable; // Each may be NULL.
  const char *url, *model;                                        // The defaults
  bool is_openrouter, is_anthropic;
} Provider;

typedef struct {
  const Provider *provider;
  const Protocol *protocol;
  Url url;                        // The base URL
  const char *key, *key_variable; // `key` may be NULL.
  const char *headers;            // Whole lines, the key's among them
  const char *model;
  const char *problem; // If it is set, this says why no endpoint could be chosen.
} Endpoint;

extern Endpoint endpoint; // provider_choose() sets it at start-up.

// Chooses the endpoint. Whether or not that works, the keys are moved from the environment into
// `api_keys`, so that no child inherits them.
void provider_choose(void);
// Sets `endpoint.problem` if `variables`, the "env" of a settings file, name a route that would be
// passed over for a provider's own URL. Without a file, it looks at mote's own environment.
void provider_heed_gateway(const Json *variables, const char *file);

// Takes the usual provider, without a key, for a run that sends nothing.
void provider_assume(void);

// ---- aliases.c ----

// Turns an alias such as "sonnet" into a model's id, if it is known what the provider calls that.
const char *resolve_model(const char *name);
const char *choose_child_model(const char *wanted); // NULL for the parent's

// ---- markup.c ----

// If a whole reply is nothing but <tool_call> blocks, they become its calls. Its text stays,
// because a chat template that can't parse calls does not show them to the model either.
void markup_read_calls(Reply *reply);
bool markup_has_call(const char *text); // It holds a call in any form, and is not just quoting one.

// ---- stalls.c ----

// Stalls counts the signs that a conversation is going nowhere.
typedef struct {
  int nudges, repeats;
  uint64_t last_failure;
} Stalls;

bool turn_is_answer(const Turn *turn); // It is a whole text, with no call in any form.
// Sets `nudge` to what the model must be told about its turn, or to NULL if the turn is sound.
bool stalls_check_turn(Stalls *stalls, const Turn *turn, const char **nudge);
// Counts how often a call has failed with the same result. Adds a warning to that, and at last
// fails. `call` is the tool's name with its arguments.
bool stalls_check_call(Stalls *stalls, const char *call, bool has_failed, Buf *result);

#endif
