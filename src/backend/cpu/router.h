#pragma once

#include "backend/cpu/team.h"
#include "backend/operations.h"

namespace kimi::cpu {

// Chooses each row's experts.
class Router {
 public:
  explicit Router(Team& team) : team_(team) {}

  static Index DriverBytes(const MoeSpec& spec);
  Status Reserve(const MoeSpec& spec, Index max_rows);

  void Route(const RouteArgs& args);

 private:
  Team& team_;
  Buffer logits_;  // [rows, experts]
};

}  // namespace kimi::cpu
