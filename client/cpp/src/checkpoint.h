// A cursor as the JSON that users store. docs/formats.md describes it.
#pragma once

#include <string>

#include "feedline/v1/service.pb.h"

namespace feedline::internal {

std::string ToCheckpoint(const v1::Cursor& cursor);
v1::Cursor FromCheckpoint(const std::string& text);

}  // namespace feedline::internal
