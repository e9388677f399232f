// The commands that take a spec, when they are given FILE.py:FUNCTION in its place.
#pragma once

#include <absl/functional/function_ref.h>

#include <string>

#include "client/cli/commands.h"
#include "client/cli/python_script.h"
#include "feedline/feedline.h"

namespace feedline::cli {

// Runs the pipeline in the interpreter, where its external sources and other Python code work.
void RunInPython(const PythonScript& script, const std::string& address, const SpecFlags& spec,
                 const RunFlags& flags);

// Has the interpreter define the pipeline, and calls `use` with it. Errors get the source line of
// the operator that they blame. To "validate" a pipeline with an external source, the interpreter
// must build it, and then this prints the pipeline's description in place of calling `use`.
void WithPythonPipeline(const PythonScript& script, const std::string& command,
                        const std::string& address, const SpecFlags& spec,
                        absl::FunctionRef<void(Pipeline&)> use);

}  // namespace feedline::cli
