#include <iostream>

#include "kimi/kimi.h"

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: generate MODEL PROMPT");
  const auto model = kimi::Model::Open(argv[1]).value();
  auto session = kimi::Session::Create(model).value();
  auto sampler = kimi::Sampler::Create({.temperature = 0.7F}).value();
  session.Append(argv[2]).Check();

  auto generation = kimi::Generation::Start(session, sampler, {.max_tokens = 100}).value();
  while (!generation.done()) std::cout << generation.Next()->text << std::flush;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
