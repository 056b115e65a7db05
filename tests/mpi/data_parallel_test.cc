// Both ranks of `mpirun -n 2` run each test.
#include "twingrad/train/mpi/data_parallel.h"

#include "tests/support/device_flag.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

const MPI_Comm kWorld = MPI_COMM_WORLD;

int own_rank() {
  int rank = 0;
  MPI_Comm_rank(kWorld, &rank);
  return rank;
}

TEST(Mpi, BroadcastCopiesEveryDTypeAndStrideFromTheRoot) {
  const int own = own_rank();
  const TensorList tensors = {full({2}, own == 1),
                              full({}, (1LL << 60) + own),
                              full({0}, own),
                              full({2}, own, {kBFloat16}),
                              full({2}, Complex(own, own)),
                              transpose(reshape(arange(4.0), {2, 2}) * own, 0, 1).requires_grad_()};
  mpi::broadcast(tensors, kWorld, {.root = 1});
  EXPECT_TRUE(has_values(cat({tensors[0], tensors[3], imag(tensors[4])}), Values(6, 1)));
  EXPECT_EQ(tensors[1].item<std::int64_t>(), (1LL << 60) + 1);
  EXPECT_TRUE(has_values(tensors[5], {0, 2, 1, 3}));
}

TEST(Mpi, TwoRanksWithUnevenBatchesGiveTheResultOfOneProcess) {
  const auto trained = [](int seed, bool shared, std::int64_t bucket_bytes) {
    manual_seed(seed);
    MLP net({3, 8, 2}, {.activation = tanh});
    net.to(kFloat64);
    if (shared) mpi::broadcast(net, kWorld);
    Adam adam(net.parameters(), {.lr = 0.01});
    manual_seed(7);
    for (int cut = 0; cut <= 10; ++cut) {
      Tensor x = randn({10, 3}, {kFloat64});
      if (shared) x = own_rank() == 0 ? slice(x, 0, 0, cut) : slice(x, 0, cut, 10);
      adam.zero_grad();
      mse_loss(net(x), sin(slice(x, 1, 0, 2))).backward();
      if (shared) mpi::average_gradients(net.parameters(), kWorld, {x.size(0), bucket_bytes});
      adam.step();
    }
    return net.parameters();
  };
  const std::vector<Tensor> alone = trained(0, false, 0);
  for (const std::int64_t bucket_bytes : {1, 100, 1 << 20}) {
    const std::vector<Tensor> together = trained(own_rank(), true, bucket_bytes);
    for (std::size_t i = 0; i < alone.size(); ++i)
      EXPECT_TRUE(is_close(together[i], alone[i], 1e-12, 1e-14));
  }
}

TEST(Mpi, AnUnusedParameterCountsAsZerosUnlessNoRankUsedIt) {
  const Tensor by_one = variable({1}, kFloat16);
  const Tensor by_both = ones({1}, {kComplex128}).requires_grad_();
  const Tensor by_none = variable({1});
  if (own_rank() == 1) set_grad(by_one, tensor({60'000.0}));
  set_grad(by_both, tensor({Complex(4, 4 * own_rank())}));
  mpi::average_gradients({by_one, by_both, by_none}, kWorld, {.weight = own_rank() == 0 ? 3 : 1});
  EXPECT_TRUE(has_values(by_one.grad(), {15'000}));
  EXPECT_TRUE(is_close(by_both.grad(), tensor({Complex(4, 1)})));
  EXPECT_FALSE(by_none.grad().defined());
}

TEST(Mpi, ARankOfWeightZeroIsIgnoredEvenIfItHoldsNan) {
  EXPECT_TRUE(has_values(
      mpi::average(tensor(own_rank() == 0 ? kNan : 5.0), kWorld, {.weight = own_rank()}), {5}));
  EXPECT_FAILS(mpi::average(tensor(1.0), kWorld, {.weight = 0}), kInvalidArgument, "average",
               "every rank");
}

TEST(Mpi, UsesTheCommunicatorThatItIsGiven) {
  EXPECT_TRUE(has_values(mpi::average(full({1 + own_rank()}, 2.0), MPI_COMM_SELF),
                         Values(1 + own_rank(), 2)));
}

TEST(Mpi, RanksThatDisagreeAllFailWithTheDifference) {
  const bool first = own_rank() == 0;
  Linear layer(2, first ? 3 : 4);
  EXPECT_FAILS(mpi::broadcast(layer, kWorld), kShape, "broadcast",
               default_device().is_cpu()
                   ? "rank 0 has bias as float32[3], but rank 1 has bias as float32[4]"
                   : "but rank 1 has bias as float32[4] on cuda");
  const Tensor x = variable({1});
  set_grad(x, tensor({own_rank()}));
  EXPECT_FAILS(mpi::average_gradients(first ? TensorList{x} : TensorList{x, variable({2})}, kWorld),
               kShape, "average_gradients", "nothing more, but rank 1 has parameter 1");
  EXPECT_FAILS(mpi::average_gradients(x, kWorld, {.weight = first ? 1 : -1}), kInvalidArgument,
               "average_gradients", "on rank 1: the weight");
  EXPECT_FAILS(mpi::broadcast(x, kWorld, {.root = own_rank()}), kShape, "broadcast", "the root");
  EXPECT_FAILS(first ? mpi::broadcast(x, kWorld) : mpi::average_gradients(x, kWorld), kShape,
               first ? "broadcast" : "average_gradients", "a call to broadcast");
  EXPECT_TRUE(has_values(x.grad(), {first ? 0.0 : 1.0}));
  EXPECT_TRUE(has_values(mpi::average(x.grad(), kWorld), {0.5}));
}

TEST(Mpi, RefusesAnIntercommunicator) {
  MPI_Comm between = MPI_COMM_NULL;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, kWorld, 1 - own_rank(), 0, &between);
  EXPECT_FAILS(mpi::average(ones({1}), between), kInvalidArgument, "average", "intercommunicator");
  MPI_Comm_free(&between);
}

TEST(Mpi, RanksOnDifferentKindsOfDeviceAllThrow) {
  if (default_device().is_cpu()) GTEST_SKIP() << "needs --device";
  const Tensor x = tensor({own_rank() + 1.0});
  EXPECT_FAILS(mpi::average(own_rank() == 0 ? x : x.to(Device::cpu()), kWorld), kShape, "average",
               "on cuda");
  const TensorList mixed = {x.to(Device::cpu()), x * 2};
  mpi::broadcast(mixed, kWorld);
  EXPECT_TRUE(has_values(mixed[0], {1}));
  EXPECT_TRUE(has_values(mixed[1], {2}));
  EXPECT_TRUE(has_values(mpi::average(x, kWorld), {1.5}));
}

TEST(Mpi, TheManualsCallsWeighEachRankByItsRows) {
  namespace tg = twingrad;
  const MPI_Comm comm = kWorld;
  const int rows_on_this_rank = 1 + 2 * own_rank();
  Linear net(1, 1);
  sum(net(full({1}, 4.0 * own_rank()))).backward();
#include "manual/training_4.inc"
  EXPECT_TRUE(has_values(net.weight.grad(), {3}));
}

}  // namespace
}  // namespace twingrad

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::optional<twingrad::Device> device = twingrad::device_under_test(argc, argv);
  if (!device) return twingrad::kSkipped;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const twingrad::DeviceGuard on_device(*device);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
