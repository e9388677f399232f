// libFuzzer's target for the parsers of users' data. FEEDLINE_FUZZ names one. The input becomes a
// file in FEEDLINE_FUZZ_FOLDER, which a reader lists and reads; where a reader takes two files,
// "\n--\n" divides it.
#include <isa-l/crc.h>

#include <bit>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "core/exec/batch_runner.h"
#include "core/graph/verifier.h"
#include "core/reuse/reuse.h"
#include "core/storage/local_storage.h"
#include "ops/audio/sound_file.h"
#include "ops/decoders/image_reader.h"
#include "ops/readers/paths.h"
#include "server/monitoring/http_request.h"
#include "tests/fuzz/settings.h"
#include "tests/support/decoding.h"
#include "tests/support/heap_slots.h"
#include "tests/support/png_comparison.h"

namespace feedline::engine {
namespace {

using Values = std::vector<std::pair<std::string, Value>>;

std::string Folder() { return FuzzSetting("FEEDLINE_FUZZ_FOLDER"); }

Strings AsFile(int number, std::string_view content) {
  const std::string path = absl::StrCat(Folder(), "/", number);
  std::ofstream(path, std::ios::binary) << content;
  return {path};
}

// The fuzzer cannot guess checksums, so they are mended unless the input's length is odd.
std::string WithTarChecksums(std::string tar) {
  for (size_t at = 0; tar.size() % 2 == 0 && at + 512 <= tar.size(); at += 512) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (size_t i = at; i < at + 512; ++i) sum += static_cast<uint8_t>(tar[i]);
    std::snprintf(&tar[at + 148], 7, "%06o", sum);
  }
  return tar;
}

std::string AsRecord(std::string data) {
  const auto with_checksum = [](std::string text) {
    const uint32_t crc =
        ~crc32_iscsi(reinterpret_cast<uint8_t*>(text.data()), static_cast<int>(text.size()), ~0U);
    const uint32_t masked = std::rotr(crc, 15) + 0xA282EAD8;
    return text.append(reinterpret_cast<const char*>(&masked), sizeof(masked));
  };
  const uint64_t length = data.size();
  return with_checksum({reinterpret_cast<const char*>(&length), sizeof(length)}) +
         with_checksum(std::move(data));
}

absl::Status Read(const std::string& reader, Values arguments, uint32_t outputs) {
  // An absolute name in the input must not lead to a file of this machine.
  static const LocalStorage files = *LocalStorage::Beneath({Folder()});
  static Runtime& runtime = *new Runtime(1, 16 << 20);
  OpGraph::Builder builder;
  builder.Add({.name = "reader", .type = "readers." + reader, .arguments = std::move(arguments)});
  for (uint32_t output = 0; output < outputs; ++output) builder.AddOutput({"reader", output});
  FEEDLINE_ASSIGN(const OpGraph graph, std::move(builder).Build());
  FEEDLINE_ASSIGN(const VerifiedGraph verified, Verify(graph, {0, runtime.AccessTo(files), "/"}));
  const Plan plan = Lower(verified);
  FEEDLINE_ASSIGN(const Schedule schedule,
                  Schedule::Create(plan.readers, 8, LastBatch::kPartial, 0));
  ThreadPool::Account account;
  HeapSlots slots(runtime.budget);
  const std::atomic<bool> cancelled = false;
  const Reuse reuse(plan, runtime.board, {}, nullptr, runtime.budget);
  FEEDLINE_ASSIGN(const auto runner,
                  BatchRunner::Create({plan, runtime, account, slots, reuse, nullptr, 8}));
  return runner->Run(schedule.StepAt(schedule.start()).samples, {cancelled, 0, true}).status();
}

absl::Status Decode(std::string_view bytes) {
  MemoryBudget budget(64 << 20);
  const std::vector<uint8_t> encoded(bytes.begin(), bytes.end());
  FEEDLINE_ASSIGN(const auto reader, ImageReader::Open(encoded));
  const ImageHeader& header = reader->header();
  if (header.height * header.width > (1 << 20) / std::max(header.channels(), 4))
    return absl::OkStatus();
  const size_t dice = bytes.size();
  DecodeOptions options{
      .color = static_cast<ColorSpace>(dice % 5),
      .dtype = std::array{DType::kUint8, DType::kUint16, DType::kFloat32, DType::kUint8,
                          DType::kInt16, DType::kInt32}[dice / 2 % 6],
      .orientation = reader->Orientation(),
      .palette_indices = dice % 7 == 0,
      .lenient = dice % 2 == 0};
  if (dice % 11 == 0) options.significant_bits = 8 + dice % 9;
  FEEDLINE_RETURN_IF_ERROR(CheckDecodable(header, options));
  const int64_t height = SwapsAxes(options.orientation) ? header.width : header.height;
  const int64_t width = SwapsAxes(options.orientation) ? header.height : header.width;
  options.window = {width / 3, height / 4, width - width / 3, height - height / 4};
  std::vector<std::byte> out(options.window.height * options.window.width *
                             OutputChannels(header, options) * SizeOf(options.dtype));
  return reader->Decode(options, budget, out.data());
}

absl::Status DecodeSound(std::string_view bytes) {
  const std::vector<uint8_t> encoded(bytes.begin(), bytes.end());
  constexpr int64_t kMaxSamples = 1 << 15;
  const auto length_from = static_cast<LengthFrom>(bytes.size() % 3);
  FEEDLINE_ASSIGN(const auto file, OpenSoundFile(encoded, {length_from, kMaxSamples}));
  const SoundInfo& info = file->info();
  if (info.frames > kMaxSamples / info.channels) return absl::OkStatus();
  std::vector<float> out(info.frames * info.channels);
  return file->Read(DType::kFloat32, out.data());
}

absl::Status CompareJpeg(std::string_view bytes) {
  const std::vector<uint8_t> encoded(bytes.begin(), bytes.end());
  if (!bytes.starts_with("\xFF\xD8")) return absl::OkStatus();
  std::mt19937 random(std::hash<std::string_view>()(bytes));
  jpeg::SeekIndex index(1 << 20);
  const std::string difference = testing::DifferenceFromLibjpeg(encoded, random, index, 1 << 15);
  if (difference.empty()) return absl::OkStatus();
  std::cerr << "differs from libjpeg-turbo: " << difference << '\n';
  std::abort();
}

absl::Status ComparePng(std::string_view bytes) {
  std::vector<uint8_t> encoded(bytes.begin(), bytes.end());
  if (!bytes.starts_with("\x89PNG")) return absl::OkStatus();
  if (bytes.size() % 8 != 0) testing::MendChunkChecksums(encoded);
  std::mt19937 random(std::hash<std::string_view>()(bytes));
  const std::string difference = testing::DifferenceFromLibpng(encoded, random, 1 << 15);
  if (difference.empty()) return absl::OkStatus();
  std::cerr << "differs from libpng: " << difference << '\n';
  std::abort();
}

absl::Status Exercise(const std::string& parser, std::string_view input) {
  if (parser == "jpeg") return CompareJpeg(input);
  if (parser == "png") return ComparePng(input);
  if (parser == "http") {
    ParseHttpRequest(input, "/metrics");
    return absl::OkStatus();
  }
  if (parser == "sound") return DecodeSound(input);
  const size_t divide = input.find("\n--\n");
  const std::string first(input.substr(0, divide));
  const std::string second(divide == std::string_view::npos ? "" : input.substr(divide + 4));
  const auto dice = static_cast<int64_t>(input.size());

  Values labels = {{"num_labels", Ints{dice % 4 - 1}},
                   {"named_labels", Ints{dice % 5 == 0}},
                   {"label_dtype", Ints{dice % 3 == 0 ? 9 : 6}}};

  if (parser == "list") {
    ExpandBraces({first.substr(0, 24)}).IgnoreError();
    labels.emplace_back("file_list", AsFile(0, input));
    return Read("file", labels, 2);
  }
  if (parser == "csv") {
    labels.emplace_back("path", AsFile(0, input));
    if (dice % 7 == 0) labels.emplace_back("weight_column", Strings{"weight"});
    return Read("csv", labels, 2);
  }
  if (parser == "tar") {
    Values values = {{"paths", AsFile(0, WithTarChecksums(first))},
                     {"ext", Strings{"jpg;png", "cls"}},
                     {"missing_component_behavior", Strings{dice % 3 == 0 ? "skip" : "empty"}}};
    if (!second.empty()) values.emplace_back("index_paths", AsFile(1, second));
    return Read("webdataset", values, 2);
  }
  if (parser == "tfrecord") {
    Values values = {{"path", AsFile(0, dice % 2 == 0 ? first : AsRecord(first) + AsRecord(first))},
                     {"missing_feature_behavior", Ints{dice % 7 == 0 ? 0 : 1}},
                     {"feature_names", Strings{"image", "label", "boxes", "words"}},
                     {"features", Strings{"string=x", "int64[1]=-1", "float32[?,2]",
                                          dice % 5 == 0 ? second : "string[?]"}}};
    if (!second.empty() && dice % 5 != 0) values.emplace_back("index_path", AsFile(1, second));
    return Read("tfrecord", values, 4);
  }
  if (parser == "npy") {
    Values values = {{"files", AsFile(0, input)}};
    if (dice % 2 == 0) {
      values.insert(values.end(), {{"roi_axes", Ints{-1}},
                                   {"roi_start", Ints{dice % 5 - 2}},
                                   {"roi_shape", Ints{3}},
                                   {"out_of_bounds_policy", Ints{dice % 3}}});
    }
    return Read("numpy", values, 1);
  }
  if (parser == "coco") {
    return Read("coco",
                {{"annotations_file", AsFile(0, input)},
                 {"ratio", Ints{dice % 3 == 0}},
                 {"allow_missing_masks", Ints{dice % 5 != 0}},
                 {dice % 2 == 0 ? "polygon_masks" : "pixelwise_masks", Ints{1}}},
                4);
  }
  return Decode(input);
}

}  // namespace
}  // namespace feedline::engine

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const std::string parser = feedline::FuzzSetting("FEEDLINE_FUZZ");
  feedline::engine::Exercise(parser, {data, size}).IgnoreError();
  return 0;
}
