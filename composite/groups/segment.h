// Scatter for elements that are grouped already, which needs no sorting. Segments run along the
// last dim of the index or pointers, whose other dims broadcast to the source's. scatter.h
// describes the options and the results.
#pragma once

#include "twingrad/composite/groups/scatter.h"

namespace twingrad {

struct SegmentCooOptions {
  Tensor initial{};
  std::optional<std::int64_t> dim_size{};
};

struct SegmentCooReduceOptions {
  Tensor initial{};
  std::optional<std::int64_t> dim_size{};
  Reduce reduce = Reduce::kSum;
};

struct SegmentCsrOptions {
  Tensor initial{};
};

struct SegmentCsrReduceOptions {
  Tensor initial{};
  Reduce reduce = Reduce::kSum;
};

/// `index` must be sorted.
Tensor segment_coo(const Tensor& src, const Tensor& index,
                   const SegmentCooReduceOptions& options = {});
Tensor segment_sum_coo(const Tensor& src, const Tensor& index,
                       const SegmentCooOptions& options = {});
Tensor segment_add_coo(const Tensor& src, const Tensor& index,
                       const SegmentCooOptions& options = {});
Tensor segment_mean_coo(const Tensor& src, const Tensor& index,
                        const SegmentCooOptions& options = {});
ValuesAndIndices segment_min_coo(const Tensor& src, const Tensor& index,
                                 const SegmentCooOptions& options = {});
ValuesAndIndices segment_max_coo(const Tensor& src, const Tensor& index,
                                 const SegmentCooOptions& options = {});

/// Segment i is the elements from `indptr[i]` to before `indptr[i + 1]`. Those in no segment get
/// gradient 0.
Tensor segment_csr(const Tensor& src, const Tensor& indptr,
                   const SegmentCsrReduceOptions& options = {});
Tensor segment_sum_csr(const Tensor& src, const Tensor& indptr,
                       const SegmentCsrOptions& options = {});
Tensor segment_add_csr(const Tensor& src, const Tensor& indptr,
                       const SegmentCsrOptions& options = {});
Tensor segment_mean_csr(const Tensor& src, const Tensor& indptr,
                        const SegmentCsrOptions& options = {});
ValuesAndIndices segment_min_csr(const Tensor& src, const Tensor& indptr,
                                 const SegmentCsrOptions& options = {});
ValuesAndIndices segment_max_csr(const Tensor& src, const Tensor& indptr,
                                 const SegmentCsrOptions& options = {});

/// The adjoints of the sums: each element gets its segment's value. `gather_csr` gives as many as
/// the last pointer says, with 0 for one in no segment.
Tensor gather_coo(const Tensor& src, const Tensor& index);
Tensor gather_csr(const Tensor& src, const Tensor& indptr);

}  // namespace twingrad
