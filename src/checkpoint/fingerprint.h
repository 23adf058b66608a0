// Tells models apart, for data that is valid with only one of them. Saved sessions hold these
// digests, so what goes into them must never change.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>

#include "base/checksum.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"
#include "checkpoint/vision_tower.h"
#include "kimi/result.h"

namespace kimi {

// Adds the bytes of some pieces of one array of weights, in order.
using SampleReader = absl::FunctionRef<Status(
    Part part, std::span<const std::span<const std::uint8_t>> pieces, Checksum& checksum)>;

// Of the architecture and the stored weights, whatever the files are called and however they are
// split. Up to 1 GiB of weights count whole. Of more, about that much is read: small tensors whole,
// and evenly spaced pieces of each large one.
Result<Checksum::Digest> Fingerprint(const ModelSpec& spec, const ModelWeights& weights,
                                     SampleReader read);

// A far cheaper one, of the architecture, every matrix's shape and encoding, and one piece of every
// matrix but for the routed experts', of which a few hundred stand for all. It is never stored.
Checksum::Digest Glimpse(const ModelSpec& spec, const ModelWeights& weights);

// Of a tower's architecture, and of the start of each of its matrices.
Checksum::Digest Fingerprint(const VisionTower& tower);

// Of all that the rows of a draft's cache depend on, with the start of each of its matrices.
Checksum::Digest Fingerprint(const DraftSpec& spec, const DraftWeights& weights);

// The rotation is left out of those, since options can change it.
Checksum::Digest Fingerprint(const RopeSpec& rope);

}  // namespace kimi
