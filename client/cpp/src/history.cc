#include "client/cpp/src/history.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace feedline::internal {
namespace {

struct History {
  std::mutex mutex;
  std::map<uint64_t, int64_t> finished_epochs;
  std::map<uint64_t, v1::Numbering> numberings;
};

History& TheHistory() {
  static auto* const history = new History();
  return *history;
}

}  // namespace

int64_t FinishedEpochs(uint64_t identity) {
  const std::lock_guard lock(TheHistory().mutex);
  return TheHistory().finished_epochs[identity];
}

void NoteFinished(uint64_t identity, int64_t epoch) {
  const std::lock_guard lock(TheHistory().mutex);
  int64_t& finished = TheHistory().finished_epochs[identity];
  finished = std::max(finished, epoch + 1);
}

void NoteNumberings(const v1::Opened& opened) {
  const std::lock_guard lock(TheHistory().mutex);
  for (const v1::Numbering& numbering : opened.numberings())
    TheHistory().numberings[numbering.dataset()] = numbering;
}

void SetEarlierNumberings(v1::Open& request) {
  const std::lock_guard lock(TheHistory().mutex);
  request.clear_earlier_numberings();
  for (const auto& [dataset, numbering] : TheHistory().numberings)
    *request.add_earlier_numberings() = numbering;
}

}  // namespace feedline::internal
