#include "twingrad/verify/cli/job.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "absl/strings/match.h"
#include "twingrad/program/program.h"

namespace twingrad::cli {
namespace {

using detail::language::Source;

// A stream, so that a pipe or /dev/stdin will do.
Source source_in(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string content(detail::language::kLongestProgram + 1, '\0');
  file.read(content.data(), std::ssize(content));
  if (!file.is_open() || file.bad()) {
    refuse(path, ": cannot read it: ", std::generic_category().message(errno));
  }
  content.resize(file.gcount());
  return {path, content};
}

Job job_in_file(const std::string& path, const Flags& flags) {
  const Program program = load_program(path);
  Job job{program.script(), read_inputs(flags.all("in"))};
  std::vector<std::string> names = program.input_names();
  const auto add = [&](const ProgramTensors::List& tensors) {
    const std::size_t before = job.inputs.size();
    for (const auto& tensor : tensors) {
      const auto replaces = [&](const auto& input) { return input.first == tensor.first; };
      if (std::none_of(job.inputs.begin(), job.inputs.end(), replaces))
        job.inputs.emplace_back(tensor.first, tensor.second.detach());
      names.push_back(tensor.first);
    }
    return job.inputs.size() - before;
  };
  add(program.tensors().parameters);
  job.buffers = add(program.tensors().buffers);
  for (const auto& [name, x] : job.inputs) {
    if (std::count(names.begin(), names.end(), name) == 0)
      refuse("--in ", name, ": ", path, " has no such input or tensor", suggestion(name, names));
  }
  return job;
}

}  // namespace

Job read_job(const Flags& flags) {
  if (flags.operands().size() != 1) {
    refuse("expected one PROGRAM, in quotes, as @FILE or as FILE.safetensors, got ",
           flags.operands().size());
  }
  const std::string& operand = flags.operands()[0];
  const bool is_path = operand.starts_with('@');
  const std::string rest = operand.substr(is_path ? 1 : 0);
  if (absl::EndsWithIgnoreCase(rest, ".safetensors")) return job_in_file(rest, flags);
  return {Script(is_path ? source_in(rest) : Source("the program", rest)),
          read_inputs(flags.all("in"))};
}

}  // namespace twingrad::cli
