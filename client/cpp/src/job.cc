#include "client/cpp/src/job.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>

#include <optional>
#include <vector>

#include "client/cpp/src/transport/environment.h"
#include "common/unique_fd.h"
#include "feedline/error.h"

namespace feedline::internal {
namespace {

// Slurm gives the highest numbers to the steps that run a batch script or a shell.
constexpr int64_t kLastSlurmStep = 0xFFFFFFF0;

struct Launcher {
  const char* rank_variable;
  const char* ranks_variable;
  int64_t rank;
  int64_t ranks;
  bool is_one_model;
};

bool IsSet(const char* name) { return std::getenv(name) != nullptr; }

// Gives -1 if the variable is set, but not to a number.
int64_t NumberIn(const char* name, int64_t otherwise = -1) {
  int32_t small = 0;
  uint32_t large = 0;
  if (!IsSet(name)) return otherwise;
  if (absl::SimpleAtoi(Variable(name), &small)) return small;
  return absl::SimpleAtoi(Variable(name), &large) ? int64_t{large} : -1;
}

// A shell from `srun --pty` is task 0 of its step, but the other tasks run no program of ours. A
// step that is started from that shell inherits its variables, but not its terminal.
bool IsInSlurmShell() {
  return IsSet("SLURM_PTY_PORT") && NumberIn("SLURM_PROCID") == 0 &&
         UniqueFd(open("/dev/tty", O_RDONLY | O_CLOEXEC));
}

// One launcher may run inside another, and the innermost comes first.
std::vector<Launcher> Launchers() {
  std::vector<Launcher> found;
  const int64_t ranks = NumberIn("WORLD_SIZE");
  if (IsSet("RANK")) found.push_back({"RANK", "WORLD_SIZE", NumberIn("RANK"), ranks, true});
  // Lightning sets no RANK, and does not say how many ranks the nodes before this one have.
  const int64_t node = NumberIn("NODE_RANK", 0);
  const int64_t per_node = NumberIn("LOCAL_WORLD_SIZE", 0);
  const bool is_known =
      node == 0 || (node > 0 && node < ranks && per_node > 0 && per_node < INT32_MAX);
  const Launcher lightning{"LOCAL_RANK", "WORLD_SIZE",
                           is_known ? (node * per_node) + NumberIn("LOCAL_RANK", 0) : -1, ranks,
                           true};
  if (IsSet("WORLD_SIZE") && IsSet("NODE_RANK")) found.push_back(lightning);
  // mpirun's processes inherit the variables of the Slurm step that started them.
  for (const auto& [rank, size] : {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
                                   std::pair("PMI_RANK", "PMI_SIZE")}) {
    if (IsSet(rank)) found.push_back({rank, size, NumberIn(rank), NumberIn(size), ranks > 0});
  }
  const int64_t step = NumberIn("SLURM_STEP_ID", NumberIn("SLURM_STEPID"));
  if (step >= 0 && step < kLastSlurmStep && !IsInSlurmShell()) {
    found.push_back({"SLURM_PROCID", "SLURM_NTASKS", NumberIn("SLURM_PROCID"),
                     NumberIn("SLURM_STEP_NUM_TASKS", NumberIn("SLURM_NTASKS", 1)), ranks > 0});
  }
  if (IsSet("WORLD_SIZE") && IsSet("LOCAL_RANK")) found.push_back(lightning);
  return found;
}

// Together these tell a job from any other that runs at the same time.
std::string JobId() {
  std::vector<std::string> parts;
  for (const char* name :
       {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT",
        "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE"}) {
    if (IsSet(name)) parts.push_back(Variable(name));
  }
  return absl::StrJoin(parts, " ");
}

}  // namespace

v1::Job FindJob(bool is_needed) {
  v1::Job job;
  job.set_ranks(1);
  const int64_t expected = NumberIn("WORLD_SIZE");
  std::optional<Launcher> problem;
  if (IsSet("WORLD_SIZE")) problem = Launcher{"RANK", "WORLD_SIZE"};
  for (const Launcher& launcher : Launchers()) {
    if (launcher.rank >= 0 && launcher.rank < launcher.ranks &&
        (expected == -1 || expected == launcher.ranks)) {
      job.set_rank(launcher.rank);
      job.set_ranks(launcher.ranks);
      job.set_is_one_model(launcher.is_one_model);
      job.set_id(JobId());
      return job;
    }
    if (!problem) problem = launcher;
    if (IsSet("RANK") && IsSet("WORLD_SIZE")) break;
  }
  if (problem && is_needed && (expected != 1 || IsSet("RANK"))) {
    throw Error(absl::StrCat("shard_from_env needs integers with 0 <= ", problem->rank_variable,
                             " < ", problem->ranks_variable, ", got \"",
                             Variable(problem->rank_variable), "\" and \"",
                             Variable(problem->ranks_variable), "\""));
  }
  return job;
}

}  // namespace feedline::internal
