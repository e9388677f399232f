#include "feedline/graph.h"

#include <map>

#include "common/protocol.h"
#include "common/utf8.h"
#include "feedline/error.h"
#include "feedline/v1/graph.pb.h"

namespace feedline {
namespace internal {

struct GraphData : std::enable_shared_from_this<GraphData> {
  struct Entry {
    v1::Operator message;
    std::vector<int> producers;  // Always earlier entries.
    bool on_gpu = false;
  };

  Node Add(const std::string& type, const std::vector<Node>& inputs, const Arguments& arguments) {
    Entry entry;
    v1::Operator& op = entry.message;
    op.set_type(type);
    op.set_name("__" + type + "_" + std::to_string(entries.size()));
    for (const Node& input : inputs) {
      *op.add_inputs() = Use(input, entry.producers);
      entry.on_gpu |= IsOnGpu(input);
    }
    for (const auto& [name, value] : arguments) {
      if (name == "name") {
        op.set_name(Word(op, name, value));
      } else if (name == "device") {
        op.set_device(ParseDevice(op, Word(op, name, value)));
        entry.on_gpu = op.device() != v1::DEVICE_CPU;
      } else {
        v1::Argument& argument = *op.add_arguments();
        argument.set_name(name);
        std::visit([&](const auto& content) { Store(content, argument, entry); }, value.content);
      }
    }
    if (type == "to_gpu" || type == "to_cpu") entry.on_gpu = type == "to_gpu";
    entries.push_back(std::move(entry));
    return {shared_from_this(), static_cast<int>(entries.size()) - 1, 0};
  }

  bool IsOnGpu(const Node& node) const { return entries[node.operator_].on_gpu; }

  v1::Edge Use(const Node& node, std::vector<int>& producers) const {
    if (node.graph_.get() != this) throw Error("\"" + node.name() + "\" is in another graph");
    producers.push_back(node.operator_);
    v1::Edge edge;
    edge.set_producer(node.name());
    edge.set_output(node.output_);
    return edge;
  }

  template <typename T>
  void Store(const T& content, v1::Argument& argument, Entry& entry) const {
    const auto fill = [](auto* list, const auto& items) {
      list->mutable_values()->Add(items.begin(), items.end());
    };
    if constexpr (std::is_same_v<T, Node>) {
      *argument.mutable_input() = Use(content, entry.producers);
    } else if constexpr (std::is_same_v<T, Untyped>) {
      fill(argument.mutable_value()->mutable_untyped(), content.items);
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      fill(argument.mutable_value()->mutable_ints(), content);
    } else if constexpr (std::is_same_v<T, std::vector<double>>) {
      fill(argument.mutable_value()->mutable_floats(), content);
    } else {
      fill(argument.mutable_value()->mutable_strings(), content);
    }
  }

  static std::string Word(const v1::Operator& op, const std::string& name, const Value& value) {
    const auto* untyped = std::get_if<Untyped>(&value.content);
    const auto* words = untyped != nullptr ? &untyped->items
                                           : std::get_if<std::vector<std::string>>(&value.content);
    if (words == nullptr || words->size() != 1) {
      throw Error(op.type() + ": " + name + " must be a string", op.name(), name);
    }
    return words->front();
  }

  static v1::Device ParseDevice(const v1::Operator& op, const std::string& word) {
    if (word == "cpu") return v1::DEVICE_CPU;
    if (word == "mixed") return v1::DEVICE_MIXED;
    if (word == "gpu") return v1::DEVICE_GPU;
    throw Error(op.type() + ": device must be cpu, mixed or gpu, got \"" + word + "\"", op.name(),
                "device");
  }

  std::vector<Entry> entries;
  std::vector<v1::Edge> outputs;
  std::vector<std::string> output_names;
  std::vector<int> output_producers;
};

}  // namespace internal

Node Node::gpu() const {
  return graph_->IsOnGpu(*this) ? *this : graph_->Add("to_gpu", {*this}, {});
}

Node Node::cpu() const {
  return graph_->IsOnGpu(*this) ? graph_->Add("to_cpu", {*this}, {}) : *this;
}

bool Node::on_gpu() const { return graph_->IsOnGpu(*this); }

Graph Node::graph() const { return Graph(graph_); }

std::string Node::name() const { return graph_->entries[operator_].message.name(); }

Graph::Graph() : data_(std::make_shared<internal::GraphData>()) {}

Node Graph::Add(const std::string& type, const std::vector<Node>& inputs,
                const Arguments& arguments) {
  return data_->Add(type, inputs, arguments);
}

void Graph::SetOutputs(const std::vector<Node>& outputs, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (const std::string escaped = Utf8OrEscaped(name); escaped != name)
      throw Error("the name of an output must be UTF-8, got \"" + escaped + "\"");
  }
  data_->output_names = names;
  data_->outputs.clear();
  data_->output_producers.clear();
  for (const Node& node : outputs) {
    data_->outputs.push_back(data_->Use(node, data_->output_producers));
  }
}

std::string Graph::Serialize(const PipelineOptions& options) const {
  v1::Pipeline pipeline;
  pipeline.set_marker(std::string(kPipelineMarker));
  pipeline.set_format_version(kPipelineFormatVersion);
  for (const auto& entry : data_->entries) *pipeline.add_operators() = entry.message;
  pipeline.mutable_outputs()->Add(data_->outputs.begin(), data_->outputs.end());
  for (const std::string& name : data_->output_names) pipeline.add_output_names(name);
  pipeline.set_batch_size(options.batch_size);
  if (options.seed) pipeline.set_seed(*options.seed);
  if (options.device_id) pipeline.set_device_id(*options.device_id);
  if (options.last_batch) pipeline.set_last_batch(static_cast<v1::LastBatch>(*options.last_batch));
  pipeline.set_on_dataset_change(static_cast<v1::OnDatasetChange>(options.on_dataset_change));
  pipeline.set_on_error(static_cast<v1::OnError>(options.on_error));
  pipeline.set_prefetch_queue_depth(options.prefetch_queue_depth);
  if (options.max_failure_share) pipeline.set_max_failure_share(*options.max_failure_share);
  pipeline.set_lockstep(options.lockstep);
  pipeline.set_join_leaders(options.join_leaders);
  pipeline.set_shard_from_env(options.shard_from_env);

  // Operators that no output needs are numbered last, so that they change no draw.
  std::vector<bool> needed(data_->entries.size());
  for (const int producer : data_->output_producers) needed[producer] = true;
  for (size_t i = needed.size(); i-- > 0;) {
    if (!needed[i]) continue;
    for (const int producer : data_->entries[i].producers) needed[producer] = true;
  }
  std::map<std::string, uint32_t> counts;
  for (const bool turn : {true, false}) {
    for (int i = 0; i < pipeline.operators_size(); ++i) {
      v1::Operator& op = *pipeline.mutable_operators(i);
      if (needed[i] == turn) op.set_ordinal(counts[op.type()]++);
    }
  }
  return pipeline.SerializeAsString();
}

}  // namespace feedline
