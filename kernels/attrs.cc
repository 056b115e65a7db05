#include "twingrad/kernels/attrs.h"

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail {

void Payload::refuse(const std::type_info& wanted) {
  fail(ErrorCode::kInternal, "the op's attributes hold no ", wanted.name());
}

// The bindings name every field, so a new one does not compile until it is hashed.
std::size_t hash_of(const Attrs& attrs) {
  const auto& [dim, size, dims, shape, windows, dtype, device, exclusive, reverse, wanted,
               payload] = attrs;
  std::size_t code =
      absl::HashOf(dim, size, absl::MakeConstSpan(dims), absl::MakeConstSpan(shape), dtype,
                   device.is_cpu(), device.index(), exclusive, reverse, wanted, payload.address());
  for (const auto& [along, start, length, step] : windows)
    code = absl::HashOf(code, along, start, length, step);
  return code;
}

}  // namespace twingrad::detail
