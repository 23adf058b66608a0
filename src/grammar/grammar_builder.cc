#include "grammar/grammar_builder.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/errors.h"
#include "grammar/sorted.h"

namespace kimi::grammar {
namespace {

// To a validator a float such as 1e300 is an integer too, though we do not spell one so.
bool MayHoldHugeInteger(const NumberRange& range) {
  return range.least <= range.most && (range.most >= 0x1p53 || range.least <= -0x1p53);
}

}  // namespace

Result<NodeId> GrammarBuilder::Add(std::span<const RuleId> ids, Terms given) {
  KIMI_ASSIGN_OR_RETURN(Terms terms, expander_.Expand(ids, std::move(given)));
  const auto [known, added] = nodes_.try_emplace(terms, nodes_.size());
  if (added) {
    KIMI_RETURN_IF_ERROR(budget_.Spend(64 + 16 * std::ssize(terms)));
    waiting_.push(std::move(terms));
  }
  return known->second;
}

Result<Grammar> GrammarBuilder::Build() && {
  CollectNames();
  KIMI_RETURN_IF_ERROR(AddOpenString({{}, 0, Counts::kUnbounded}).status());  // kAnyString.
  for (; !waiting_.empty(); waiting_.pop()) {
    KIMI_ASSIGN_OR_RETURN(grammar_.nodes.emplace_back(), BuildNode(waiting_.front()));
  }
  MeasureDepths(grammar_);
  return std::move(grammar_);
}

// UTF-8 sorts as its code points do.
void GrammarBuilder::CollectNames() {
  for (const Rule& rule : rules_.rules) {
    for (const auto& property : rule.keywords.properties) names_[property.first];
    for (const std::string_view name : rule.keywords.required) names_[name];
  }
  for (auto& [name, id] : names_) {
    id = static_cast<NameId>(grammar_.names.size());
    grammar_.names.push_back(ToChars(name));
  }
}

Result<Node> GrammarBuilder::BuildNode(const Terms& terms) {
  Node node;
  Words words;  // Of all the terms, to share one automaton.
  for (const Term& term : terms) {
    const TypeSet types = expander_.TypesOf(term);
    for (const Type type : kTypes) {
      if (!Has(types, type)) continue;
      KIMI_RETURN_IF_ERROR(budget_.Spend(4 + std::ssize(term)));
      KIMI_ASSIGN_OR_RETURN(const std::optional<ShapeId> shape, AddShape(type, term, words));
      if (shape) node.shapes[type].push_back(*shape);
    }
  }
  for (std::vector<ShapeId>& shapes : node.shapes) SortDistinct(shapes);

  std::vector<ShapeId>& strings = node.shapes[kString];
  if (!strings.empty() && strings.front() == kAnyString) {
    strings.resize(1);
  } else if (purpose_ == Purpose::kGenerate && std::ssize(strings) > kMaxOpenStrings) {
    return InvalidArgument(
        "the schema at {} is one of {} patterns or lengths for a string, and the limit is {}",
        rules_.Pointer(terms.back().back()), strings.size(), kMaxOpenStrings);
  } else if (!words.empty()) {
    KIMI_ASSIGN_OR_RETURN(strings.emplace_back(), AddWords(std::move(words)));
  }
  return node;
}

Result<std::optional<ShapeId>> GrammarBuilder::AddShape(Type type, const Term& term, Words& words) {
  if (type == kNumber) return AddNumber(term);
  if (type == kString) return AddString(term, words);
  if (type != kArray && type != kObject) return std::optional<ShapeId>(0);
  const auto [known, added] = (type == kArray ? arrays_ : objects_).try_emplace(term);
  if (added) {
    KIMI_ASSIGN_OR_RETURN(known->second, type == kArray ? AddArray(term) : AddObject(term));
  }
  return std::optional(known->second);
}

Result<std::optional<ShapeId>> GrammarBuilder::AddNumber(const Term& term) {
  NumberRange range;
  for (const RuleId id : term) KIMI_RETURN_IF_ERROR(range.Intersect(rules_.keywords(id).numbers));
  if (purpose_ == Purpose::kDisprove && MayHoldHugeInteger(range)) range = {};
  const auto [known, added] = numbers_.try_emplace(range, grammar_.numbers.size());
  if (added) {
    KIMI_RETURN_IF_ERROR(budget_.Spend(128));
    grammar_.numbers.emplace_back(range);
  }
  return grammar_.numbers[known->second].empty() ? std::nullopt : std::optional(known->second);
}

// If the term lists its strings, this gives no shape and adds those that it allows to `words`.
Result<std::optional<ShapeId>> GrammarBuilder::AddString(const Term& term, Words& words) {
  Counts length;
  std::vector<PatternId> patterns;
  std::vector<const std::set<std::string_view>*> lists;
  for (const RuleId id : term) {
    const Keywords& keywords = rules_.keywords(id);
    if (keywords.words) lists.push_back(&*keywords.words);
    length.Intersect(keywords.length);
    if (purpose_ == Purpose::kDisprove) continue;
    patterns.insert(patterns.end(), keywords.patterns.begin(), keywords.patterns.end());
    length.Intersect(keywords.format_length);
  }
  SortDistinct(patterns);

  if (lists.empty()) {
    KIMI_ASSIGN_OR_RETURN(const ShapeId id, AddOpenString({patterns, length.least, length.most}));
    return grammar_.strings[id].empty() ? std::nullopt : std::optional(id);
  }
  for (const std::string_view word : *lists.front()) {
    KIMI_RETURN_IF_ERROR(budget_.Spend((8 + word.size()) * (lists.size() + patterns.size())));
    if (!std::ranges::all_of(lists, [&](auto* list) { return list->contains(word); })) continue;
    std::u32string chars = ToChars(word);
    const auto matches = [&](PatternId id) { return rules_.patterns[id].Accepts(chars); };
    if (length.contains(std::ssize(chars)) && std::ranges::all_of(patterns, matches)) {
      words.push_back(std::move(chars));
    }
  }
  return std::optional<ShapeId>();
}

Result<ShapeId> GrammarBuilder::AddOpenString(const StringKey& key) {
  const auto [known, added] = strings_.try_emplace(key, grammar_.strings.size());
  if (!added) return known->second;
  const auto& [patterns, least, most] = key;
  Automaton all = patterns.empty() ? Automaton::Anything() : rules_.patterns[patterns.front()];
  for (std::size_t i = 1; i < patterns.size(); ++i) {
    KIMI_ASSIGN_OR_RETURN(all, Automaton::Intersect(all, rules_.patterns[patterns[i]], budget_));
  }
  KIMI_ASSIGN_OR_RETURN(StringShape shape, StringShape::Create(std::move(all), {least, most},
                                                               /*listed=*/false, budget_));
  grammar_.strings.push_back(std::move(shape));
  return known->second;
}

Result<ShapeId> GrammarBuilder::AddWords(Words words) {
  SortDistinct(words);
  for (const std::u32string& word : words) KIMI_RETURN_IF_ERROR(budget_.Spend(8 * word.size()));
  KIMI_ASSIGN_OR_RETURN(StringShape shape, StringShape::Create(Automaton::OfWords(words), {},
                                                               /*listed=*/true, budget_));
  grammar_.strings.push_back(std::move(shape));
  return static_cast<ShapeId>(grammar_.strings.size() - 1);
}

template <typename Pick>
Result<NodeId> GrammarBuilder::AddPart(const Term& term, Pick pick) {
  KIMI_RETURN_IF_ERROR(budget_.Spend(16 + 4 * std::ssize(term)));
  std::vector<RuleId> ids;
  for (const RuleId id : term) ids.push_back(pick(rules_.keywords(id)));
  return Add(ids);
}

Result<ShapeId> GrammarBuilder::AddArray(const Term& term) {
  ArrayShape array;
  Index listed = 0;
  for (const RuleId id : term) {
    array.items.Intersect(rules_.keywords(id).items);
    listed = std::max(listed, std::ssize(rules_.keywords(id).first_items));
  }
  for (Index i = 0; i <= listed; ++i) {
    const auto pick = [&](const Keywords& keywords) {
      if (purpose_ == Purpose::kDisprove && i >= array.items.least) return kAnythingRule;
      return i < std::ssize(keywords.first_items) ? keywords.first_items[i] : keywords.later_items;
    };
    NodeId& item = i < listed ? array.first_items.emplace_back() : array.later_items;
    KIMI_ASSIGN_OR_RETURN(item, AddPart(term, pick));
  }
  grammar_.arrays.push_back(std::move(array));
  return static_cast<ShapeId>(grammar_.arrays.size() - 1);
}

Result<ShapeId> GrammarBuilder::AddObject(const Term& term) {
  const bool with_optional = purpose_ == Purpose::kGenerate;
  ObjectShape object;
  std::map<std::string_view, bool> names;  // And whether each is required.
  for (const RuleId id : term) {
    const Keywords& keywords = rules_.keywords(id);
    object.members.Intersect(keywords.members);
    const auto mention = [&](std::string_view name, bool required) {
      names[name] |= required;
      return budget_.Spend(8 + std::ssize(name) / 8);
    };
    for (const std::string_view name : keywords.required) KIMI_RETURN_IF_ERROR(mention(name, true));
    if (!with_optional) continue;
    for (const auto& entry : keywords.properties) KIMI_RETURN_IF_ERROR(mention(entry.first, false));
  }

  for (const auto& entry : names) {
    const auto pick = [&](const Keywords& keywords) {
      const auto property = keywords.properties.find(entry.first);
      return property != keywords.properties.end() ? property->second : keywords.other_properties;
    };
    KIMI_ASSIGN_OR_RETURN(const NodeId node, AddPart(term, pick));
    object.properties.push_back({names_[entry.first], node, entry.second});
    object.required_count += entry.second ? 1 : 0;
  }
  const auto pick_others = [&](const Keywords& keywords) {
    return with_optional ? keywords.other_properties : kAnythingRule;
  };
  KIMI_ASSIGN_OR_RETURN(object.other_properties, AddPart(term, pick_others));
  object.members.Intersect({.least = object.required_count});
  grammar_.objects.push_back(std::move(object));
  return static_cast<ShapeId>(grammar_.objects.size() - 1);
}

}  // namespace kimi::grammar
