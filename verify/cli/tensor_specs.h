// How tensors are named on the command line: FILE.npy, FILE.safetensors:KEY, FILE.npz:KEY,
// FILE.mtx, or a literal.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "twingrad/verify/cli/refusal.h"

namespace twingrad::cli {

using Inputs = std::vector<std::pair<std::string, Value>>;

/// Splits NAME=VALUE, or refuses it in the name of `flag`.
std::pair<std::string, std::string> split_assignment(const char* flag, const std::string& spec);

/// A literal is float64, or complex128, unless it has a prefix such as "int64:". `key` is the
/// tensor to prefer in a .safetensors file that is named without one.
Value read_tensor(const std::string& spec, const std::string& key = "");

/// The values of --in, in their order.
Inputs read_inputs(const std::vector<std::string>& specs);
/// Floating and complex ones require gradients.
Variables as_variables(const Inputs& inputs);

/// The values of --out. All files are written beside their targets before any replaces one.
class Outputs {
 public:
  /// Checks the names and extensions, so that a mistake costs no run.
  Outputs(const std::vector<std::string>& specs, const std::vector<std::string>& known_names);

  bool empty() const { return files_.empty(); }
  /// The variables that `write` needs.
  std::set<std::string> names() const;
  void write(const Variables& variables) const;

 private:
  struct File {
    std::string path;
    /// From key to variable. A .npy or .mtx file has the one key "".
    std::map<std::string, std::string> names;
  };

  std::map<std::string, File> files_;  // By canonical path.
};

}  // namespace twingrad::cli
