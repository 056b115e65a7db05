#pragma once

#include <iosfwd>
#include <string>

namespace twingrad {
namespace detail {
class Backend;
}

/// Where a tensor's elements live and its kernels run. The default is the CPU.
class Device {
 public:
  constexpr Device() = default;
  /// For a back end other than the CPU's, which must outlive every tensor on it.
  constexpr Device(const detail::Backend& backend, int index) : backend_(&backend), index_(index) {}

  static constexpr Device cpu() { return {}; }

  constexpr bool is_cpu() const { return backend_ == nullptr; }
  constexpr int index() const { return index_; }
  const detail::Backend& backend() const;

  friend constexpr bool operator==(Device, Device) = default;

 private:
  const detail::Backend* backend_ = nullptr;
  int index_ = 0;
};

/// "cpu", or a back end's name and the index.
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace twingrad
