// Runs a body many times, as a fused program that reads and writes where the caller says.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "twingrad/autograd/compile/record/recorder.h"
#include "twingrad/autograd/compile/run/program.h"
#include "twingrad/autograd/graph/body.h"

namespace twingrad::detail {

/// It serves one thread at a time.
struct BodyProgram {
  /// A buffer of the program that starts so many elements into an argument or a result.
  struct Link {
    compiler::BufferId buffer;
    std::size_t index;
    std::int64_t offset;
    std::int64_t itemsize;
  };

  /// The one that it was made for.
  std::optional<Device> device;
  /// Empty if the body has a custom kernel, or an empty result.
  std::optional<compiler::Program> program;
  compiler::Given given;
  std::vector<Link> arguments;
  std::vector<Link> results;
};

/// Lives inside a `Sealed`.
class BodyRun {
 public:
  /// Contiguous elements, from `offset` on in a contiguous array.
  struct Place {
    const Array* array;
    std::int64_t offset = 0;
  };

  /// All arguments and results are on that device.
  BodyRun(const Body& body, Device device);

  /// No result overlaps another, or an argument.
  void operator()(std::span<const Place> arguments, std::span<const Place> results);
  TensorVector operator()(const TensorVector& arguments);

 private:
  void interpret(std::span<const Place> arguments, std::span<const Place> results) const;

  const Body& body_;
  compiler::Pool<BodyProgram>::Lease own_;
  compiler::Workspace workspace_;
};

}  // namespace twingrad::detail
