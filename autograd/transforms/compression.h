// The entries of a sparse Jacobian from a few products with vectors, one for each colour.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/sparse_pattern.h"

namespace twingrad::detail {

/// A pattern with its colouring (core/sparse/coloring.h), as arrays on a device.
struct Compression {
  Compression(SparsePattern entries, bool may_go_forward, Device device);

  /// The columns or the rows, with the colour of each.
  struct Side {
    bool is_forward;
    std::int64_t count;
    Array colors;
  };

  SparsePattern pattern;
  Side columns;
  Side rows;
  /// Where each entry lies in the results of all the passes, the forward ones first.
  Array positions;
};

/// The Jacobian of y for x, which are on the tape.
class CompressedJacobian {
 public:
  CompressedJacobian(const Compression& compression, Tensor y, Tensor x, bool create_graph);

  const Tensor& entries() const { return entries_; }

  // Each gives a 0-d bool: whether the Jacobian has an entry outside the pattern.

  /// From one pass, in which cancellation may raise a false alarm.
  Tensor may_lack_an_entry() const;
  /// From a few passes for each colour.
  Tensor lacks_an_entry() const;

 private:
  const Tensor& source_of(bool forward) const { return forward ? x_ : y_; }
  Tensor labels_of(const Compression::Side& side) const;
  Tensor product(const Tensor& v, bool forward, bool recorded) const;
  Tensor passes(const Compression::Side& side, bool create_graph) const;
  Tensor sparse_product(const Tensor& values, const Tensor& v, bool forward) const;
  Tensor excess(const Tensor& v, bool forward) const;

  const Compression& compression_;
  Tensor y_;
  Tensor x_;
  Tensor entries_;
};

}  // namespace twingrad::detail
