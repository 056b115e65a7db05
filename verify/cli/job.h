// The PROGRAM of a command line, which is text, @FILE or a program file, with its inputs.
#pragma once

#include "twingrad/verify/cli/flags.h"
#include "twingrad/verify/cli/tensor_specs.h"

namespace twingrad::cli {

struct Job {
  Script script;
  /// The values of --in, and then those tensors of a program file that none of them replaces.
  Inputs inputs;
  /// How many of the inputs, at the end, are the file's buffers.
  std::size_t buffers = 0;
};

Job read_job(const Flags& flags);

}  // namespace twingrad::cli
