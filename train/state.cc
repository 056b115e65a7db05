#include "twingrad/train/state.h"

#include <map>
#include <set>
#include <utility>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/composite/statistics.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/io/file.h"
#include "twingrad/core/runtime/threads.h"
#include "twingrad/train/state_transfer.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// Rounding is no loss here, but leaving the range is.
bool overflows(const Tensor& stored, const Tensor& converted) {
  return any(is_differentiable(converted.dtype()) ? isfinite(stored) != isfinite(converted)
                                                  : stored != converted)
      .item<bool>();
}

bool differ(const Tensor& a, const Tensor& b) {
  return any(where(a == a, a != b, b == b))
      .item<bool>();  // NOLINT(misc-redundant-expression): NaN.
}

}  // namespace

struct detail::StateLedger {
  template <class... Parts>
  [[noreturn]] void refuse(ErrorCode code, const Parts&... parts) const {
    fail(code, source, source.empty() ? "" : ": ", parts...);
  }

  Tensor take(const std::string& name, const Shape& shape, DType dtype);
  void put(const std::string& name, const Tensor& x);
  template <class T>
  T scalar(const std::string& name, T now);
  void put_owners();
  void check_owners();
  LoadReport commit();

  bool loading = false;
  LoadOptions options{};
  std::string source{};
  NamedTensors tensors{};
  ListMore more{};
  std::string prefix{};
  std::set<std::string> used{};
  /// Tensors to write in place: the first name and value of each that was found, and the names of
  /// those that were not.
  std::map<const void*, std::pair<std::string, Tensor>> present{};
  std::vector<std::pair<std::string, const void*>> absent{};
  /// The tensor under each name of `in_place`, and under each stem of `belongs_to`.
  std::map<std::string, const void*> named{};
  std::vector<std::pair<std::string, const void*>> owners{};
  std::vector<std::function<void()>> changes{};
};

void StateLedger::put(const std::string& name, const Tensor& x) {
  if (tensors.emplace(prefix + name, x.detach()).second) return;
  refuse(ErrorCode::kInvalidArgument, "two pieces of state are named ", excerpt(prefix + name));
}

// A copy, because the stored tensor may be one that this load is about to overwrite.
Tensor StateLedger::take(const std::string& name, const Shape& shape, DType dtype) {
  const std::string key = prefix + name;
  const auto found = tensors.find(key);
  if (found == tensors.end()) refuse(ErrorCode::kInvalidArgument, "missing ", excerpt(key));
  const Tensor x = found->second.detach();
  if (x.shape() != shape) {
    refuse(ErrorCode::kShape, excerpt(key), " has shape ", x.shape(), ", but ", shape,
           " is needed");
  }
  if (detail::kind(x.dtype()) > detail::kind(dtype)) {
    refuse(ErrorCode::kDType, excerpt(key), " is ", x.dtype(), ", which does not fit ", dtype);
  }
  used.insert(key);
  if (x.dtype() == dtype) return clone(x);
  Tensor converted = cast(x, dtype);
  if (overflows(x, converted))
    refuse(ErrorCode::kDType, excerpt(key), " holds a number that is too large for ", dtype);
  return converted;
}

template <class T>
T StateLedger::scalar(const std::string& name, T now) {
  if (loading) return take(name, {}, dtype_of<T>()).template item<T>();
  put(name, tensor(now, {.device = Device::cpu()}));
  return now;
}

// Like a kind, an owner is part of a name.
void StateLedger::put_owners() {
  std::map<const void*, std::string> names;
  for (const auto& [name, id] : named) names.emplace(id, name);
  for (const auto& [stem, id] : owners) {
    if (names.contains(id)) scalar(stem + names[id], true);
  }
}

void StateLedger::check_owners() {
  for (const auto& [stem, id] : owners) {
    const auto found = tensors.lower_bound(stem);
    if (found == tensors.end() || !found->first.starts_with(stem)) continue;
    used.insert(found->first);
    const auto owner = named.find(found->first.substr(stem.size()));
    if (owner == named.end() || owner->second == id || !present.contains(id)) continue;
    refuse(ErrorCode::kInvalidArgument, "the state in ", excerpt(found->first), " would go to ",
           excerpt(present[id].first),
           "; list the parameters in the order that they had when saved");
  }
}

LoadReport StateLedger::commit() {
  check_owners();
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  for (const auto& [name, id] : absent) {
    if (!present.contains(id)) missing.push_back(name);
  }
  for (const auto& [name, x] : tensors) {
    if (!used.contains(name)) unexpected.push_back(name);
  }
  if (options.strict && !(missing.empty() && unexpected.empty())) {
    refuse(ErrorCode::kInvalidArgument, missing.empty() ? "" : "missing " + excerpts(missing),
           missing.empty() || unexpected.empty() ? "" : "; ",
           unexpected.empty() ? "" : "unexpected " + excerpts(unexpected));
  }
  // Copies between equal dtypes on this thread allocate nothing, and so cannot fail halfway.
  const NoGradGuard no_grad;
  const ThreadsGuard one_thread(1);
  for (const auto& change : std::exchange(changes, {})) change();
  return {std::move(missing), std::move(unexpected)};
}

NamedTensors detail::save_state(ListState list, ListMore more) {
  StateLedger ledger{.more = std::move(more)};
  StateExchange state(ledger);
  list(state);
  ledger.put_owners();
  return std::move(ledger.tensors);
}

LoadReport detail::load_state(NamedTensors stored, const LoadOptions& options, std::string source,
                              ListState list, ListMore more) {
  StateLedger ledger{true, options, std::move(source), std::move(stored), std::move(more)};
  StateExchange state(ledger);
  list(state);
  return ledger.commit();
}

// A save changes nothing, so the cast is safe.
NamedTensors Stateful::state_dict() const {
  const CallScope scope("state_dict");
  return save_state([&](StateExchange& state) { const_cast<Stateful*>(this)->exchange(state); });
}

LoadReport Stateful::load_state_dict(const NamedTensors& state, const LoadOptions& options) {
  const CallScope scope("load_state_dict");
  return load_state(state, options, "", [&](StateExchange& load) { exchange(load); });
}

bool StateExchange::is_loading() const { return ledger_.loading; }

bool StateExchange::has(const std::string& name, bool now) const {
  return ledger_.loading ? ledger_.tensors.contains(ledger_.prefix + name) : now;
}

double StateExchange::number(const std::string& name, double& live) {
  const double value = ledger_.scalar(name, live);
  on_commit([&live, value] { live = value; });
  return value;
}

bool StateExchange::flag(const std::string& name, bool& live) {
  const bool value = ledger_.scalar(name, live);
  on_commit([&live, value] { live = value; });
  return value;
}

int64_t StateExchange::count(const std::string& name, int64_t& live, int64_t most) {
  const int64_t value = length(name, live, most);
  on_commit([&live, value] { live = value; });
  return value;
}

int64_t StateExchange::length(const std::string& name, int64_t now, int64_t most) {
  const int64_t value = ledger_.scalar(name, now);
  if (value >= 0 && value <= most) return value;
  ledger_.refuse(ErrorCode::kInvalidArgument, excerpt(ledger_.prefix + name), " is ", value,
                 ", but must be 0 to ", most);
}

// The kind is part of a name, so that the state stays a set of tensors.
void StateExchange::kind(const std::string& name) {
  const std::string stem = ledger_.prefix + "kind.";
  const auto found = ledger_.tensors.lower_bound(stem);
  if (ledger_.loading && found != ledger_.tensors.end() && found->first.starts_with(stem) &&
      found->first != stem + name) {
    ledger_.refuse(ErrorCode::kInvalidArgument, "the state in ", excerpt(found->first),
                   " is not that of ", name);
  }
  ledger_.scalar("kind." + name, true);
}

void StateExchange::constant(const std::string& name, int64_t value, const std::string& what) {
  const int64_t stored = ledger_.scalar(name, value);
  if (stored == value) return;
  ledger_.refuse(ErrorCode::kShape, excerpt(ledger_.prefix + name), " was saved with ", stored, " ",
                 what, ", but there are ", value);
}

// Of tied weights, files often hold only one name.
void StateExchange::in_place(const std::string& name, const Tensor& live) {
  const Array& target = checked_array(live);
  ledger_.named.emplace(ledger_.prefix + name, target.id());
  if (!ledger_.loading) return ledger_.put(name, live);
  if (!ledger_.tensors.contains(ledger_.prefix + name)) {
    ledger_.absent.emplace_back(ledger_.prefix + name, target.id());
    return;
  }
  if (!target.is_writable()) {
    ledger_.refuse(ErrorCode::kNotWritable, "the tensor for ", excerpt(ledger_.prefix + name),
                   " is not writable");
  }
  const Tensor value = ledger_.take(name, live.shape(), live.dtype()).to(live.device());
  const auto [first, is_new] =
      ledger_.present.try_emplace(target.id(), ledger_.prefix + name, value);
  if (!is_new && differ(first->second.second, value)) {
    ledger_.refuse(ErrorCode::kInvalidArgument, excerpt(first->second.first), " and ",
                   excerpt(ledger_.prefix + name), " differ, but are tied to one tensor here");
  }
  if (is_new) on_commit([live, value] { live.copy_(value); });
}

void StateExchange::belongs_to(const std::string& name, const Tensor& owner) {
  ledger_.owners.emplace_back(text(ledger_.prefix, name, "."), checked_array(owner).id());
}

Tensor StateExchange::fresh(const std::string& name, const Tensor& now, const Shape& shape,
                            DType dtype) {
  if (ledger_.loading) return ledger_.take(name, shape, dtype);
  ledger_.put(name, now);
  return now;
}

void StateExchange::on_commit(std::function<void()> change) {
  if (ledger_.loading) ledger_.changes.push_back(std::move(change));
}

void StateExchange::part(const std::string& name, Stateful& other) {
  const std::string outer = std::exchange(ledger_.prefix, text(ledger_.prefix, name, "."));
  other.exchange(*this);
  if (ledger_.more) {
    ledger_.prefix.insert(0, 1, '.');
    ledger_.more(*this, other);
  }
  ledger_.prefix = outer;
}

}  // namespace twingrad
