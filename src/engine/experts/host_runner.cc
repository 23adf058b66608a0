#include "engine/experts/host_runner.h"

#include "base/status.h"

namespace kimi {

Status HostRunner::Start(const GroupedExpertsArgs& args) {
  choices_.Read(ExpertList(args.routing.experts, args.rows * args.spec.experts_per_token));
  experts_.Request(args.layer, choices_.used());
  return {};
}

Status HostRunner::Compute(GroupedExpertsArgs args, const ExpertSums& units, ExpertList experts) {
  args.store = &experts_;
  if (experts.empty()) backend_.GroupedExperts(args);  // It may have to clear its output.
  args.routing.experts = wave_.data();
  while (!experts.empty()) {
    KIMI_ASSIGN_OR_RETURN(const Index ready, experts_.Next(std::ssize(experts)));
    choices_.Keep(experts.first(ready), wave_.data());
    RunExperts(backend_, args, units);
    args.accumulate = true;
    experts = experts.subspan(ready);
  }
  return {};
}

}  // namespace kimi
