#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace feedline::cli {

// Times one pass over a dataset, and draws a bar on standard error if that is a terminal.
class Progress {
 public:
  Progress(std::string title, int64_t total_batches);
  // Erases the bar.
  ~Progress();

  void Add(size_t samples);
  // Makes room for a line of output.
  void Erase();
  // Prints the totals and the rate on standard output.
  void Finish();

 private:
  double Seconds() const;

  const std::string title_;
  const int64_t total_batches_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int64_t batches_ = 0;
  size_t samples_ = 0;
  double drawn_at_ = -1;  // This is negative while no bar is shown.
};

}  // namespace feedline::cli
