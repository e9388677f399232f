// DALI's names for things, and ours.
#pragma once

#include <string>

namespace feedline::engine {

// Returns our name for a DALI operator. For example, "decoders__ImageRandomCrop" and the older
// "ImageDecoderRandomCrop" both give "decoders.image_random_crop". The result need not exist.
std::string OperatorFromDali(const std::string& schema);

// Returns the math.* operator that has the meaning of a function in DALI's expressions.
std::string FunctionFromDali(const std::string& function);

}  // namespace feedline::engine
