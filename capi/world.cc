#include "options.h"
#include "translate.h"

using namespace kimi::capi;

kimi_error* kimi_model_follow(const char* path, const kimi_model_options* options) {
  return Guard(
      [&] { kimi::Model::Follow(NotNull(path, "path"), Translate(ReadOptions(options))).Check(); });
}

kimi_error* kimi_mpi_join(uint64_t* out_rank, uint64_t* out_size) {
  return Guard([&] {
    if (out_size != nullptr) *out_size = 0;
    *NotNull(out_rank, "out_rank") = 0;
    NotNull(out_size, "out_size");
    const kimi::World world = kimi::JoinMpi().value();
    *out_rank = world.rank;
    *out_size = world.size;
  });
}

void kimi_mpi_leave() { kimi::LeaveMpi(); }

kimi_error* kimi_nccl_id_create(char** out, uint64_t* out_size) {
  return Guard([&] {
    ClaimOutput(out, out_size);
    const std::string id = kimi::NewNcclId().value();
    GiveCopy<char>(id, out, out_size);
  });
}
