// Finding the best cuda::Tuning for a card.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/device.h"
#include "cuda/tuning.h"

namespace kimi::gpu_check {

// One field of cuda::Tuning.
struct Knob {
  std::string name;
  int& (*field)(cuda::Tuning&);
  cuda::Tier tier;  // The least on which it has an effect.
  std::vector<int> candidates;
  const char* workloads;  // A regular expression for those that it is judged by.
};

const std::vector<Knob>& Knobs();

// Takes NAME=VALUE, where the value is one of the knob's candidates, or throws.
void SetKnob(std::string_view assignment, cuda::Tuning& tuning);

struct Trial {
  int value;
  double seconds;
};

// The fastest, if it beats the first, which is the present value, by more than noise might.
Trial BestOf(std::span<const Trial> trials);

// Times each candidate of each knob in turn, and prints the best. Those stay in
// UsualOptions(), for the knobs that follow.
void Sweep(const std::vector<Knob>& knobs, const cuda::Gpu& gpu);

}  // namespace kimi::gpu_check
