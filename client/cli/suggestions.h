// Messages for words on the command line that are probably mistyped.
#pragma once

#include <string>
#include <vector>

namespace feedline::cli {

// Returns the one of `known` that `typed` was most likely meant to be, or an empty string.
std::string NearestWord(const std::string& typed, const std::vector<std::string>& known);

std::string UnknownCommand(const std::string& typed, const std::vector<std::string>& commands);
// `command` is empty if none was given.
std::string UnknownFlag(const std::string& command, const std::string& typed,
                        const std::vector<std::string>& flags);

}  // namespace feedline::cli
