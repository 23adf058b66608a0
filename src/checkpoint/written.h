// Notices a download that gave its files their full size first, and then did not finish.
#pragma once

#include "checkpoint/checkpoint.h"
#include "kimi/result.h"

namespace kimi {

// Looks at each file's first holes and at 17 of its pages, by system calls. Fails with kDataLoss if
// one lies in a long run of zeros that begins or ends inside a row of dense weights, or that takes
// in a norm's gains and the end of the file. Other zeros may be meant, and pass.
Status CheckWritten(const Checkpoint& checkpoint);

}  // namespace kimi
