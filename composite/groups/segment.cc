#include "twingrad/composite/groups/segment.h"

#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/groups/grouped.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

int64_t last_dim(const Tensor& index) {
  if (index.dim() == 0)
    fail(ErrorCode::kShape, "segments need an index or pointers of rank 1 or more");
  return index.dim() - 1;
}

Grouped coo(const Tensor& src, const Tensor& index, const SegmentCooOptions& options) {
  return Grouped::by_index(Groups::by_sorted_index, src, index, last_dim(index), options.dim_size,
                           options.initial);
}

// No pointers mean no segments, as one pointer does.
Tensor at_least_one(const Tensor& indptr) {
  return indptr.size(last_dim(indptr)) > 0 ? indptr : pad(indptr, {0, 1});
}

Grouped csr(const Tensor& src, const Tensor& indptr, const SegmentCsrOptions& options) {
  return Grouped::by_pointers(src, at_least_one(indptr), options.initial);
}

Reduce checked(Reduce how) {
  if (how == Reduce::kMul)
    fail(ErrorCode::kInvalidArgument, "segments have no product; use scatter_mul");
  return how;
}

Tensor spread(const Tensor& src, const Arrangement& arrangement, const Groups& groups,
              int64_t length) {
  const Tensor rows = groups.spread(arrangement.to_rows(accumulable(src)));
  return cast(arrangement.from_rows(rows, length), src.dtype());
}

template <auto Segment>
Op coo_row(const char* name, DTypeSet dtypes) {
  return {.name = name,
          .function = {"src, index, initial=None, dim_size=None",
                       bind([](const Tensor& src, const Tensor& index, const MaybeTensor& initial,
                               MaybeSize size) {
                         return as_argument(Segment(src, index, {initial, size}));
                       })},
          .dtypes = dtypes};
}

template <auto Segment>
Op csr_row(const char* name, DTypeSet dtypes) {
  return {.name = name,
          .function = {"src, indptr, initial=None", bind([](const Tensor& src, const Tensor& indptr,
                                                            const MaybeTensor& initial) {
                         return as_argument(Segment(src, indptr, {initial}));
                       })},
          .dtypes = dtypes};
}

}  // namespace

Tensor segment_coo(const Tensor& src, const Tensor& index, const SegmentCooReduceOptions& options) {
  const CallScope scope("segment_coo");
  return coo(src, index, {options.initial, options.dim_size}).reduce(checked(options.reduce));
}

Tensor segment_sum_coo(const Tensor& src, const Tensor& index, const SegmentCooOptions& options) {
  const CallScope scope("segment_sum_coo");
  return coo(src, index, options).reduce(Reduce::kSum);
}

Tensor segment_add_coo(const Tensor& src, const Tensor& index, const SegmentCooOptions& options) {
  const CallScope scope("segment_add_coo");
  return coo(src, index, options).reduce(Reduce::kSum);
}

Tensor segment_mean_coo(const Tensor& src, const Tensor& index, const SegmentCooOptions& options) {
  const CallScope scope("segment_mean_coo");
  return coo(src, index, options).reduce(Reduce::kMean);
}

ValuesAndIndices segment_min_coo(const Tensor& src, const Tensor& index,
                                 const SegmentCooOptions& options) {
  const CallScope scope("segment_min_coo");
  return coo(src, index, options).extreme(false);
}

ValuesAndIndices segment_max_coo(const Tensor& src, const Tensor& index,
                                 const SegmentCooOptions& options) {
  const CallScope scope("segment_max_coo");
  return coo(src, index, options).extreme(true);
}

Tensor segment_csr(const Tensor& src, const Tensor& indptr,
                   const SegmentCsrReduceOptions& options) {
  const CallScope scope("segment_csr");
  return csr(src, indptr, {options.initial}).reduce(checked(options.reduce));
}

Tensor segment_sum_csr(const Tensor& src, const Tensor& indptr, const SegmentCsrOptions& options) {
  const CallScope scope("segment_sum_csr");
  return csr(src, indptr, options).reduce(Reduce::kSum);
}

Tensor segment_add_csr(const Tensor& src, const Tensor& indptr, const SegmentCsrOptions& options) {
  const CallScope scope("segment_add_csr");
  return csr(src, indptr, options).reduce(Reduce::kSum);
}

Tensor segment_mean_csr(const Tensor& src, const Tensor& indptr, const SegmentCsrOptions& options) {
  const CallScope scope("segment_mean_csr");
  return csr(src, indptr, options).reduce(Reduce::kMean);
}

ValuesAndIndices segment_min_csr(const Tensor& src, const Tensor& indptr,
                                 const SegmentCsrOptions& options) {
  const CallScope scope("segment_min_csr");
  return csr(src, indptr, options).extreme(false);
}

ValuesAndIndices segment_max_csr(const Tensor& src, const Tensor& indptr,
                                 const SegmentCsrOptions& options) {
  const CallScope scope("segment_max_csr");
  return csr(src, indptr, options).extreme(true);
}

Tensor gather_coo(const Tensor& src, const Tensor& index) {
  const CallScope scope("gather_coo");
  const Arrangement arrangement(src.shape(), index, last_dim(index));
  const int64_t length = index.size(-1);
  return spread(
      src, arrangement,
      Groups::by_sorted_index(arrangement.lines(index, length), src.size(arrangement.dim())),
      length);
}

Tensor gather_csr(const Tensor& src, const Tensor& indptr) {
  const CallScope scope("gather_csr");
  if (indptr.size(last_dim(indptr)) == 0) return gather_csr(src, at_least_one(indptr));
  const Arrangement arrangement(src.shape(), indptr, last_dim(indptr));
  const int64_t pointers = indptr.size(-1);
  if (pointers != src.size(arrangement.dim()) + 1) {
    fail(ErrorCode::kShape, "a source of shape ", src.shape(), " needs ",
         src.size(arrangement.dim()) + 1, " pointers, got ", pointers);
  }
  const int64_t length = std::max<int64_t>(size_for(indptr, {}) - 1, 0);
  return spread(src, arrangement, Groups::by_pointers(arrangement.lines(indptr, pointers), length),
                length);
}

Ops detail::segment_ops() {
  return {
      {.name = "segment_coo",
       .function = {"src, index, initial=None, dim_size=None, reduce=\"sum\"",
                    bind([](const Tensor& src, const Tensor& index, const MaybeTensor& initial,
                            MaybeSize size, const std::string& reduce) {
                      return segment_coo(src, index, {initial, size, reduce_named(reduce)});
                    })},
       .dtypes = kNumbers},
      {.name = "segment_csr",
       .function = {"src, indptr, initial=None, reduce=\"sum\"",
                    bind([](const Tensor& src, const Tensor& indptr, const MaybeTensor& initial,
                            const std::string& reduce) {
                      return segment_csr(src, indptr, {initial, reduce_named(reduce)});
                    })},
       .dtypes = kNumbers},
      coo_row<segment_sum_coo>("segment_sum_coo", kNumbers),
      coo_row<segment_add_coo>("segment_add_coo", kNumbers),
      coo_row<segment_mean_coo>("segment_mean_coo", kNumbers),
      coo_row<segment_min_coo>("segment_min_coo", kReals),
      coo_row<segment_max_coo>("segment_max_coo", kReals),
      csr_row<segment_sum_csr>("segment_sum_csr", kNumbers),
      csr_row<segment_add_csr>("segment_add_csr", kNumbers),
      csr_row<segment_mean_csr>("segment_mean_csr", kNumbers),
      csr_row<segment_min_csr>("segment_min_csr", kReals),
      csr_row<segment_max_csr>("segment_max_csr", kReals),
      {.name = "gather_coo", .function = {"src, index", bind<gather_coo>()}},
      {.name = "gather_csr", .function = {"src, indptr", bind<gather_csr>()}},
  };
}

}  // namespace twingrad
