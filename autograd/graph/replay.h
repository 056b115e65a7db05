// The fused program for a graph's kernels, which a call that needs no tape can run without
// recording them again.
#pragma once

#include <optional>
#include <vector>

#include "twingrad/autograd/compile/record/recorder.h"
#include "twingrad/autograd/graph/equations.h"

namespace twingrad::detail {

/// It serves one graph, and one thread at a time.
class Replay {
 public:
  /// The arguments are contiguous. Empty if the kernels cannot all be put off, or differ from run
  /// to run.
  std::optional<std::vector<Tensor>> run(const Equations& equations,
                                         const std::vector<Tensor>& arguments);

 private:
  /// An input of the program that lies in an argument.
  struct Source {
    std::size_t buffer;
    std::size_t argument;
    std::int64_t offset;
  };

  bool is_current(const Equations& equations, const std::vector<Tensor>& arguments) const;
  void build(const Equations& equations, const std::vector<Tensor>& arguments);
  void transcribe_for(const Equations& equations, const std::vector<Tensor>& arguments);

  bool is_built_ = false;
  std::vector<std::pair<ValueId, Array>> captured_;
  std::vector<Device> devices_;
  compiler::Transcript transcript_;
  std::vector<Source> sources_;
  std::optional<compiler::Program> program_;
  compiler::Workspace workspace_;
  std::vector<Array> kept_;
};

}  // namespace twingrad::detail
