#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/experts/weight_files.h"

namespace kimi {

// Threads that read images, in the order given and several pieces at a time. Once started it
// allocates nothing. One thread at a time gives it work.
class ImageReader {
 public:
  class Job {
   private:
    friend class ImageReader;

    FileImage image_;
    std::byte* memory_ = nullptr;
    Job* next_ = nullptr;
    Index run_ = 0;  // Where the next piece starts.
    Index first_ = 0;
    Index unread_ = 0;  // Bytes.
    WeightFiles::Failure failure_;
  };

  explicit ImageReader(const WeightFiles& files) : files_(files) {}
  ~ImageReader();  // Waits only for the pieces that have begun.

  Status Start();

  // `job` must not be in progress, and must stay where it is until it has ended.
  void Read(Job& job, const FileImage& image, std::byte* memory);
  bool Succeeded(const Job& job);  // False while it is in progress.
  bool Failed(const Job& job);     // In any piece so far.
  WeightFiles::Failure Wait(const Job& job);

 private:
  void Work();

  const WeightFiles& files_;
  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable ended_;
  Job* front_ = nullptr;  // Of those that have pieces yet to begin.
  Job* back_ = nullptr;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace kimi
