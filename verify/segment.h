// The checks lay the numbers of several tensors end to end. A segment is one tensor's share.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "twingrad/autograd/observe/rounding.h"

namespace twingrad::detail {

struct Segment {
  std::size_t size() const { return end - begin; }
  /// The numbers in one element.
  std::size_t parts() const { return is_complex(dtype) ? 2 : 1; }
  std::span<const double> of(const Numbers& all) const { return {all.data() + begin, size()}; }

  std::size_t begin;
  std::size_t end;
  Shape shape;
  DType dtype;
};

using Segments = std::vector<Segment>;

inline Segments segments_of(const std::vector<Tensor>& tensors) {
  Segments segments;
  for (const Tensor& x : tensors) {
    const std::size_t begin = segments.empty() ? 0 : segments.back().end;
    Segment& segment = segments.emplace_back(Segment{begin, begin, x.shape(), x.dtype()});
    segment.end += x.numel() * segment.parts();
  }
  return segments;
}

/// The position of the segment that holds number i.
inline std::size_t segment_at(const Segments& segments, std::size_t i) {
  const auto is_before = [i](const Segment& segment) { return segment.end <= i; };
  return std::partition_point(segments.begin(), segments.end(), is_before) - segments.begin();
}

}  // namespace twingrad::detail
