#include "server/stream/replica.h"

#include <xxhash.h>

#include "common/random_id.h"
#include "core/storage/descriptor_shortage.h"
#include "server/compile/plugins.h"

namespace feedline::engine {
namespace {

constexpr int64_t kProbesAtOpening = 256;
constexpr int64_t kProbesInABatch = 4;

uint64_t HashOfAll(const std::vector<uint64_t>& numbers) {
  return XXH3_64bits(numbers.data(), numbers.size() * sizeof(uint64_t));
}

// On a network file system each file costs a round trip, so many are asked for at once.
uint64_t ScanSizes(const Dataset& dataset, IoPool& io) {
  constexpr int64_t kSamplesInATask = 256;
  constexpr int kMaxThreads = 32;
  std::vector<uint64_t> hashes((dataset.size() + kSamplesInATask - 1) / kSamplesInATask);
  IoLoop(io).Run(std::ssize(hashes), kMaxThreads, [&](int64_t task) {
    const int64_t begin = task * kSamplesInATask;
    hashes[task] =
        HashOfAll(dataset.FileSizes(begin, std::min(begin + kSamplesInATask, dataset.size())));
  });
  return HashOfAll(hashes);
}

void AddTrait(const char* description, uint64_t hash, Traits& traits) {
  v1::Trait& trait = *traits.Add();
  trait.set_description(description);
  trait.set_hash(hash);
}

void ProbeStep(const Plan& plan, const Step& step,
               google::protobuf::RepeatedPtrField<v1::Probe>& probes) {
  const int64_t size = std::ssize(step.samples);
  const int64_t count = std::min(size, kProbesInABatch);
  const int64_t first = step.samples.front().epoch % size;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = step.samples[(first + i * size / count) % size].index;
    for (const NamedDataset& reader : plan.readers) {
      v1::Probe& probe = *probes.Add();
      probe.set_path(reader.dataset->SampleName(index));
      probe.set_content(reader.dataset->ContentSampleHash(index));
    }
  }
}

}  // namespace

uint64_t DaemonId() {
  static const uint64_t id = RandomId();
  return id;
}

// The ranks of a job open one dataset together, and a client asks a replica that it has left out
// again every few seconds. So a scan's result serves them all for a few times as long as it took,
// which for a small dataset is next to no time.
uint64_t ReplicaDescriber::HashOfSizes(const Dataset& dataset) {
  constexpr int kKeptForScanTimes = 4;
  const std::shared_ptr<SizeScan> scan = ScanFor(dataset.Identity());
  std::call_once(scan->once, [&] {
    const Clock::time_point start = Clock::now();
    scan->hash = ScanSizes(dataset, io_);
    const Clock::time_point end = Clock::now();
    scan->expiry = end + (end - start) * kKeptForScanTimes;
  });
  return scan->hash;
}

std::shared_ptr<ReplicaDescriber::SizeScan> ReplicaDescriber::ScanFor(const std::string& identity) {
  const MutexLock lock(mutex_);
  std::erase_if(scans_,
                [](const auto& entry) { return entry.second->expiry.load() < Clock::now(); });
  return scans_.try_emplace(identity, std::make_shared<SizeScan>()).first->second;
}

ReplicaDescription ReplicaDescriber::Describe(const CompiledPipeline& pipeline) {
  std::vector<uint64_t> contents;
  std::vector<uint64_t> sizes;
  for (const NamedDataset& reader : pipeline.plan.readers) {
    const int64_t size = reader.dataset->size();
    const int64_t count = std::min(size, kProbesAtOpening);
    for (int64_t i = 0; i < count; ++i)
      contents.push_back(reader.dataset->ContentSampleHash(i * size / count));
    sizes.push_back(HashOfSizes(*reader.dataset));
  }
  ReplicaDescription result;
  result.replica.set_software(FEEDLINE_VERSION + PluginDigests());
  result.replica.set_content(HashOfAll(contents));
  const Cursor& start = pipeline.schedule.start();
  const std::string listing = absl::StrCat(start.dataset_size, " ", start.dataset_fingerprint);
  AddTrait("the dataset's file names or labels", DigestOf(listing)[0], result.traits);
  AddTrait("the content of the dataset's files", result.replica.content(), result.traits);
  AddTrait("the sizes of the dataset's files", HashOfAll(sizes), result.traits);
  return result;
}

absl::Status AddResultTrait(const InlineBatch& content, v1::Batch& batch) {
  std::vector<uint64_t> parts(batch.indices().begin(), batch.indices().end());
  for (const v1::OutputData& output : batch.outputs())
    parts.insert(parts.end(), output.extents().begin(), output.extents().end());
  FEEDLINE_RETURN_IF_ERROR(content.SendChunks([&](const v1::StreamResponse& response) {
    parts.push_back(XXH3_64bits(response.chunk().data(), response.chunk().size()));
    return true;
  }));
  AddTrait("its results for the first batch", HashOfAll(parts), *batch.mutable_traits());
  return absl::OkStatus();
}

void AddProbes(const CompiledPipeline& pipeline, const Step& step, v1::Batch& batch) {
  const DescriptorShortageWatch shortage;
  ProbeStep(pipeline.plan, step, *batch.mutable_probes());
  ProbeStep(pipeline.plan, pipeline.schedule.StepAt(step.next), *batch.mutable_next_probes());
  if (shortage.Check().ok()) return;
  // A file that could not be opened would look different. Clients compare only what they are sent.
  batch.clear_probes();
  batch.clear_next_probes();
}

}  // namespace feedline::engine
