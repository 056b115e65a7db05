// A model as data: its tensors, and a program in the language of the `twingrad` command. It is what
// `twingrad.torch.save_program` makes of a PyTorch model:
//
//   Program model = load_program("model.safetensors");
//   Tensor forces = -grad(model(positions, species, edges), positions);
//
// A call runs ordinary ops, so it can be differentiated, transformed, compiled and trained.
// docs/programs.md gives the language and the file format.
#pragma once

#include <concepts>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/train/module.h"

namespace twingrad {
namespace detail::language {
class Script;
}

/// The newest format that `load_program` reads, and the one that `save_program` writes.
inline constexpr int kProgramVersion = 1;

struct ProgramTensors {
  using List = std::vector<std::pair<std::string, Tensor>>;

  /// These are trained, and made to require gradients.
  List parameters{};
  List buffers{};
};

class Program : public Module {
 public:
  /// Each input is declared as "x", "x: float32" or "x: float32[batch, 3]". The code can read the
  /// inputs, the named sizes and the tensors. Its last value is a tensor, or a list of them.
  Program(const std::vector<std::string>& inputs, const std::string& code,
          ProgramTensors tensors = {});

  /// For a program with one output.
  template <std::convertible_to<Value>... Inputs>
  Tensor operator()(const Inputs&... inputs) const {
    return single({Value(inputs)...});
  }
  /// All the outputs, for the inputs in order or by name.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;
  std::vector<Tensor> operator()(std::initializer_list<Tensor> inputs) const;
  std::vector<Tensor> operator()(const NamedTensors& inputs) const;
  std::vector<Tensor> operator()(std::initializer_list<NamedTensors::value_type> inputs) const;
  /// For inputs or outputs of which some are sparse.
  std::vector<Value> on_values(const std::vector<Value>& inputs) const;

  std::vector<std::string> input_names() const;
  void list(Members& members) override;

  const detail::language::Script& script() const { return *script_; }
  const ProgramTensors& tensors() const { return tensors_; }

 private:
  Tensor single(const std::vector<Value>& inputs) const;

  std::shared_ptr<const detail::language::Script> script_;
  ProgramTensors tensors_;
};

/// Checks the whole file, and runs none of its program.
Program load_program(const std::string& path);
void save_program(const std::string& path, const Program& program);

/// Its inputs and tensors as comments, and then its code.
std::string to_string(const Program& program);
std::ostream& operator<<(std::ostream& out, const Program& program);

}  // namespace twingrad
