#pragma once

#include <cstdint>
#include <memory>

#include "twingrad/core/shape.h"

namespace twingrad {
namespace detail {
class Pattern;
}  // namespace detail

/// Where a sparse tensor stores entries: distinct coordinates in row-major order. It never changes,
/// so copies share it, along with the groupings and transposes that ops have worked out for it.
class SparsePattern {
 public:
  SparsePattern() = default;

  bool defined() const { return impl_ != nullptr; }
  /// Of the sparse dims alone. Its product may exceed int64.
  const Shape& shape() const;
  std::int64_t nnz() const;

  /// Whether the shapes and coordinates are equal.
  bool operator==(const SparsePattern& other) const;

 private:
  friend class detail::Pattern;

  std::shared_ptr<const detail::Pattern> impl_;
};

}  // namespace twingrad
