// Tells models apart, for data that is valid with only one of them. Saved sessions hold these
// digests, so what goes into them must never change.
#pragma once

#include "base/checksum.h"
#include "checkpoint/model_spec.h"
#include "checkpoint/model_weights.h"

namespace kimi {

// Of the architecture and the stored weights, whatever the files are called and however they are
// split. Up to 1 GiB of weights count whole. Of more, about that much is read: small tensors whole,
// and evenly spaced pieces of each large one.
Checksum::Digest Fingerprint(const ModelSpec& spec, const ModelWeights& weights);

// The rotation is left out of that, since options can change it.
Checksum::Digest Fingerprint(const RopeSpec& rope);

}  // namespace kimi
