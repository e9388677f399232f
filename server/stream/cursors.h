// Cursors as clients hold them. Beside the position, such a cursor says enough of the pipeline to
// tell later whether another one can continue from it.
#pragma once

#include <optional>

#include "server/compile/compile.h"

namespace feedline::engine {

// Immutable. The pipeline must outlive it.
class Cursors {
 public:
  explicit Cursors(const CompiledPipeline& pipeline);

  v1::Cursor Describe(const Cursor& cursor) const;
  // As Schedule::Adopt, but it also refuses another order. Its errors say how to go on.
  absl::StatusOr<Cursor> Adopt(const v1::Cursor& cursor) const;
  // For a cursor whose dataset has changed, the start of the next epoch on the present one. There
  // is none if the labels have changed their meaning.
  std::optional<v1::Cursor> NextEpoch(const v1::Cursor& cursor) const;

 private:
  absl::Status CheckOrder(const v1::Cursor& cursor) const;
  bool KeepsLabelsOf(const v1::Cursor& cursor) const;

  const CompiledPipeline& pipeline_;
  ClassMap classes_;  // Of the first reader that has any, sorted by label.
  std::string class_fingerprint_;
};

}  // namespace feedline::engine
