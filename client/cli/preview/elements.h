// Reads the elements of a sample, whatever their type.
#pragma once

#include <fp16/fp16.h>

#include <string>

#include "feedline/batch.h"

namespace feedline::cli {

// Calls `visit` with one element of a sample in host memory. A 16-bit float arrives as a float, and
// an 8-bit number or a bool as an int.
template <typename Visit>
auto VisitElement(const TensorList& list, size_t sample, size_t index, Visit visit) {
  const auto read = [&]<typename T>(T /*type*/) { return list.at<T>(sample)[index]; };
  const std::string& dtype = list.dtype();
  if (dtype == "uint8" || dtype == "bool") return visit(+read(uint8_t{}));
  if (dtype == "float32") return visit(read(float{}));
  if (dtype == "float16") return visit(fp16_ieee_to_fp32_value(read(uint16_t{})));
  if (dtype == "bfloat16") return visit(fp32_from_bits(uint32_t{read(uint16_t{})} << 16));
  if (dtype == "float64") return visit(read(double{}));
  if (dtype == "int8") return visit(+read(int8_t{}));
  if (dtype == "uint16") return visit(read(uint16_t{}));
  if (dtype == "int16") return visit(read(int16_t{}));
  if (dtype == "uint32") return visit(read(uint32_t{}));
  if (dtype == "int32") return visit(read(int32_t{}));
  if (dtype == "uint64") return visit(read(uint64_t{}));
  return visit(read(int64_t{}));
}

}  // namespace feedline::cli
