#include "ptx/decode/builder.h"

#include <algorithm>
#include <optional>

#include "ptx/decode/passes.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

// Multiples of every alignment, so the gaps change neither alignments nor banks.
constexpr std::uint32_t kSharedGap = 1024;
constexpr std::uint32_t kLocalGap = 64;

std::uint32_t End(const std::vector<Extent>& extents) {
  return extents.empty() ? 0 : extents.back().start + extents.back().bytes;
}

std::uint32_t Append(std::vector<Extent>& extents, const Declaration& variable, std::uint32_t gap) {
  const std::uint32_t start = AlignUp(End(extents) + gap, variable.alignment);
  extents.push_back({start, static_cast<std::uint32_t>(variable.bytes), variable.name});
  return start;
}

std::optional<Special> ParseSpecial(std::string_view name) {
  static constexpr std::string_view kNames[] = {"%tid.x",       "%tid.y",
                                                "%tid.z",       "%ntid.x",
                                                "%ntid.y",      "%ntid.z",
                                                "%ctaid.x",     "%ctaid.y",
                                                "%ctaid.z",     "%nctaid.x",
                                                "%nctaid.y",    "%nctaid.z",
                                                "%laneid",      "%warpid",
                                                "%smid",        "%nsmid",
                                                "%lanemask_eq", "%lanemask_lt",
                                                "%lanemask_le", "%lanemask_gt",
                                                "%lanemask_ge", "%dynamic_smem_size"};
  static_assert(std::size(kNames) == std::size_t(Special::kDynamicSharedSize) + 1);
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) return std::nullopt;
  return static_cast<Special>(found - kNames);
}

// The special registers of a cluster of one block are constants, or others by another name.
std::optional<std::uint32_t> ClusterConstant(std::string_view name) {
  if (name == "%cluster_ctarank" || name.starts_with("%cluster_ctaid.")) return 0;
  if (name == "%cluster_nctarank" || name.starts_with("%cluster_nctaid.")) return 1;
  return std::nullopt;
}

std::string WithoutCluster(std::string_view name) {
  if (name.starts_with("%clusterid.")) return Concat("%ctaid.", name.substr(name.size() - 1));
  if (name.starts_with("%nclusterid.")) return Concat("%nctaid.", name.substr(name.size() - 1));
  return std::string(name);
}

// Whether `name` is one of the registers that `%r<18>` declares.
bool InRange(std::string_view name, const Declaration& range) {
  if (!name.starts_with(range.name)) return false;
  const std::string_view index = name.substr(range.name.size());
  return !index.empty() && index.find_first_not_of("0123456789") == index.npos &&
         ParseInteger(index, 10) < range.registers;
}

}  // namespace

void Builder::OpenScope(bool function) { scopes_.push_back({.function = function}); }

void Builder::CloseScope() {
  const Scope scope = std::move(scopes_.back());
  scopes_.pop_back();
  for (const Jump& jump : scope.jumps) {
    if (const auto label = scope.labels.find(jump.label); label != scope.labels.end()) {
      program_.code[jump.instruction].targets[jump.slot] = label->second;
    } else if (scope.function) {
      throw Unsupported{Concat("the undefined label ", jump.label)};
    } else {
      scopes_.back().jumps.push_back(jump);
    }
  }
}

Symbol Builder::Place(const Declaration& variable) {
  if (variable.space == ".reg") {
    return {.value = NewRegister(variable.type.wide()),
            .predicate = variable.type.kind == Type::kPredicate};
  }
  if (variable.space == ".global" || variable.space == ".const") {
    return {.space = Space::kGlobal, .address = resolve_(variable)};
  }
  if (variable.space != ".shared") {  // The parameters of calls live in the frame too.
    return {.space = Space::kLocal, .address = Append(program_.local, variable, kLocalGap)};
  }
  if (variable.bytes == 0) {
    dynamic_shared_alignment_ = std::max(dynamic_shared_alignment_, variable.alignment);
    return {.space = Space::kShared, .dynamic_shared = true};
  }
  // A function's variable is one object, however often the function is inlined.
  for (const Extent& extent : program_.shared) {
    if (extent.name.data() == variable.name.data()) {
      return {.space = Space::kShared, .address = extent.start};
    }
  }
  return {.space = Space::kShared, .address = Append(program_.shared, variable, kSharedGap)};
}

void Builder::Declare(const Declaration& declaration) {
  if (declaration.registers != 0) {
    scopes_.back().register_ranges.push_back(declaration);
  } else {
    Bind(declaration.name, Place(declaration));
  }
}

void Builder::Bind(std::string_view name, const Symbol& symbol) {
  scopes_.back().symbols[name] = symbol;
}

Symbol Builder::Lookup(std::string_view name) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->symbols.find(name); found != scope->symbols.end()) {
      return found->second;
    }
    for (const Declaration& range : scope->register_ranges) {
      if (InRange(name, range)) return scope->symbols[name] = Place(range);
    }
    if (scope->function) break;
  }
  return LookupInModule(name);
}

Symbol Builder::LookupInModule(std::string_view name) {
  if (const auto found = module_symbols_.find(name); found != module_symbols_.end()) {
    return found->second;
  }
  const bool has_clusters = outline_.target >= 90;
  if (const auto value = ClusterConstant(name); value && has_clusters) {
    return {.value = Constant(*value, false)};
  }
  if (const auto special = ParseSpecial(has_clusters ? WithoutCluster(name) : name)) {
    program_.specials.push_back({NewRegister(false), *special});
    return module_symbols_[name] = {.value = program_.specials.back().where};
  }
  const auto variable = outline_.variables.find(name);
  if (variable == outline_.variables.end()) throw Unsupported{Concat("the operand ", name)};
  return module_symbols_[name] = Place(variable->second);
}

void Builder::PlaceLabel(std::string_view name) {
  scopes_.back().labels[name] = program_.code.size();
}

void Builder::DeclareBranchTable(std::string_view name, std::vector<std::string_view> labels) {
  branch_tables_[name] = std::move(labels);
}

void Builder::JumpTo(std::string_view name) {
  if (const auto table = branch_tables_.find(name); table != branch_tables_.end()) {
    for (const std::string_view label : table->second) JumpTo(label);
    return;
  }
  std::vector<std::uint32_t>& targets = program_.code.back().targets;
  scopes_.back().jumps.push_back({name, program_.code.size() - 1, targets.size()});
  targets.push_back(0);
}

Register Builder::Constant(std::uint64_t value, bool wide) {
  const auto [entry, added] = constants_.try_emplace({value, wide});
  if (added) {
    entry->second = NewRegister(wide);
    program_.constants.push_back({entry->second, value});
  }
  return entry->second;
}

Register Builder::AddressOf(const Symbol& variable, std::uint64_t offset, bool wide) {
  if (!variable.dynamic_shared) return Constant(variable.address + offset, wide);
  for (const std::size_t i : dynamic_shared_constants_) {
    const Program::Constant& known = program_.constants[i];
    if (known.value == offset && known.where.wide == wide) return known.where;
  }
  dynamic_shared_constants_.push_back(program_.constants.size());
  program_.constants.push_back({NewRegister(wide), offset});
  return program_.constants.back().where;
}

Program Builder::Finish() {
  // As on a card, it is aligned as it asks to be, and otherwise as the static variables leave it.
  std::uint32_t fixed = 0;
  for (const Extent& variable : program_.shared) fixed += variable.bytes;
  program_.dynamic_shared_start = AlignUp(End(program_.shared), kSharedGap) + kSharedGap +
                                  AlignUp(fixed, dynamic_shared_alignment_) % kSharedGap;
  for (const std::size_t i : dynamic_shared_constants_) {
    program_.constants[i].value += program_.dynamic_shared_start;
  }
  program_.frame_bytes = AlignUp(End(program_.local), kLocalGap);
  RankInstructions(program_);
  AssignRows(program_, WatchProducts(program_, registers_));
  return std::move(program_);
}

}  // namespace kimi::ptx
