// What a plugin includes. See docs/developers/plugins.md.
#pragma once

#include "core/plugin_interface.h"  // The build generates this header.
#include "core/schema/schema.h"
#include "core/storage/kept_file.h"
#include "ops/framework/job_operator.h"

namespace feedline::engine {

// Whether this plugin's GPU kernels are compiled, and the daemon that it is for can run them.
constexpr bool kWithKernels = cuda::kCompiledIn && !FEEDLINE_WITHOUT_KERNELS;

}  // namespace feedline::engine

// A plugin has this once, outside any namespace. `function` returns a std::vector<Schema>.
#define FEEDLINE_PLUGIN(function)                                                   \
  extern "C" [[gnu::visibility("default")]] const char* FeedlinePluginInterface() { \
    return FEEDLINE_PLUGIN_INTERFACE;                                               \
  }                                                                                 \
  extern "C" [[gnu::visibility("default")]] void FeedlinePluginSchemas(             \
      std::vector<::feedline::engine::Schema>* schemas) {                           \
    *schemas = (function)();                                                        \
  }

// A plugin may also put a layer in front of the daemon's storage. `Layer` is a StorageLayer that is
// constructed from the storage behind it.
#define FEEDLINE_PLUGIN_STORAGE(Layer)                                  \
  extern "C" [[gnu::visibility("default")]] void FeedlinePluginStorage( \
      const ::feedline::engine::Storage* inner,                         \
      std::unique_ptr<::feedline::engine::Storage>* layer) {            \
    layer->reset(new Layer(*inner));                                    \
  }
