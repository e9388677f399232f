#pragma once

#include <chrono>
#include <cstdint>

namespace feedline::cli {

// Times one epoch, and draws a bar on standard error if that is a terminal.
class Progress {
 public:
  Progress(int64_t epoch, int64_t total_batches);
  // Erases the bar.
  ~Progress();

  void Add(size_t samples);
  // Prints the totals and the rate on standard output.
  void Finish();

 private:
  double Seconds() const;
  void Erase();

  const int64_t epoch_;
  const int64_t total_batches_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t batches_ = 0;
  size_t samples_ = 0;
  double drawn_at_ = -1;  // Negative while no bar is shown.
};

}  // namespace feedline::cli
