// Evaluates a prompt once, keeps it in a file, and continues it in three ways. When run again, it
// evaluates only what has changed in the prompt.
#include <iostream>

#include "kimi/kimi.h"

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: fork_and_save MODEL FILE PROMPT");
  const auto model = kimi::Model::Open(argv[1]).value();
  auto session = kimi::Session::Create(model).value();

  const kimi::Status restored = session.Restore(argv[2]);
  if (restored.code() != kimi::ErrorCode::kNotFound) restored.Check();
  session.Sync(model.tokenizer()->Encode(argv[3]).value()).Check();
  session.Save(argv[2]).Check();
  std::cout << "evaluated " << session.counters().tokens_evaluated << " of " << session.size()
            << " tokens\n";

  for (const unsigned seed : {1U, 2U, 3U}) {
    auto fork = session.Fork().value();
    auto sampler = kimi::Sampler::Create({.temperature = 0.7F, .seed = seed}).value();
    auto generation = kimi::Generation::Start(fork, sampler, {.max_tokens = 30}).value();
    std::cout << '\n' << argv[3];
    while (!generation.done()) std::cout << generation.Next()->text;
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
