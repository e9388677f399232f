// Running a pipeline in the daemon. docs/python.md defines epochs and checkpoints for all clients.
#pragma once

#include <chrono>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "feedline/batch.h"
#include "feedline/graph.h"

namespace feedline {

namespace internal {
struct Loop;
}

struct PipelineInfo {
  std::vector<OutputInfo> outputs;
  // Both absent if there is no reader.
  std::optional<int64_t> dataset_size;
  std::optional<int64_t> batches_per_epoch;
  std::vector<std::string> warnings;
  // The first reader's labels, by the name of their class.
  std::map<std::string, int64_t> class_map;
};

// Samples for an external source, packed one after another.
struct FedBatch {
  std::string dtype;  // numpy's name.
  std::vector<Shape> shapes;
  std::span<const std::byte> bytes;
  std::string layout;
};

// Not thread-safe. Methods throw feedline::Error. If the daemon is lost, they wait for another and
// continue with the same batch; so does the call after a DaemonUnavailable. Destroying the pipeline
// frees its memory in the daemon.
//
// `address` is "unix:PATH", or "HOST:PORT" with commas between replicas. If it is empty,
// FEEDLINE_ADDRESS is used, or else the user's own daemon, which is started if none runs.
class Pipeline {
 public:
  Pipeline(const Graph& graph, const PipelineOptions& options, const std::string& address = "");
  // Ours, or DALI's, which the daemon translates. `batch_size`, unless 0, replaces the stored one.
  static Pipeline Deserialize(const std::string& serialized, const std::string& address = "",
                              int64_t batch_size = 0);
  // Fetches the pipeline that Submit or `feedline submit` named. From then on it needs no name.
  static Pipeline Attach(const std::string& name, const std::string& address = "",
                         int64_t batch_size = 0);

  Pipeline(Pipeline&& other) noexcept;
  Pipeline& operator=(Pipeline&& other) noexcept;
  ~Pipeline();

  std::string Serialize() const;
  // Connects and verifies. Optional: whatever needs the daemon does it.
  const PipelineInfo& Build();
  // Verifies without running anything or touching a GPU.
  PipelineInfo Validate() const;
  std::string ToDot() const;
  // Validates it, and leaves it with the daemon for others to attach to.
  PipelineInfo Submit(const std::string& name) const;
  // How long to wait for a lost daemon. By default FEEDLINE_RECONNECT_TIMEOUT seconds, or 60.
  void SetReconnectTimeout(std::chrono::duration<double> timeout);

  // Copies a batch for the external source of that name. Each Run takes one from every source.
  void Feed(const std::string& name, const FedBatch& batch);
  // The next batch, moving into the next epoch by itself.
  Batch Run();
  // The next loop is this epoch, from its start; but a state just loaded in it keeps its position.
  void SetEpoch(int64_t epoch);

  // The cursor, as the JSON of Python's state_dict(). It counts batches handed over.
  std::string SaveState();
  void LoadState(const std::string& state);

  // `for (const Batch& batch : pipeline)` is one epoch. A loop after a finished or abandoned one
  // starts the next epoch. A loop inside another leaves that one, and the state, as they are.
  class Iterator {
   public:
    const Batch& operator*() const { return *batch_; }
    Iterator& operator++();
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    friend class Pipeline;
    Iterator(Pipeline& pipeline, std::shared_ptr<internal::Loop> loop)
        : pipeline_(&pipeline), loop_(std::move(loop)) {}

    Pipeline* pipeline_;
    std::shared_ptr<internal::Loop> loop_;
    std::optional<Batch> batch_;
  };
  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

 private:
  struct State;
  explicit Pipeline(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace feedline
