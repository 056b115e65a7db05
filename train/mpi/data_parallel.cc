#include "twingrad/train/mpi/data_parallel.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/deferral.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/train/mpi/agreement.h"
#include "twingrad/train/mpi/team.h"
#include "twingrad/train/optim/gradients.h"
#include "twingrad/train/optim/optimizer.h"
#include "twingrad/train/parameters.h"

namespace twingrad::mpi {

using namespace detail;
using std::int64_t;

namespace {

constexpr const char* kTalkOutside = "talk to the other ranks between compiled calls";

using Named = std::vector<std::pair<std::string, Tensor>>;

Named numbered(const char* role, const TensorList& tensors) {
  Named named;
  for (const Tensor& x : tensors) named.emplace_back(text(role, " ", named.size()), x);
  return named;
}

std::string described(const std::string& name, const Tensor& x) {
  return text(name, " as ", x.dtype(), x.shape(),
              x.device().is_cpu() ? "" : text(" on ", x.device().backend().name()));
}

// Room for many tensors in one flat array for each dtype, since a message costs more than a copy.
class Buckets {
 public:
  Buckets() = default;
  /// Zeros. Half types travel as float32. If any tensor is on a GPU, they all pass through that.
  explicit Buckets(const std::vector<Tensor>& like) {
    std::map<DType, int64_t> sizes;
    for (const Tensor& x : like) {
      if (device_.is_cpu()) device_ = x.device();
      if (x.device() != device_ && !x.device().is_cpu())
        fail(ErrorCode::kDevice, "a rank can use only one GPU, got ", device_, " and ", x.device());
      sizes[compute_type(x.dtype())] += x.numel();
    }
    for (auto& [dtype, size] : sizes)
      flat_[dtype] = zeros({std::exchange(size, 0)}, {dtype, device_});
    for (const Tensor& x : like) {
      const DType dtype = compute_type(x.dtype());
      parts_.push_back(reshape(narrow(flat_[dtype], 0, sizes[dtype], x.numel()), x.shape()));
      sizes[dtype] += x.numel();
    }
  }

  const Tensor& operator[](std::size_t i) const { return parts_[i]; }

  void broadcast(int root, MPI_Comm comm) const {
    if (!device_.is_cpu())
      return in_team(comm, [root](const Team& team, const Array& x) { team.broadcast(x, root); });
    in_pieces(AverageOptions().bucket_bytes,
              [&](DType dtype, void* at, int count, MPI_Request* request) {
                return MPI_Ibcast(at, count * static_cast<int>(itemsize(dtype)), MPI_BYTE, root,
                                  comm, request);
              });
  }

  /// The sum over the ranks of each one's values times its `share`.
  void mix(double share, int64_t bucket_bytes, MPI_Comm comm) const {
    for (const auto& [dtype, flat] : flat_) flat.mul_(share);
    if (!device_.is_cpu()) return in_team(comm, &Team::sum);
    in_pieces(bucket_bytes, [&](DType dtype, void* at, int count, MPI_Request* request) {
      return MPI_Iallreduce(MPI_IN_PLACE, at, count, dtype == kFloat32 ? MPI_FLOAT : MPI_DOUBLE,
                            MPI_SUM, comm, request);
    });
  }

 private:
  void in_team(MPI_Comm comm, const std::function<void(const Team&, const Array&)>& send) const {
    const Team& team = team_for(comm, device_);
    for (const auto& [dtype, flat] : flat_) {
      if (flat.numel() > 0) send(team, array_of(flat));
    }
  }

  // A few pieces travel at once. MPI counts in int, and sees a complex number as two real ones.
  template <class Start>
  void in_pieces(int64_t bytes, const Start& start) const {
    constexpr int kInFlight = 4;
    MPI_Request requests[kInFlight];
    std::fill_n(requests, kInFlight, MPI_REQUEST_NULL);
    int64_t started = 0;
    for (const auto& [dtype, flat] : flat_) {
      const int64_t item = itemsize(real_type(dtype));
      const int64_t total = flat.numel() * itemsize(dtype) / item;
      const int64_t piece =
          std::clamp<int64_t>(bytes, item, std::numeric_limits<int>::max()) / item;
      for (int64_t done = 0; done < total; done += piece) {
        MPI_Request* const request = &requests[started++ % kInFlight];
        require_success(MPI_Wait(request, MPI_STATUS_IGNORE));
        require_success(start(real_type(dtype), array_of(flat).bytes() + done * item,
                              static_cast<int>(std::min(piece, total - done)), request));
      }
    }
    require_success(MPI_Waitall(kInFlight, requests, MPI_STATUSES_IGNORE));
  }

  Device device_;
  std::map<DType, Tensor> flat_;
  std::vector<Tensor> parts_;
};

// Tells whether this rank received.
bool broadcast_named(const std::function<Named()>& list, MPI_Comm comm, int root) {
  const CallScope scope("broadcast");
  refuse_in_capture(kTalkOutside);
  const DeferralGuard at_once(nullptr);
  const NoGradGuard no_grad;
  std::vector<Tensor> tensors;
  Buckets buckets;
  int rank = 0;
  agree(comm, [&] {
    int size = 0;
    require_success(MPI_Comm_size(comm, &size));
    require_success(MPI_Comm_rank(comm, &rank));
    if (root < 0 || root >= size)
      fail(ErrorCode::kIndex, "the root is ", root, " among ", size, " ranks");
    Proposal proposal{{text("the root ", root)}};
    for (const auto& [name, x] : list()) {
      proposal.terms.push_back(described(name, tensors.emplace_back(x)));
      if (rank != root && !array_of(x).is_writable()) {
        fail(ErrorCode::kNotWritable, name, " is read-only or broadcast");
      }
    }
    buckets = Buckets(tensors);
    for (std::size_t i = 0; rank == root && i < tensors.size(); ++i) buckets[i].copy_(tensors[i]);
    return proposal;
  });
  buckets.broadcast(root, comm);
  for (std::size_t i = 0; rank != root && i < tensors.size(); ++i) tensors[i].copy_(buckets[i]);
  return rank != root;
}

Proposal proposal_for(const AverageOptions& options) {
  require_nonnegative("the weight", options.weight.real());
  if (options.bucket_bytes < 1) fail(ErrorCode::kInvalidArgument, "bucket_bytes must be positive");
  return {{text("bucket_bytes ", options.bucket_bytes)}, options.weight.real()};
}

double share_of(const AverageOptions& options, double total) {
  if (total == 0) fail(ErrorCode::kInvalidArgument, "every rank has weight 0");
  return options.weight.real() / total;
}

}  // namespace

void broadcast(const TensorList& tensors, MPI_Comm comm, const BroadcastOptions& options) {
  broadcast_named([&] { return numbered("tensor", tensors); }, comm, options.root);
}

// The module's tensors are written in place, but only a load puts its numbers back.
void broadcast(Module& module, MPI_Comm comm, const BroadcastOptions& options) {
  NamedTensors state;
  const auto list = [&] {
    state = module.state_dict();
    return Named(state.begin(), state.end());
  };
  if (broadcast_named(list, comm, options.root)) module.load_state_dict(state);
}

void average_gradients(const TensorList& parameters, MPI_Comm comm, const AverageOptions& options) {
  const CallScope scope("average_gradients");
  refuse_in_capture(kTalkOutside);
  const DeferralGuard at_once(nullptr);
  const NoGradGuard no_grad;
  std::vector<Tensor> trained;
  std::vector<int> used;
  Buckets buckets;
  const double total = agree(comm, [&] {
    Proposal proposal = proposal_for(options);
    for (const auto& [name, x] : numbered("parameter", parameters)) {
      proposal.terms.push_back(text(described(name, x), x.requires_grad() ? "" : ", frozen"));
      if (!x.is_leaf()) fail(ErrorCode::kNoGradient, name, " is not a leaf");
      if (x.requires_grad()) trained.push_back(x);
    }
    buckets = Buckets(trained);
    for (const Tensor& x : trained) {
      const bool counts = x.grad().defined() && proposal.weight > 0;
      if (counts) buckets[used.size()].copy_(x.grad());
      used.push_back(counts ? 1 : 0);
    }
    return proposal;
  });
  buckets.mix(share_of(options, total), options.bucket_bytes, comm);
  require_success(MPI_Allreduce(MPI_IN_PLACE, used.data(), static_cast<int>(used.size()), MPI_INT,
                                MPI_MAX, comm));
  for (std::size_t i = 0; i < trained.size(); ++i) {
    trained[i].zero_grad();
    if (used[i] != 0) set_grad(trained[i], buckets[i]);
  }
}

Tensor average(const Tensor& x, MPI_Comm comm, const AverageOptions& options) {
  const CallScope scope("average");
  refuse_in_capture(kTalkOutside);
  const DeferralGuard at_once(nullptr);
  const NoGradGuard no_grad;
  Buckets buckets;
  const double total = agree(comm, [&] {
    Proposal proposal = proposal_for(options);
    proposal.terms.push_back(described("the tensor", x));
    require_dtype(x.dtype(), kInexact);
    buckets = Buckets({x});
    if (proposal.weight > 0) buckets[0].copy_(x);
    return proposal;
  });
  buckets.mix(share_of(options, total), options.bucket_bytes, comm);
  return cast(buckets[0], x.dtype());
}

}  // namespace twingrad::mpi
