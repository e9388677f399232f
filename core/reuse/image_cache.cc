#include "core/reuse/image_cache.h"

#include "core/base/stopwatch.h"
#include "core/base/task.h"
#include "core/graph/hash.h"
#include "core/reuse/tensor_entries.h"

namespace feedline::engine {
namespace {

ImagePart PartOf(const ImageCache::Request& request) {
  return {request.whole, request.dtype, request.window, request.out, request.window.width};
}

}  // namespace

std::unique_ptr<ImageCache> ImageCache::Create(DiskCache* disk, const Plan& plan,
                                               const PlannedOp& op, const std::string& user,
                                               MemoryBudget& budget) {
  const SampleOperator* const decoder = op.stage == Stage::kMixed ? op.sample_operator() : nullptr;
  if (disk == nullptr || disk->samples()->limit() == 0 || decoder == nullptr ||
      decoder->whole_image() == nullptr || plan.lineages[op.inputs[0]].file != op.inputs[0])
    return nullptr;
  return std::make_unique<ImageCache>(*disk, *decoder->whole_image(), user, budget);
}

ImageCache::ImageCache(DiskCache& disk, const WholeImage& image, const std::string& user,
                       MemoryBudget& budget)
    : disk_(disk),
      budget_(budget),
      recipe_(DigestOf(image.Identity())),
      user_(user),
      lease_(disk.samples()) {}

absl::Status ImageCache::Serve(const Request& request, DecodeWhole decode_whole,
                               absl::FunctionRef<absl::Status()> decode_window) {
  const size_t bytes = CheckedByteSize(request.whole, request.dtype).value_or(SIZE_MAX);
  if (bytes > MaxEntryBytes(disk_, budget_.limit())) return decode_window();
  const Stopwatch stopwatch;
  if (const CachePolicy::Use use = policy_.Next(); use != CachePolicy::Use::kPlain) {
    const CacheKey key = EntryKey(user_, disk_.HashContent(request.file), recipe_);
    if (use == CachePolicy::Use::kCache) {
      const bool is_hit = Read(request, key);
      ++(is_hit ? disk_.hits : disk_.misses);
      if (is_hit) {
        policy_.NoteHit(stopwatch.Cost());
        return absl::OkStatus();
      }
    }
    const bool may_fill = policy_.MayFill(request.epoch) && policy_.IsCut(0) && lease_.HasRoom();
    if (may_fill || !policy_.has_chosen()) {
      return Fill(request, key, bytes, decode_whole) ? absl::OkStatus() : decode_window();
    }
  }
  FEEDLINE_RETURN_IF_ERROR(decode_window());
  policy_.NotePlain(stopwatch.Cost());
  return absl::OkStatus();
}

bool ImageCache::Read(const Request& request, const CacheKey& key) {
  std::optional<PackEntry> entry = lease_.Find(key);
  if (!entry) return false;
  const ImagePart part = PartOf(request);
  Buffer buffer;
  const absl::StatusOr<std::byte*> rows = buffer.Reserve(part.ScratchBytes(), budget_);
  if (!rows.ok()) return false;
  if (ReadShape(*entry, request.dtype) == request.whole && part.ReadFrom(*entry, *rows))
    return true;
  lease_.ReportDamage(*entry);
  return false;
}

bool ImageCache::Fill(const Request& request, const CacheKey& key, size_t bytes,
                      DecodeWhole decode_whole) {
  Buffer buffer;
  const absl::StatusOr<std::byte*> pixels = buffer.Reserve(bytes, budget_);
  const Stopwatch decoding;
  if (!pixels.ok() || !decode_whole(*pixels) || IsTaskCancelled()) return false;
  if (policy_.has_chosen()) {
    const Stopwatch writing;
    WriteTensor(lease_, key, {*pixels, request.dtype, request.whole});
    policy_.NoteFilled(decoding.Cost(), writing.Cost());
  } else {
    policy_.NoteMeasured({{decoding.Cost(), static_cast<double>(bytes)}});
  }
  PartOf(request).CopyFrom(*pixels);
  return true;
}

}  // namespace feedline::engine
