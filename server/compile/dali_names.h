// DALI's names for things, and ours.
#pragma once

#include <string>

namespace feedline::engine {

// "decoders__ImageRandomCrop", or its older "ImageDecoderRandomCrop", is
// "decoders.image_random_crop". The result need not exist.
std::string OperatorFromDali(const std::string& schema);

// The math.* operator with the meaning of a function in DALI's expressions.
std::string FunctionFromDali(const std::string& function);

}  // namespace feedline::engine
