// kimi-test-models FOLDER: writes the models that the tool's tests split.
#include <cstdio>

#include "support/tiny_tower.h"
#include "support/wide_models.h"

int main(int argc, char** argv) try {
  namespace test = kimi::test;
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  const auto write = [&](const char* name, const test::SafetensorsModel& model) {
    std::filesystem::create_directories(folder / name);
    model.Write(folder / name);
  };
  write("int4", test::WideInt4());
  write("k3", test::TinyK3({.base = {.layers = 4, .heads = 4, .experts = 7}}));
  test::SafetensorsModel tuned = test::WideInt4();
  for (char& byte : tuned.tensors.at("model.layers.1.self_attn.o_proj.weight").data) byte ^= 1;
  write("tuned", tuned);
  test::WideKQuants().Write(folder / "k-quants.gguf");
  write("seeing", test::WithTower(test::TinyK2({.heads = 4}), {.patch_limit = 64}));
  test::DemoMmproj().Write(folder / "demo-mmproj.gguf");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
