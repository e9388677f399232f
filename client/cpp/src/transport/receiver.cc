#include "client/cpp/src/transport/receiver.h"

#include <unistd.h>

namespace feedline::internal {

// A batch's last reference may go on any thread, and after the stream has.
struct Receiver::Leases {
  const pid_t owner = getpid();
  std::mutex mutex;
  size_t held = 0;
  v1::Flow returned;
};

class Receiver::Lease {
 public:
  Lease(std::shared_ptr<Leases> leases, uint64_t id) : leases_(std::move(leases)), id_(id) {
    const std::lock_guard lock(leases_->mutex);
    ++leases_->held;
  }
  Lease(const Lease&) = delete;
  ~Lease() {
    if (getpid() != leases_->owner) return;  // The lock may have been held at the fork.
    const std::lock_guard lock(leases_->mutex);
    --leases_->held;
    leases_->returned.add_released(id_);
    if (SideSocket::Forks() != forks_) leases_->returned.add_inherited(id_);
  }

 private:
  const std::shared_ptr<Leases> leases_;
  const uint64_t id_;
  const uint64_t forks_ = SideSocket::Forks();
};

Receiver::Receiver(Call& call, const v1::Opened& opened, const PipelineInfo& info, Gpu* gpu)
    : call_(call),
      gpu_(gpu),
      max_leases_(opened.prefetch() + opened.lease_quota() - 1),
      leases_(std::make_shared<Leases>()),
      slots_(call, info, gpu),
      copies_(gpu == nullptr
                  ? nullptr
                  : std::make_unique<CopyWaiter>(call, [this] { SendFlow(0, /*confirm=*/true); })),
      thread_(&Receiver::Run, this) {}

Receiver::~Receiver() {
  call_.Cancel();
  thread_.join();
}

Receiver::Item Receiver::Take() {
  std::unique_lock lock(mutex_);
  if (inbox_.empty()) {
    lock.unlock();
    SendFlow(0);  // The daemon may be waiting for a release.
    lock.lock();
  }
  arrived_.wait(lock, [&] { return !inbox_.empty() || failure_ != nullptr; });
  if (inbox_.empty()) std::rethrow_exception(failure_);
  Item item = std::move(inbox_.front());
  inbox_.pop_front();
  return item;
}

v1::StreamResponse Receiver::TakeAnswer() {
  std::unique_lock lock(mutex_);
  arrived_.wait(lock, [&] { return answer_ || failure_ != nullptr; });
  if (std::optional<v1::StreamResponse> answer = std::exchange(answer_, std::nullopt))
    return *std::move(answer);
  std::rethrow_exception(failure_);
}

void Receiver::SendFlow(uint32_t credits, bool confirm, double waited) {
  v1::StreamRequest request;
  v1::Flow& flow = *request.mutable_flow();
  {
    const std::lock_guard lock(leases_->mutex);
    flow.Swap(&leases_->returned);
  }
  flow.set_credits(credits);
  flow.set_confirm(confirm);
  flow.set_waited_seconds(waited);
  if (flow.ByteSizeLong() > 0) call_.Send(request);
}

void Receiver::Run() {
  try {
    while (true) Handle(call_.Receive());
  } catch (...) {
    call_.Cancel();  // A daemon that is stopping waits for this.
    const std::exception_ptr copy_failure = copies_ != nullptr ? copies_->Stop() : nullptr;
    const std::lock_guard lock(mutex_);
    failure_ = copy_failure != nullptr ? copy_failure : std::current_exception();
    arrived_.notify_all();
  }
}

void Receiver::Handle(v1::StreamResponse response) {
  if (response.has_batch()) {
    HandleBatch(std::move(*response.mutable_batch()));
  } else if (response.has_moved()) {
    unconfirmed_.empty() ? Deliver(response.moved()) : unconfirmed_.push_back(response.moved());
  } else if (response.has_navigated() || response.has_verdict()) {
    const std::lock_guard lock(mutex_);
    answer_ = std::move(response);
    arrived_.notify_all();
  } else if (response.has_retired()) {
    slots_.Unmap(response.retired().slots());
    v1::StreamRequest request;
    *request.mutable_flow()->mutable_unmapped() = response.retired().slots();
    call_.Send(request);
  } else if (response.has_confirmed()) {
    for (bool first = true; !unconfirmed_.empty(); first = false, unconfirmed_.pop_front()) {
      if (!first && std::holds_alternative<Arrival>(unconfirmed_.front())) break;
      Deliver(std::move(unconfirmed_.front()));
    }
  }
}

void Receiver::HandleBatch(v1::Batch message) {
  bool may_lease = !message.must_copy();
  if (const std::lock_guard lock(leases_->mutex); leases_->held >= max_leases_) may_lease = false;
  const Connection& connection = call_.connection();
  std::shared_ptr<void> lease =
      connection.is_remote() ? nullptr : std::make_shared<Lease>(leases_, message.id());
  if (gpu_ == nullptr) {
    Arrival arrival = Unpack(std::move(message), may_lease ? lease : nullptr);
    lease.reset();
    if (!may_lease) SendFlow(0);
    return Deliver(std::move(arrival));
  }
  connection.CheckAlive();  // Before touching its memory.
  std::function<void()> await_copies;
  BlamingADeadDaemon(connection, [&] {
    unconfirmed_.emplace_back(Unpack(std::move(message), may_lease ? lease : nullptr));
    await_copies = gpu_->MarkCopies();
  });
  // The lease keeps the daemon from writing to the slots until they are copied.
  copies_->Add(std::move(await_copies), std::move(lease));
}

Arrival Receiver::Unpack(v1::Batch message, const std::shared_ptr<void>& lease) {
  slots_.Update(message);
  if (message.has_error()) {
    std::vector<Error> failures;
    for (const v1::Error& error : message.tolerated()) failures.push_back(FromProto(error));
    return {BatchError(FromProto(message.error()), std::move(failures)), std::move(message)};
  }
  return {slots_.Unpack(message, lease), std::move(message)};
}

void Receiver::Deliver(Item item) {
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(item));
  arrived_.notify_all();
}

}  // namespace feedline::internal
