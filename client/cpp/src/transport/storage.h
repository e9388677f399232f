// The memory behind a TensorList.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "feedline/batch.h"

namespace feedline::internal {

class Storage {
 public:
  static void Attach(TensorList& list, std::shared_ptr<Storage> storage) {
    list.storage_ = std::move(storage);
  }

  virtual ~Storage() = default;
  virtual const std::byte* data() const = 0;
  // The rest is for GPU memory.
  virtual void Download(std::byte* /*to*/, size_t /*bytes*/) const {}
  virtual void UseOn(void* /*stream*/) {}
  virtual void ReleaseAfter(void* /*stream*/) {}
};

// This process's own host memory.
class HostCopy final : public Storage {
 public:
  explicit HostCopy(size_t bytes) : bytes_(std::make_unique_for_overwrite<std::byte[]>(bytes)) {}

  const std::byte* data() const override { return bytes_.get(); }
  std::byte* mutable_data() { return bytes_.get(); }

 private:
  std::unique_ptr<std::byte[]> bytes_;
};

}  // namespace feedline::internal
