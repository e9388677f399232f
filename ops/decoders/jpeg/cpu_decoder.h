#pragma once

#include "ops/decoders/jpeg/scan.h"
#include "ops/decoders/row_sink.h"

namespace feedline::engine::jpeg {

// Decodes the sink's window, for which `scan` was opened, in strips that stay in cache.
void DecodeOnCpu(const Frame& frame, const Scan& scan, RowSink& sink);

}  // namespace feedline::engine::jpeg
