// The routes, and the way to them.
#pragma once

#include "http.h"
#include "service.h"

namespace kimi::cli::server {

// Answers any request, with an error in OpenAI's shape if need be.
Response Route(Service& service, Request& request);

// Each throws to refuse.
Response ChatCompletions(Service& service, Request& request);
Response Completions(Service& service, Request& request);
Response Tokenize(Service& service, Request& request);
Response Detokenize(Service& service, Request& request);
Response TokenizerInfo(Service& service, Request& request);
Response Page(Service& service, Request& request);

}  // namespace kimi::cli::server
