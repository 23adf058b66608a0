// Moving blocks into the lanes of vectors, and their codes back out.
#pragma once

#include "encoding/fitting/fitting.h"
#include "encoding/fitting/lanes.h"

namespace kimi::cpu::KIMI_ISA::fitting {

// Values to fit, and what an error in each counts for. Weights are positive and of modest size.
struct Samples {
  const Floats* values;
  const Floats* weights;
  int size;
  bool weighted = true;  // If not, the weights are all 1.

  KIMI_INLINE Samples Part(int index, int part_size) const {
    return {values + index * part_size, weights + index * part_size, part_size, weighted};
  }
};

// As many consecutive blocks of a matrix as there are lanes. They run on from one row to the next,
// and lanes past the end store nothing.
class Tile {
 public:
  // `size`, the values in a block, is a multiple of 4. Both arrays have room for that many.
  Tile(const FitInput& input, int size, Floats* values, Floats* weights);

  // Loads the next blocks, or the first. False at the end.
  bool Next();

  KIMI_INLINE Samples samples() const { return {values_, weights_, size_, weighted()}; }
  KIMI_INLINE bool weighted() const { return input_.importance != nullptr; }
  // The largest magnitude in each block.
  KIMI_INLINE Floats largest() const { return largest_; }

  // Where a field of the first block goes, and how far apart those of successive blocks are.
  struct Field {
    void* address;
    Index stride;
  };

  // Stores the low bytes of each lane.
  template <int kBytes>
  KIMI_INLINE void Put(Field field, Words words) const {
    std::uint8_t* out = Start(field);
    for (int lane = 0; lane < count_; ++lane, out += field.stride) {
      const std::uint32_t word = words[lane];
      std::memcpy(out, &word, kBytes);
    }
  }

  // Stores `count` words from each lane, which is a multiple of 4.
  void PutWords(Field field, const Words* words, int count) const;

 private:
  KIMI_INLINE std::uint8_t* Start(Field field) const {
    return static_cast<std::uint8_t*>(field.address) + first_ * field.stride;
  }

  void LoadWeights();

  FitInput input_;
  int size_;
  Floats* values_;
  Floats* weights_;
  Index blocks_;
  Index first_ = 0;
  int count_ = 0;
  Index next_col_ = 0;
  Floats largest_{};
};

}  // namespace kimi::cpu::KIMI_ISA::fitting
