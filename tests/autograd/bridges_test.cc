#include "tests/support/support.h"
#include "twingrad/autograd/bridges/dlpack.h"
#include "twingrad/autograd/bridges/eigen.h"
#include "twingrad/composite/bridges/eigen_sparse.h"

namespace twingrad {
namespace {

TEST(EigenBridge, SharesMatricesBlocksAndVectorsWithoutACopy) {
  Eigen::MatrixXd m(2, 3);
  m << 1, 2, 3, 4, 5, 6;
  EXPECT_TRUE(has_values(from_eigen(m), {1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(from_eigen(m.row(1)).shape(), Shape{3});
  from_eigen(m.row(1)).mul_(-1);
  EXPECT_TRUE(has_values(from_eigen(m.rightCols(2)), {2, 3, -5, -6}));
  EXPECT_FAILS(from_eigen(std::as_const(m)).zero_(), kNotWritable, "zero_");
}

TEST(EigenBridge, MapsAStridedTensor) {
  const Tensor x = tensor({{1.0F, 2.0F, 3.0F}, {4.0F, 5.0F, 6.0F}});
  to_eigen<float>(transpose(x, 0, 1))(2, 0) = 9;
  EXPECT_EQ(to_eigen<const float>(select(x, 1, 2)).sum(), 15);
  EXPECT_FAILS(to_eigen<float>(ones({1, 1, 1})), kShape, "to_eigen");
  EXPECT_FAILS(to_eigen<float>(broadcast_to(ones({1}), {2})), kInvalidArgument, "to_eigen");
}

TEST(DlpackBridge, SharesStorageAndReleasesItOnce) {
  const std::int64_t before = memory_stats().allocated_bytes;
  for (const DType dtype : {kBool, kInt64, kBFloat16, kFloat16, kComplex64}) {
    const Tensor x = transpose(uniform({20, 3}, dtype, 1, 9), 0, 1);
    const Tensor shared = from_dlpack(to_dlpack(x));
    EXPECT_EQ(to_string(shared), to_string(x));
    shared.zero_();
    EXPECT_FALSE(any(x).item<bool>());
  }
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

TEST(DlpackBridge, ReadsAForeignDescriptionOrLeavesItToItsOwner) {
  float host[] = {0, 1, 2};
  std::int64_t size = 2;
  DLManagedTensor foreign{
      {host, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 4}, nullptr, nullptr};
  EXPECT_TRUE(has_values(from_dlpack(&foreign), {1, 2}));
  foreign.dl_tensor.dtype.code = kDLUInt;
  EXPECT_FAILS(from_dlpack(&foreign), kDType, "from_dlpack");
  EXPECT_FAILS(to_dlpack(from_blob(&std::as_const(host[0]), {1})), kNotWritable, "to_dlpack");
}

TEST(DlpackBridge, TheVersionedFormKeepsATensorReadOnly) {
  float host[] = {1, 2};
  DLManagedTensorVersioned* const fixed =
      to_dlpack_versioned(from_blob(&std::as_const(host[0]), {2}));
  EXPECT_EQ(fixed->flags, 1);
  EXPECT_EQ(fixed->dl_tensor.data, host);
  fixed->version.major = 2;
  EXPECT_FAILS(from_dlpack(fixed), kInvalidArgument, "from_dlpack", "version 2");
  fixed->version.major = 1;
  EXPECT_FAILS(from_dlpack(fixed).zero_(), kNotWritable, "zero_");
  from_dlpack(to_dlpack_versioned(from_blob(host, {2}))).fill_(3);
  EXPECT_EQ(host[1], 3);
}

TEST(EigenBridge, SparseMatricesCopyBothWays) {
  Eigen::SparseMatrix<double> uncompressed(2, 3);
  uncompressed.insert(1, 0) = 4;
  uncompressed.insert(0, 2) = 5;
  uncompressed.insert(1, 1) = 0;
  const SparseTensor s = from_eigen(uncompressed);
  EXPECT_TRUE(has_values(indices(s), {0, 1, 1, 2, 0, 1}));
  EXPECT_TRUE(has_values(values(s), {5, 4, 0}));
  EXPECT_TRUE(has_values(crow_indices(from_eigen(uncompressed.transpose())), {0, 1, 2, 3}));

  const Eigen::SparseMatrix<float> back = to_eigen<float>(s * 2);
  EXPECT_EQ(back.nonZeros(), 3);
  EXPECT_EQ(back.coeff(0, 2), 10);
  EXPECT_EQ((to_eigen<double, Eigen::RowMajor, std::int64_t>(s).coeff(1, 0)), 4);
  EXPECT_FAILS(to_eigen<float>(to_sparse_coo(ones({2}))), kShape, "to_eigen");
  EXPECT_FAILS(to_eigen<float>(sparse_coo(indices(s), values(s), {2, 1LL << 40})), kOverflow,
               "to_eigen", "index type");
}

}  // namespace
}  // namespace twingrad
