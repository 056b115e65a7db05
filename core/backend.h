#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "twingrad/core/device.h"

namespace twingrad::detail {

class FusedKernel;
class Kernel;
struct FusedGroup;

/// What a kind of device provides. Nothing above `kernels/` touches device memory except through
/// it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  virtual void* allocate(std::size_t bytes, int index) const = 0;
  virtual void deallocate(void* block, std::size_t bytes, int index) const noexcept = 0;
  /// Either side may be host memory.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;
  /// Null if this back end has no kernel for the op.
  virtual const Kernel* find_kernel(std::string_view op) const = 0;

  /// Makes one kernel of a group. Null if this back end runs every op by itself.
  using Fuser = std::shared_ptr<const FusedKernel> (*)(const FusedGroup& group);
  virtual Fuser fuser() const { return nullptr; }
};

/// Defined in `kernels/cpu/`.
const Backend& cpu_backend();

}  // namespace twingrad::detail
