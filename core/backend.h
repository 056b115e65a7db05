#pragma once

#include <cstddef>
#include <string_view>

#include "twingrad/core/device.h"

namespace twingrad::detail {

class Kernel;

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
};

/// Defined in `kernels/cpu/`.
const Backend& cpu_backend();

}  // namespace twingrad::detail
