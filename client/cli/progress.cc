#include "client/cli/progress.h"

#include <absl/strings/str_format.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

namespace feedline::cli {

Progress::Progress(std::string title, int64_t total_batches)
    : title_(std::move(title)), total_batches_(total_batches) {}

Progress::~Progress() { Erase(); }

void Progress::Add(size_t samples) {
  ++batches_;
  samples_ += samples;
  const double seconds = Seconds();
  if (seconds - drawn_at_ < 0.1 || isatty(STDERR_FILENO) == 0) return;
  drawn_at_ = seconds;
  constexpr int64_t kWidth = 30;
  const std::string bar(std::min(kWidth, kWidth * batches_ / total_batches_), '#');
  std::cerr << absl::StrFormat("\r%s [%-*s] %d/%d  %.0f images/s\x1b[K", title_, kWidth, bar,
                               batches_, total_batches_, static_cast<double>(samples_) / seconds);
}

void Progress::Finish() {
  Erase();
  const double seconds = Seconds();
  std::cout << absl::StrFormat("%s: %d images in %d batches, %.2f s, %.0f images/s", title_,
                               samples_, batches_, seconds, static_cast<double>(samples_) / seconds)
            << '\n'
            << std::flush;
}

double Progress::Seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Progress::Erase() {
  if (drawn_at_ >= 0) std::cerr << "\r\x1b[K";
  drawn_at_ = -1;
}

}  // namespace feedline::cli
