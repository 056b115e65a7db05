#include "twingrad/core/device.h"

#include <ostream>
#include <utility>

#include "twingrad/core/backend.h"
#include "twingrad/core/fail.h"
#include "twingrad/core/pending.h"

namespace twingrad {
namespace {

constinit thread_local Device chosen;

}  // namespace

const detail::Backend& Device::backend() const {
  return is_cpu() ? detail::cpu_backend() : *backend_;
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : detail::text(device.backend().name(), ":", device.index());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

void synchronize(Device device) {
  const detail::CallScope scope("synchronize");
  detail::PendingWork::run_own();
  device.backend().synchronize(device.index());
}

Device default_device() { return chosen; }

DeviceGuard::DeviceGuard(Device device) : outer_(std::exchange(chosen, device)) {}

DeviceGuard::~DeviceGuard() { chosen = outer_; }

}  // namespace twingrad
