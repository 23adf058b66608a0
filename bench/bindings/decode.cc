// Times greedy decoding through the C++ API: the baseline of compare_bindings.py.
#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>

#include "kimi/kimi.h"

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: decode MODEL TOKENS ROUNDS");
  const kimi::ModelOptions options = {
      .device = kimi::Device::kCpu, .context = 1024, .reuse_prefixes = false};
  const auto model = kimi::Model::Open(argv[1], options).value();
  const kimi::GenerationOptions limits = {.max_tokens = std::stoul(argv[2]), .ignore_eos = true};

  for (int round = std::stoi(argv[3]); round > 0; --round) {
    auto session = kimi::Session::Create(model).value();
    auto sampler = kimi::Sampler::Create({.temperature = 0}).value();
    session.Append({1, 2, 3, 4, 5, 6, 7, 8}).Check();

    const auto start = std::chrono::steady_clock::now();
    auto generation = kimi::Generation::Start(session, sampler, limits).value();
    std::int64_t sum = 0;
    while (!generation.done()) sum += generation.Next()->sample.token;
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cout << taken.count() << ' ' << sum << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
