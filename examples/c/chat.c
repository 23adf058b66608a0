/* Streams the reply to one question through the C interface. */

#include <stdio.h>
#include <string.h>

#include "kimi.h"

static const char kRequest[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"What is the capital of France?\"}],"
    " \"temperature\": 0, \"max_tokens\": 1000}";

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: chat MODEL\n", stderr);
    return 2;
  }

  kimi_model* model = NULL;
  kimi_session* session = NULL;
  kimi_reply* reply = NULL;
  kimi_error* error = kimi_model_open(argv[1], NULL, &model);
  if (!error) error = kimi_session_create(model, &session);
  if (!error) error = kimi_reply_start(session, kRequest, strlen(kRequest), &reply);

  kimi_chat_event event = {.struct_size = sizeof event};
  while (!error && event.kind != KIMI_CHAT_FINISH) {
    error = kimi_reply_next(reply, &event);
    if (event.kind == KIMI_CHAT_TEXT) fwrite(event.text.data, 1, event.text.size, stdout);
    if (event.kind == KIMI_CHAT_FINISH) fputs("\n", stdout);
    fflush(stdout);
  }

  const int status = error ? 1 : 0;
  if (error) fprintf(stderr, "%s\n", kimi_error_message(error));
  kimi_error_release(error);
  kimi_reply_release(reply);
  kimi_session_release(session);
  kimi_model_release(model);
  return status;
}
