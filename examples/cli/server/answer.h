// Queues a request's choices, and makes their pieces into its response: one object, or a stream of
// events. Meanwhile it keeps the connection alive, and cancels the work if the client leaves.
#pragma once

#include <memory>
#include <vector>

#include "http.h"
#include "job.h"
#include "parameters.h"
#include "service.h"

namespace kimi::cli::server {

struct Order {
  const char* id_prefix;
  const char* object;  // The type of the response, or of its chunks.
  Parameters parameters;
  std::vector<std::unique_ptr<Choice>> choices;  // `n` for each prompt in turn.
};

// Throws a failure that comes while the status can still tell of it.
Response Answer(Service& service, const Request& request, Order order);

}  // namespace kimi::cli::server
