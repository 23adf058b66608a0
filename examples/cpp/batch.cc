// Continues several prompts at once, on one thread. Each step reads the weights once for all.
#include <iostream>
#include <list>
#include <string>
#include <vector>

#include "kimi/kimi.h"

struct Request {
  Request(const kimi::Model& model, const std::string& prompt)
      : session(Enqueued(model, prompt)),
        sampler(kimi::Sampler::Create({.temperature = 0.7F}).value()),
        generation(kimi::Generation::Start(session, sampler, {.max_tokens = 40}).value()),
        text(prompt) {}

  static kimi::Session Enqueued(const kimi::Model& model, const std::string& prompt) {
    auto session = kimi::Session::Create(model).value();
    session.Enqueue(model.tokenizer()->Encode(prompt).value()).Check();
    return session;
  }

  kimi::Session session;
  kimi::Sampler sampler;
  kimi::Generation generation;
  std::string text;
};

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: batch MODEL PROMPT...");
  const auto model = kimi::Model::Open(argv[1]).value();
  std::list<Request> requests;
  for (int i = 2; i < argc; ++i) requests.emplace_back(model, argv[i]);

  // Requests may join and leave between any two steps.
  while (!requests.empty()) {
    std::vector<kimi::Session*> sessions;
    for (Request& request : requests) sessions.push_back(&request.session);
    model.Step(sessions).Check();

    for (Request& request : requests) {
      // A long prompt takes more steps to be ready. With a draft, a step may give many tokens.
      while (request.session.ready() && !request.generation.done()) {
        request.text += request.generation.Next()->text;
      }
      if (request.generation.done()) std::cout << request.text << "\n\n";
    }
    requests.remove_if([](const Request& request) { return request.generation.done(); });
  }
  const kimi::ModelCounters counters = model.counters();
  std::cout << counters.tokens_evaluated << " tokens in " << counters.steps << " steps\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
