// A client's data for its external sources.
#pragma once

#include <memory>

#include "common/unique_fd.h"
#include "core/exec/feed.h"
#include "feedline/v1/service.pb.h"
#include "server/compile/compile.h"

namespace feedline::engine {

// Returns where each of `rows` samples lies in `memory`. Refuses data that does not fit `spec`.
absl::StatusOr<std::vector<Feed::Piece>> ReadPieces(const v1::FedData& data, const TensorSpec& spec,
                                                    int rows, const File& memory);
// Refuses a descriptor that is not a memfd.
absl::StatusOr<File> ClientsMemory(UniqueFd memory);
// Copies the data of a remote client to where that of a local one would be.
absl::StatusOr<UniqueFd> InMemfd(std::string_view data);

// Gives the external sources in `pipeline` the types in `types` that they do not declare.
void DeclareSources(const google::protobuf::RepeatedPtrField<v1::SourceType>& types,
                    v1::Pipeline& pipeline);

// Checks the message against the pipeline and against `memory`, which came with it. Data that does
// not fit fails its own batch.
absl::StatusOr<std::shared_ptr<Feed>> ReadFeed(const v1::Feed& message, UniqueFd memory,
                                               const CompiledPipeline& pipeline);

// Does the same for a remote client's message, which has its data inside. The copy keeps `charge`.
// If that is an error, the batch fails with it.
absl::StatusOr<std::shared_ptr<Feed>> ReadInlineFeed(const v1::Feed& message,
                                                     absl::StatusOr<MemoryBudget::Charge> charge,
                                                     const CompiledPipeline& pipeline);

// The step at `cursor`, with the feed's samples. With no reader, it has as many as the feed.
Step FedStep(const CompiledPipeline& pipeline, const Cursor& cursor, std::shared_ptr<Feed> feed);

}  // namespace feedline::engine
