// Describing a pipeline. This needs no daemon, which checks the graph when it is first used.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace feedline {

enum class LastBatch { kPartial, kFill, kDrop };
enum class OnError { kRaise, kSkip, kReplace };
enum class OnDatasetChange { kRaise, kNextEpoch };

struct PipelineOptions {
  int64_t batch_size = 0;
  // A seed of -1 is drawn afresh, and the saved state keeps the value that was drawn.
  std::optional<int64_t> seed;
  // This is the GPU for mixed and GPU operators, in this process's numbering. The default is 0.
  std::optional<int> device_id;
  // The default is kPartial, or kFill if a reader has pad_last_batch.
  std::optional<LastBatch> last_batch;
  OnError on_error = OnError::kRaise;
  // This is the number of batches that are prepared ahead. With 0 the daemon chooses: 2, or up to 8
  // on a GPU.
  int prefetch_queue_depth = 0;
  // The client waits until this many clients with this setting share the pipeline, and then stays
  // in step with them.
  int lockstep = 0;
  // If set, the client starts where the leading client of the shared pipeline is, unless it is
  // given a position first.
  bool join_leaders = false;
  // If set, the readers' shard_id and num_shards come from the environment variables of torchrun,
  // MPI or Slurm.
  bool shard_from_env = false;
  // With kSkip and kReplace, Run throws once more than this fraction of the samples has failed. The
  // default is 0.5.
  std::optional<double> max_failure_share;
  // With kNextEpoch, a state that was saved for other files goes on with the next epoch.
  OnDatasetChange on_dataset_change = OnDatasetChange::kRaise;
};

namespace internal {
struct GraphData;
}

class Graph;

// An output of an operator.
class Node {
 public:
  // Returns another output of the same operator.
  Node operator[](int output) const { return {graph_, operator_, output}; }
  // These two return the same data on the GPU, or in host memory.
  Node gpu() const;
  Node cpu() const;
  bool on_gpu() const;
  // Returns the operator's name.
  std::string name() const;
  Graph graph() const;

 private:
  friend struct internal::GraphData;

  Node(std::shared_ptr<internal::GraphData> graph, int op, int output)
      : graph_(std::move(graph)), operator_(op), output_(output) {}

  std::shared_ptr<internal::GraphData> graph_;
  int operator_;
  int output_;
};

// Text that the daemon reads as whichever type its argument has, as in a spec.
struct Untyped {
  std::vector<std::string> items;
};

// An argument: a constant, or a node with a value for each sample. Give an enumeration by name,
// such as "float16" or "INTERP_CUBIC".
struct Value {
  // NOLINTBEGIN(google-explicit-constructor): arguments are written as literals.
  template <typename T>
  requires std::is_arithmetic_v<T> Value(T number) : Value(std::vector<T>{number}) {}
  template <typename T>
  requires std::is_arithmetic_v<T> Value(const std::vector<T>& numbers)
      : content(std::vector<std::conditional_t<std::is_integral_v<T>, int64_t, double>>(
            numbers.begin(), numbers.end())) {}
  Value(std::initializer_list<double> numbers) : content(std::vector<double>(numbers)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text) : Value(std::vector<std::string>{std::move(text)}) {}
  Value(const std::filesystem::path& path) : Value(path.string()) {}
  Value(std::initializer_list<std::string> texts) : content(std::vector<std::string>(texts)) {}
  Value(std::vector<std::string> texts) : content(std::move(texts)) {}
  Value(Untyped text) : content(std::move(text)) {}
  Value(Node node) : content(std::move(node)) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>, Untyped, Node>
      content;
};

// As in Python, "device" ("cpu", "mixed" or "gpu") and "name" are given among the arguments.
using Arguments = std::vector<std::pair<std::string, Value>>;

// Copies refer to the same graph. Not thread-safe.
class Graph {
 public:
  Graph();

  // Adds an operator such as "readers.file", and returns its first output.
  Node Add(const std::string& type, const std::vector<Node>& inputs = {},
           const Arguments& arguments = {});
  // With `names`, which has one for each output, batches can be indexed by name too.
  void SetOutputs(const std::vector<Node>& outputs, const std::vector<std::string>& names = {});

  // Returns the graph in the format of Python's Pipeline.serialize().
  std::string Serialize(const PipelineOptions& options) const;

 private:
  friend class Node;
  explicit Graph(std::shared_ptr<internal::GraphData> data) : data_(std::move(data)) {}

  std::shared_ptr<internal::GraphData> data_;
};

}  // namespace feedline
