// A client's recording of one pipeline.
#pragma once

#include <memory>

#include "feedline/v1/service.pb.h"
#include "server/sharing/shared_pipeline.h"

namespace feedline::engine {

// Records until it is destroyed. It does not keep the pipeline alive.
class Recording {
 public:
  static absl::StatusOr<Recording> Start(SharedPipeline& pipeline, bool keeps_spans);

  v1::PipelineProfile Describe() const;

 private:
  std::shared_ptr<Profile> profile_;
  v1::PipelineProfile names_;
};

}  // namespace feedline::engine
