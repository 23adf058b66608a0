// Importance matrices: for each weight matrix, the mean square of each of its inputs.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

struct Importance {
  // A vector for each expert, or else one. MLA's two expansions have their heads end to end, or one
  // vector each. The legacy format does not say how many vectors there are, and has them as one.
  struct Entry {
    std::vector<float> sums;    // [vectors, columns]: finite, and not negative.
    std::vector<float> counts;  // [vectors]: the inputs behind each; 0 if it was never reached.

    Index columns() const { return std::ssize(sums) / std::ssize(counts); }
  };

  std::map<std::string, Entry> entries;  // By the GGUF name of the weights: "blk.0.attn_q.weight".
  std::vector<std::string> datasets;
  Index chunk_count = 0;
  Index chunk_size = 0;  // 0 for the legacy format, whose counts are of chunks and not of inputs.
};

// Either of llama.cpp's formats, whatever the file is called.
Result<Importance> ReadImportance(const std::filesystem::path& path);

// Adds `more` to `total`, which is empty or not legacy, weighing each by its inputs. A legacy
// matrix is taken to have had `total`'s chunks, or else 512 tokens in each. `source` stands for
// `more` in messages. A failure changes nothing.
Status MergeImportance(Importance& total, Importance more, std::string_view source);

// In the GGUF format.
Status WriteImportance(const Importance& importance, ByteSink& sink);

}  // namespace kimi
