// Whatever a checkpoint holds, such as a module or an optimizer, is `Stateful`. One function lists
// its state, and serves for saving and for loading:
//
//   void exchange(StateExchange& state) override { state.number("best_loss", best_loss_); }
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "twingrad/autograd/files.h"

namespace twingrad {

namespace detail {
struct StateLedger;
}

class StateExchange;

struct LoadOptions {
  /// Whether a missing or unexpected name is an error. If not, a module keeps the tensors that have
  /// no name in the state.
  bool strict = true;
};

/// The names that a load which is not strict passed over.
struct LoadReport {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

class Stateful {
 public:
  virtual ~Stateful() = default;

  /// The tensors share their storage with this object's.
  NamedTensors state_dict() const;
  /// Values are converted to the dtypes that they replace, and must fit them. If this throws,
  /// nothing has changed.
  LoadReport load_state_dict(const NamedTensors& state, const LoadOptions& options = {});

  /// Must change nothing itself: in a load, `state` does that once every part has been checked.
  virtual void exchange(StateExchange& state) = 0;

 protected:
  Stateful() = default;
  Stateful(const Stateful&) = default;
  Stateful& operator=(const Stateful&) = default;
};

/// A save or a load in progress. Each call names one piece of state, and returns the value that the
/// piece will have afterwards. The references must stay valid until the load ends.
class StateExchange {
 public:
  explicit StateExchange(detail::StateLedger& ledger) : ledger_(ledger) {}

  bool is_loading() const;
  /// For a piece that may be absent: whether a load has it, or else `now`.
  bool has(const std::string& name, bool now) const;

  double number(const std::string& name, double& live);
  bool flag(const std::string& name, bool& live);
  /// From 0 to `most`.
  std::int64_t count(const std::string& name, std::int64_t& live,
                     std::int64_t most = std::numeric_limits<std::int64_t>::max() / 2);
  /// The same for a count that is no member, such as the length of a list.
  std::int64_t length(const std::string& name, std::int64_t now, std::int64_t most);
  /// A load refuses state that was saved under another kind, such as "Adam" for "AdamW".
  void kind(const std::string& name);
  /// A load refuses a file in which this has another value. `what` is what the value counts.
  void constant(const std::string& name, std::int64_t value, const std::string& what);

  /// A load writes into the tensor, which keeps its shape and dtype.
  void in_place(const std::string& name, const Tensor& live);
  /// Says which tensor some state is about. If another part stores that tensor, a load refuses to
  /// give the state to a different one.
  void belongs_to(const std::string& name, const Tensor& owner);
  /// For a tensor that may not exist yet. A load returns one of this shape and dtype, with storage
  /// of its own, for the caller to put in place with `on_commit`. It is on the device that it was
  /// given on. A save stores `now`.
  Tensor fresh(const std::string& name, const Tensor& now, const Shape& shape, DType dtype);
  /// Runs `change` when a load has passed all its checks. It should not throw.
  void on_commit(std::function<void()> change);

  /// Lists another object's state, under "`name`.".
  void part(const std::string& name, Stateful& other);

 private:
  detail::StateLedger& ledger_;
};

}  // namespace twingrad
