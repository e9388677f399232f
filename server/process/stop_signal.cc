#include "server/process/stop_signal.h"

#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace feedline::engine {
namespace {

// Shells report this status for a process that an alarm has ended.
constexpr int kOverdueStatus = 128 + SIGALRM;

struct ReceivedSignal {
  absl::Notification has_come;
  std::atomic<int> number = 0;  // This is written before the notification.
};
auto& received_signal = *new ReceivedSignal();  // This object is never destroyed.

}  // namespace

void StopSignal::Watch(absl::Duration deadline) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);  // All later threads inherit the mask.
  std::thread([signals, deadline] {
    pthread_setname_np(pthread_self(), "feedline-stop");
    int number = 0;
    sigwait(&signals, &number);
    received_signal.number = number;
    received_signal.has_come.Notify();
    absl::SleepFor(deadline);
    _exit(kOverdueStatus);
  }).detach();
}

int StopSignal::Wait(absl::Duration timeout) {
  return received_signal.has_come.WaitForNotificationWithTimeout(timeout)
             ? received_signal.number.load()
             : 0;
}

void StopSignal::Raise() { kill(getpid(), SIGTERM); }

}  // namespace feedline::engine
