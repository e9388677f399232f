#include "server/daemon.h"

#include <absl/cleanup/cleanup.h>
#include <google/protobuf/util/json_util.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "common/protocol.h"
#include "core/graph/dot.h"
#include "feedline/v1/service.grpc.pb.h"
#include "ops/decoders/jpeg/seek_index.h"
#include "ops/simd.h"
#include "server/convert.h"
#include "server/dali/import.h"
#include "server/named_pipelines.h"
#include "server/profiling.h"
#include "server/subscription.h"

namespace feedline::engine {
namespace {

using BatchStream = grpc::ServerReaderWriter<v1::StreamResponse, v1::StreamRequest>;
using ProfileStream = grpc::ServerReaderWriter<v1::ProfileResponse, v1::ProfileRequest>;

void DescribeGpu(cuda::Device& device, v1::GpuStatus& gpu) {
  gpu.set_name(device.name());
  gpu.set_uuid(device.uuid_text());
  gpu.set_memory_limit(device.budget().limit());
  gpu.set_memory_used(device.budget().used());
  for (const cuda::DecoderReport* report : device.decoders()) {
    v1::GpuStatus::Decoder& decoder = *gpu.add_decoders();
    decoder.set_name(report->name);
    decoder.set_usable(report->problem.empty());
    decoder.set_detail(report->problem);
    decoder.set_images(report->images);
  }
}

void DescribeIndex(const jpeg::SeekIndex& index, v1::IndexStatus& status) {
  const auto [files, bytes, limit, decodes] = index.usage();
  status.set_files(static_cast<int64_t>(files));
  status.set_bytes(bytes);
  status.set_limit(limit);
  status.set_indexed_decodes(decodes[jpeg::SeekIndex::kIndexed]);
  status.set_first_decodes(decodes[jpeg::SeekIndex::kFirstSight]);
  status.set_unindexed_decodes(decodes[jpeg::SeekIndex::kNoRoom]);
  status.set_library_decodes(decodes[jpeg::SeekIndex::kByLibrary]);
}

// Runs a call whose failures go into its response.
template <typename Response, typename Function>
grpc::Status Answer(Response* response, Function function) {
  if (const absl::Status status = Guarded(function); !status.ok()) {
    *response->mutable_error() = ToProto(status);
  }
  return grpc::Status::OK;
}

// gRPC gives each call a thread, so a stream that blocks holds up no other.
class GrpcDaemon final : public Daemon, public v1::Feedline::Service {
 public:
  GrpcDaemon(const DaemonOptions& options, FileAccess files)
      : files_(std::move(files)),
        runtime_(options.threads, options.memory_limit),
        scheduler_(runtime_, options.gpu_memory_limit) {}

  ~GrpcDaemon() override {
    side_.StopAccepting();
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now());
  }

  absl::Status Listen(const std::string& path) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(GrpcTarget(path), grpc::InsecureServerCredentials())
                  .SetMaxReceiveMessageSize(kMaxRequestBytes)
                  .RegisterService(this)
                  .BuildAndStart();
    if (server_ == nullptr) return absl::UnavailableError("cannot listen on " + Quote(path));
    server_->GetHealthCheckService()->SetServingStatus(v1::Feedline::service_full_name(), true);
    // Last, because clients take it as the sign that the daemon is ready.
    return side_.Listen(SideSocketPath(path));
  }

  bool RetireIfIdle(absl::Duration duration) override {
    return named_.empty() && side_.StopAcceptingIfIdle(duration);
  }

  void DismissClients(const absl::Status& reason) override {
    side_.StopAccepting();
    {
      const std::lock_guard lock(mutex_);
      for (Subscription* stream : subscriptions_) stream->End(reason);
    }
    for (int tries = 0; tries < 100 && side_.HasClients(); ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

 private:
  grpc::Status Stream(grpc::ServerContext* context, BatchStream* stream) override {
    absl::Status status = Guarded([&] { return Serve(*context, *stream); });
    if (!status.ok()) {
      if (!cuda::FatalError().ok()) status = cuda::FatalError();
      spdlog::warn("refused a stream: {}", std::string(status.message()));
      v1::StreamResponse response;
      *response.mutable_error() = ToProto(status);
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

  absl::Status Serve(grpc::ServerContext& context, BatchStream& stream) {
    v1::StreamRequest request;
    if (!stream.Read(&request) || !request.has_open()) {
      return Invalid("a stream must start with a well-formed open request");
    }
    if (const uint32_t version = request.open().protocol_version(); version != kProtocolVersion) {
      return absl::FailedPreconditionError(
          absl::StrCat("the client speaks protocol ", version, " and the daemon ", kProtocolVersion,
                       "; upgrade the ", version > kProtocolVersion ? "daemon" : "client"));
    }
    FEEDLINE_ASSIGN(const std::shared_ptr<Session> session, side_.Claim(request.open().token()));
    session->OnClose([&context] { context.TryCancel(); });
    const absl::Cleanup forget_context = [&] { session->OnClose(nullptr); };

    const auto send = [&stream](const v1::StreamResponse& response) { stream.Write(response); };
    FEEDLINE_ASSIGN(const std::unique_ptr<Subscription> subscription,
                    Subscription::Open(std::move(*request.mutable_open()), files_, scheduler_,
                                       {session, send}));
    Enrol(*subscription);
    const absl::Cleanup strike_off = [&] { StrikeOff(*subscription); };
    subscription->Start();
    while (stream.Read(&request)) FEEDLINE_RETURN_IF_ERROR(subscription->Handle(request));
    return absl::OkStatus();
  }

  void Enrol(Subscription& subscription) {
    const v1::StreamStatus status = subscription.Describe();
    spdlog::info("stream {} opened by process {}: pipeline {}, {} samples, batch size {}",
                 status.id(), status.client_pid(), status.pipeline(),
                 status.cursor().dataset_size(), status.batch_size());
    const std::lock_guard lock(mutex_);
    subscriptions_.push_back(&subscription);
  }

  void StrikeOff(Subscription& subscription) {
    const v1::StreamStatus status = subscription.Describe();
    spdlog::info("stream {} closed after {} batches", status.id(), status.batches());
    const std::lock_guard lock(mutex_);
    subscriptions_.remove(&subscription);
  }

  grpc::Status Validate(grpc::ServerContext* /*context*/, const v1::ValidateRequest* request,
                        v1::ValidateResponse* response) override {
    return Answer(response, [&]() -> absl::Status {
      FEEDLINE_ASSIGN(const CompiledPipeline pipeline,
                      Compile(request->pipeline(), files_, request->working_directory()));
      *response->mutable_info() = pipeline.Describe();
      return absl::OkStatus();
    });
  }

  grpc::Status ExportDot(grpc::ServerContext* /*context*/, const v1::ExportDotRequest* request,
                         v1::ExportDotResponse* response) override {
    return Answer(response, [&]() -> absl::Status {
      FEEDLINE_ASSIGN(const OpGraph graph, GraphFromProto(request->pipeline()));
      response->set_dot(ToDot(graph));
      return absl::OkStatus();
    });
  }

  grpc::Status ImportDali(grpc::ServerContext* /*context*/, const v1::ImportDaliRequest* request,
                          v1::ImportDaliResponse* response) override {
    return Answer(response, [&]() -> absl::Status {
      FEEDLINE_ASSIGN(*response->mutable_pipeline(), engine::ImportDali(request->serialized()));
      return absl::OkStatus();
    });
  }

  grpc::Status ListOperators(grpc::ServerContext* /*context*/,
                             const v1::ListOperatorsRequest* /*request*/,
                             v1::ListOperatorsResponse* response) override {
    *response = DescribeOperators();
    return grpc::Status::OK;
  }

  grpc::Status GetStatus(grpc::ServerContext* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* response) override {
    response->set_version(FEEDLINE_VERSION);
    response->set_pid(getpid());
    response->set_threads(runtime_.pool.size());
    response->set_simd(SimdTargetName());
    response->set_memory_limit(runtime_.budget.limit());
    response->set_memory_used(runtime_.budget.used());
    if (const jpeg::SeekIndex* index = jpeg::SeekIndex::Shared())
      DescribeIndex(*index, *response->mutable_jpeg_index());
    for (cuda::Device* gpu : cuda::Device::Opened()) DescribeGpu(*gpu, *response->add_gpus());
    const std::lock_guard lock(mutex_);
    for (const Subscription* stream : subscriptions_) *response->add_streams() = stream->Describe();
    for (const v1::PipelineStatus& shared : scheduler_.Describe())
      *response->add_pipelines() = shared;
    return grpc::Status::OK;
  }

  grpc::Status Profile(grpc::ServerContext* /*context*/, ProfileStream* stream) override {
    v1::ProfileResponse response;
    Answer(&response, [&]() -> absl::Status {
      v1::ProfileRequest request;
      if (!stream->Read(&request)) return Invalid("a profile must start with a request");
      FEEDLINE_ASSIGN(const auto recordings, StartRecordings(request));
      stream->Write(response);
      stream->Read(&request);
      for (const auto& [id, recording] : recordings)
        *response.add_pipelines() = recording.Describe();
      return absl::OkStatus();
    });
    stream->Write(response);
    return grpc::Status::OK;
  }

  absl::StatusOr<std::map<uint64_t, Recording>> StartRecordings(const v1::ProfileRequest& request) {
    FEEDLINE_ASSIGN(const std::shared_ptr<Session> session, side_.Claim(request.token()));
    std::map<uint64_t, Recording> recordings;
    const std::lock_guard lock(mutex_);
    for (const Subscription* stream : subscriptions_) {
      if (stream->pid() != session->pid() || recordings.contains(stream->shared().id())) continue;
      FEEDLINE_ASSIGN(recordings[stream->shared().id()],
                      Recording::Start(stream->shared(), request.trace()));
    }
    if (recordings.empty()) return absl::NotFoundError("this process has no pipeline to profile");
    return recordings;
  }

  grpc::Status Submit(grpc::ServerContext* /*context*/, const v1::SubmitRequest* request,
                      v1::SubmitResponse* response) override {
    return Answer(response, [&]() -> absl::Status {
      FEEDLINE_ASSIGN(*response->mutable_info(), named_.Submit(request->named(), files_));
      return absl::OkStatus();
    });
  }

  grpc::Status GetNamed(grpc::ServerContext* /*context*/, const v1::GetNamedRequest* request,
                        v1::GetNamedResponse* response) override {
    return Answer(response, [&]() -> absl::Status {
      FEEDLINE_ASSIGN(*response->mutable_named(), named_.Get(request->name()));
      return absl::OkStatus();
    });
  }

  grpc::Status ListNamed(grpc::ServerContext* /*context*/, const v1::ListNamedRequest* /*request*/,
                         v1::ListNamedResponse* response) override {
    *response = named_.List();
    for (v1::NamedPipeline& named : *response->mutable_named()) {
      ForAttached(named.name(), [&](Subscription& stream) { named.add_client_pids(stream.pid()); });
    }
    return grpc::Status::OK;
  }

  grpc::Status StopNamed(grpc::ServerContext* /*context*/, const v1::StopNamedRequest* request,
                         v1::StopNamedResponse* response) override {
    return Answer(response, [&]() -> absl::Status {
      FEEDLINE_RETURN_IF_ERROR(named_.Forget(request->name()));
      ForAttached(request->name(), [&](Subscription& stream) {
        response->set_attached_clients(response->attached_clients() + 1);
        if (!request->end_clients()) return;
        stream.End(absl::AbortedError("pipeline " + Quote(request->name()) + " was stopped"));
      });
      return absl::OkStatus();
    });
  }

  void ForAttached(const std::string& name, absl::FunctionRef<void(Subscription&)> visit) {
    const std::lock_guard lock(mutex_);
    for (Subscription* stream : subscriptions_) {
      if (stream->attached_to() == name) visit(*stream);
    }
  }

  const FileAccess files_;
  Runtime runtime_;
  Scheduler scheduler_;
  NamedPipelines named_;
  SideServer side_;
  std::mutex mutex_;
  std::list<Subscription*> subscriptions_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(const DaemonOptions& options) {
  FEEDLINE_ASSIGN(FileAccess files, FileAccess::Beneath(options.data_roots));
  if (!options.libjpeg_only) jpeg::SeekIndex::Share(options.index_limit);
  auto daemon = std::make_unique<GrpcDaemon>(options, std::move(files));
  FEEDLINE_RETURN_IF_ERROR(daemon->Listen(options.socket_path));
  spdlog::info("feedlined {} listens on unix:{} with {} threads ({}) and {}", FEEDLINE_VERSION,
               options.socket_path, options.threads, SimdTargetName(),
               FormatBytes(options.memory_limit));
  return daemon;
}

std::string SchemasAsJson() {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  std::ignore = google::protobuf::util::MessageToJsonString(DescribeOperators(), &json, options);
  return json;
}

}  // namespace feedline::engine
