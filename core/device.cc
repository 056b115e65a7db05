#include "twingrad/core/device.h"

#include <ostream>

#include "twingrad/core/backend.h"
#include "twingrad/core/fail.h"

namespace twingrad {

const detail::Backend& Device::backend() const {
  return is_cpu() ? detail::cpu_backend() : *backend_;
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : detail::text(device.backend().name(), ":", device.index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

}  // namespace twingrad
