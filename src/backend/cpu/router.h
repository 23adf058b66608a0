#pragma once

#include "backend/cpu/staging.h"
#include "backend/cpu/team.h"
#include "backend/operations.h"

namespace kimi::cpu {

// Chooses each row's experts.
class Router {
 public:
  Router(Team& team, Staging& staging) : team_(team), staging_(staging) {}

  static Index DriverBytes(const MoeSpec& spec);
  Status Reserve(const MoeSpec& spec, Index max_rows);

  void Route(const RouteArgs& args);

 private:
  Team& team_;
  Staging& staging_;
  Buffer logits_;  // [rows, experts]
};

}  // namespace kimi::cpu
