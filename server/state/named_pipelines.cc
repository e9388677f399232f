#include "server/state/named_pipelines.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "common/protocol.h"
#include "server/compile/compile.h"

namespace feedline::engine {
namespace {

constexpr size_t kLongestName = 128;
constexpr size_t kMaxNames = 1024;

// Names are restricted so that they can go into a table, a log or a command line as they are.
bool IsValidName(const std::string& name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  return !name.empty() && name.size() <= kLongestName && name[0] != '-' &&
         std::all_of(name.begin(), name.end(), is_allowed);
}

}  // namespace

absl::StatusOr<v1::PipelineInfo> NamedPipelines::Submit(v1::NamedPipeline named,
                                                        const DataAccess& access) {
  if (!IsValidName(named.name())) {
    return Invalid("a name has 1 to ", kLongestName,
                   " ASCII letters, digits, dots, underscores and inner dashes; got ",
                   Quote(named.name()));
  }
  FEEDLINE_ASSIGN(const CompiledPipeline compiled,
                  Compile(named.pipeline(), access, named.working_directory()));
  *named.mutable_info() = compiled.Describe();
  named.set_batch_size(compiled.batch_size);
  named.clear_client_pids();
  MemoryBudget::Charge charge;
  FEEDLINE_RETURN_IF_ERROR(Task::Current().budget->ResizeStanding(charge, named.SpaceUsedLong()));

  const MutexLock lock(mutex_);
  size_t bytes = named.ByteSizeLong();
  size_t count = 1;
  for (const auto& [name, kept] : by_name_) {
    if (name != named.name()) {
      bytes += kept.ByteSizeLong();
      ++count;
    } else if (kept.working_directory() != named.working_directory() ||
               !google::protobuf::util::MessageDifferencer::Equals(kept.pipeline(),
                                                                   named.pipeline())) {
      return absl::AlreadyExistsError(
          absl::StrCat("another pipeline, or one from another directory, is named ", Quote(name),
                       "; run `feedline stop ", name, "` first"));
    }
  }
  if (std::cmp_greater(count, quota_.value_or(INT32_MAX))) {
    return absl::ResourceExhaustedError(
        absl::StrCat("this user already has ", count - 1,
                     " named pipelines; stop one, or raise --user-pipelines"));
  }
  if (count > kMaxNames || bytes > kMaxRequestBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the daemon keeps at most ", kMaxNames, " named pipelines, of ",
                     FormatBytes(kMaxRequestBytes), " in all; stop some"));
  }
  charges_[named.name()] = std::move(charge);
  v1::NamedPipeline& kept = by_name_[named.name()];
  kept = std::move(named);
  return kept.info();
}

absl::StatusOr<v1::NamedPipeline> NamedPipelines::Get(const std::string& name) const {
  const MutexLock lock(mutex_);
  if (!by_name_.contains(name)) return Unknown(name);
  return by_name_.at(name);
}

absl::Status NamedPipelines::Forget(const std::string& name) {
  const MutexLock lock(mutex_);
  charges_.erase(name);
  return by_name_.erase(name) > 0 ? absl::OkStatus() : Unknown(name);
}

v1::ListNamedResponse NamedPipelines::List() const {
  const MutexLock lock(mutex_);
  v1::ListNamedResponse list;
  for (const auto& [name, kept] : by_name_) {
    v1::NamedPipeline& entry = *list.add_named();
    entry.set_name(name);
    entry.set_working_directory(kept.working_directory());
    entry.set_batch_size(kept.batch_size());
    *entry.mutable_info() = kept.info();
  }
  return list;
}

bool NamedPipelines::empty() const {
  const MutexLock lock(mutex_);
  return by_name_.empty();
}

absl::Status NamedPipelines::Unknown(const std::string& name) const {
  const std::string names = absl::StrJoin(
      by_name_, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
  return absl::NotFoundError(
      absl::StrCat("no pipeline is named ", Quote(name), "; ",
                   names.empty() ? "there are none, and a daemon forgets them when it stops"
                                 : "there are " + names));
}

}  // namespace feedline::engine
