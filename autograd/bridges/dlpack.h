// Zero-copy exchange with PyTorch, JAX, NumPy and others through DLPack. Including this needs
// DLPack's header; `twingrad.h` does not.
#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <memory>

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/error.h"

namespace twingrad {
namespace detail {

// In the order of `DType`. Older headers have no name for 6, which is bool.
inline constexpr std::array<std::uint8_t, 9> kDlpackCodes = {
    6, kDLInt, kDLInt, kDLFloat, kDLBfloat, kDLFloat, kDLFloat, kDLComplex, kDLComplex};

inline DLDevice dlpack_device(Device device) {
  return {device.is_cpu() ? kDLCPU : kDLCUDA, device.index()};
}

}  // namespace detail

/// The receiver owns the result, and calls its deleter. A read-only tensor is refused, since the
/// receiver could not be told. This waits for the device, so any stream may use the result.
inline DLManagedTensor* to_dlpack(const Tensor& x) {
  struct Export {
    Tensor tensor;
    Shape shape;
    Shape strides;
    DLManagedTensor managed{};
  };
  auto owner = std::make_unique<Export>(Export{x.detach(), x.shape(), x.strides()});
  DLTensor& out = owner->managed.dl_tensor;
  out.data = detail::writable_address("to_dlpack", x);
  out.device = detail::dlpack_device(x.device());
  synchronize(x.device());
  out.ndim = static_cast<int>(x.dim());
  out.dtype = {detail::kDlpackCodes[static_cast<std::size_t>(x.dtype())],
               static_cast<std::uint8_t>(8 * itemsize(x.dtype())), 1};
  out.shape = owner->shape.data();
  out.strides = owner->strides.data();
  owner->managed.manager_ctx = owner.get();
  owner->managed.deleter = [](DLManagedTensor* self) {
    delete static_cast<Export*>(self->manager_ctx);
  };
  return &owner.release()->managed;
}

/// Takes over `managed`, unless it throws. For a GPU's memory, name it: `Device::cuda(device_id)`.
/// The work that fills the memory must be done, or on the stream that twingrad uses.
inline Tensor from_dlpack(DLManagedTensor* managed, Device device = Device::cpu()) {
  if (managed == nullptr || managed->dl_tensor.ndim < 0) {
    throw Error(ErrorCode::kInvalidArgument, "from_dlpack: got a null pointer or a negative rank");
  }
  const DLTensor& in = managed->dl_tensor;
  const DLDeviceType type = in.device.device_type;
  if (device.is_cpu() ? type != kDLCPU && type != kDLCUDAHost
                      : type != kDLCUDA || in.device.device_id != device.index()) {
    throw Error(
        ErrorCode::kDevice,
        "from_dlpack: the memory is not on " + to_string(device) +
            (type == kDLCUDA ? "; pass Device::cuda(" + std::to_string(in.device.device_id) + ")"
                             : ""));
  }
  for (std::size_t i = 0; i < detail::kDlpackCodes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (in.dtype.code != detail::kDlpackCodes[i] || in.dtype.bits != 8 * itemsize(dtype) ||
        in.dtype.lanes != 1) {
      continue;
    }
    Shape shape;
    shape.append(in.shape, in.shape + in.ndim);
    BlobOptions options{.device = device, .deleter = [managed](void* /*data*/) {
                          if (managed->deleter != nullptr) managed->deleter(managed);
                        }};
    if (in.strides != nullptr) options.strides.append(in.strides, in.strides + in.ndim);
    return detail::borrow_blob(static_cast<char*>(in.data) + in.byte_offset, dtype, false, shape,
                               options);
  }
  throw Error(ErrorCode::kDType, "from_dlpack: twingrad has no dtype for code " +
                                     std::to_string(in.dtype.code) + " with " +
                                     std::to_string(in.dtype.bits) + " bits");
}

}  // namespace twingrad
