#include "core/calls/call_queue.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include <algorithm>

namespace feedline::engine {
namespace {

constexpr std::chrono::milliseconds kCancellationPoll{20};
constexpr std::chrono::milliseconds kOverduePoll{200};
// A call is overdue once it has taken this long, plus three times the usual time.
constexpr std::chrono::seconds kGraceTime{1};

}  // namespace

int CallQueue::workers() const {
  const MutexLock lock(mutex_);
  int workers = 0;
  for (const auto& [id, client] : clients_) workers += client.workers;
  return workers;
}

absl::StatusOr<std::vector<Answer>> CallQueue::Ask(std::vector<Request> requests, int64_t priority,
                                                   absl::FunctionRef<bool(bool)> go_on) {
  std::vector<std::list<Entry>::iterator> own;
  own.reserve(requests.size());
  const absl::Cleanup withdraw = [&] {
    const MutexLock lock(mutex_);
    for (const auto& entry : own) entries_.erase(entry);
  };
  {
    const MutexLock lock(mutex_);
    const auto later = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return entry.priority > priority; });
    for (Request& request : requests)
      own.push_back(entries_.insert(later, Entry{next_id_++, priority, std::move(request)}));
    may_deal_.NotifyAll();
  }
  std::vector<Answer> answers;
  for (bool has_progressed = true; answers.size() < own.size();) {
    if (!go_on(has_progressed)) return absl::CancelledError();
    const MutexLock lock(mutex_);
    const uint64_t before = answers_;
    std::optional<absl::StatusOr<Answer>>& answer = own[answers.size()]->answer;
    if (!answer) answered_.WaitUntil(mutex_, Clock::now() + kCancellationPoll);
    has_progressed = answers_ != before;
    if (!answer) continue;
    FEEDLINE_ASSIGN(Answer taken, std::move(*answer));
    answers.push_back(std::move(taken));
  }
  return answers;
}

void CallQueue::AwaitSignOfLife() {
  const auto owes = [](const auto& entry) { return !entry.second.calls.empty(); };
  const MutexLock lock(mutex_);
  const uint64_t before = answers_;
  while (answers_ == before && !clients_.empty() && std::ranges::all_of(clients_, owes))
    answered_.Wait(mutex_);
}

void CallQueue::Join(uint64_t client, int workers) {
  const MutexLock lock(mutex_);
  clients_.emplace(client, Client{workers});
  answered_.NotifyAll();
}

void CallQueue::Leave(uint64_t client) {
  const MutexLock lock(mutex_);
  const auto node = clients_.extract(client);
  if (!node) return;
  for (Entry& entry : entries_) entry.running -= node.mapped().calls.contains(entry.id) ? 1 : 0;
  answered_.NotifyAll();
  may_deal_.NotifyAll();
}

bool CallQueue::HasNextTurn(const Client& client) const {
  const auto is_less_busy = [&](const auto& entry) {
    const Client& other = entry.second;
    return other.is_listening &&
           std::ssize(other.calls) * client.workers < std::ssize(client.calls) * other.workers;
  };
  return std::ssize(client.calls) < int64_t{kCallsForEachWorker} * client.workers &&
         std::ranges::none_of(clients_, is_less_busy);
}

CallQueue::Entry* CallQueue::NextFor(const Client& client) {
  const bool has_turn = HasNextTurn(client);
  const bool has_idle_worker = std::ssize(client.calls) < client.workers;
  const Clock::time_point overdue = Clock::now() - kGraceTime - 3 * usual_time_;
  for (Entry& entry : entries_) {
    if (entry.answer || client.calls.contains(entry.id)) continue;
    if (entry.running == 0 ? has_turn : has_idle_worker && entry.sent_at < overdue) return &entry;
  }
  return nullptr;
}

std::optional<CallQueue::Assignment> CallQueue::AwaitCall(uint64_t client) {
  const MutexLock lock(mutex_);
  for (auto found = clients_.find(client); found != clients_.end(); found = clients_.find(client)) {
    Entry* const entry = NextFor(found->second);
    found->second.is_listening = entry == nullptr;
    if (entry == nullptr) {
      may_deal_.WaitUntil(mutex_, Clock::now() + kOverduePoll);
      continue;
    }
    ++entry->running;
    entry->sent_at = Clock::now();
    found->second.calls[entry->id] = entry->request.call;
    may_deal_.NotifyAll();  // It may be another client's turn now.
    UniqueFd inputs(fcntl(entry->request.inputs.get(), F_DUPFD_CLOEXEC, 0));
    if (!inputs)
      return Assignment{entry->id, entry->request.call, SystemError(errno, "cannot send a call")};
    return Assignment{entry->id, entry->request.call, std::move(inputs)};
  }
  return std::nullopt;
}

std::shared_ptr<const Call> CallQueue::Unanswered(uint64_t client, uint64_t id) const {
  const MutexLock lock(mutex_);
  const auto found = clients_.find(client);
  if (found == clients_.end() || !found->second.calls.contains(id)) return nullptr;
  return found->second.calls.at(id);
}

void CallQueue::TakeAnswer(uint64_t client, uint64_t id, absl::StatusOr<Answer> answer) {
  const MutexLock lock(mutex_);
  const auto found = clients_.find(client);
  if (found == clients_.end() || found->second.calls.erase(id) == 0) return;
  ++answers_;
  if (const auto entry = std::ranges::find(entries_, id, &Entry::id);
      entry != entries_.end() && !entry->answer) {
    entry->answer = std::move(answer);
    usual_time_ += (Clock::now() - entry->sent_at - usual_time_) / 4;
  }
  answered_.NotifyAll();
  may_deal_.NotifyAll();
}

}  // namespace feedline::engine
