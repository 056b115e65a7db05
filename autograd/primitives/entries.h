// Moving the values of stored entries: between patterns, and to and from dense tensors. Positions
// come from patterns, so they are in range and nothing checks them again.
#pragma once

#include <cstdint>
#include <string>

#include "twingrad/autograd/primitives/groups.h"
#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/core/sparse/formats.h"

namespace twingrad::detail {

/// A pair of adjoints along dim 0, for distinct positions. `put_rows` leaves zeros in the other of
/// its `count` rows. Neither adds, so they keep every bit, in any dtype. Positions on the
/// host are copied to the device of `x`.
Tensor take_rows(const Tensor& x, const Array& positions);
Tensor put_rows(const Tensor& x, const Array& positions, std::int64_t count);

/// `make_sparse` with the pattern and layout of `like`.
inline SparseTensor holding(const SparseTensor& like, Tensor values) {
  return make_sparse(like.pattern(), std::move(values), like.layout());
}

/// A user's indices for a pattern, as contiguous int64 on the CPU. An error calls them by `name`.
Array host_indices(const char* name, const Tensor& x);

/// The same storage as a variable of its own, whose gradient leaves out the other uses of `x`.
Tensor alias(const Tensor& x);

/// The entries that agree in these sparse dims.
Groups groups_of(const SparseTensor& s, const Dims& dims);

/// `count` rows, each the sum of the values that have it as their slot. The slots are checked.
Tensor summed_into(const Tensor& values, const Tensor& slots, std::int64_t count);
/// From a value for each of the entries before they were coalesced.
SparseTensor from_entries(const Coalesced& entries, const Tensor& values, Layout layout);
Tensor dense_from(const SparseTensor& s);

/// Refuses two tensors whose entries cannot be paired.
void require_same_dims(const SparseTensor& a, const SparseTensor& b);

/// What `x` holds at the entries of `s`, which broadcasts to the shape of its values. A dense `x`
/// must broadcast to the shape of `s`.
Tensor values_at(const Tensor& x, const SparseTensor& s);
Tensor values_at(const SparseTensor& x, const SparseTensor& s);

/// A cotangent or tangent of either kind, in the form of `like.stored()`. An error calls the two
/// by `name` and `role`.
Tensor stored_like(const Value& like, const Value& vector, const std::string& name,
                   const char* role = "cotangent");

}  // namespace twingrad::detail
