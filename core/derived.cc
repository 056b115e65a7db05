#include "twingrad/core/derived.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail {
namespace {

// For one storage. Batches that are cut from a long index must not pile up.
constexpr std::size_t kMostDerivations = 8;

struct Derived {
  struct Key {
    friend bool operator==(const Key&, const Key&) = default;

    Derivation derivation;
    std::int64_t offset;
    Shape shape;
    Shape strides;
  };

  Key key;
  std::vector<Array> arrays;
};

// No array is freed under its lock, since that array may have entries of its own.
struct DerivedTable {
  std::mutex mutex;
  HashMap<const void*, std::list<Derived>> by_storage;  // The latest first.
};

// Never destroyed, so that tensors in static storage can still be freed at exit.
DerivedTable& derived_table() {
  static DerivedTable& only = *new DerivedTable;
  return only;
}

}  // namespace

std::vector<Array> derived_from(const Array& source, const Derivation& derivation,
                                absl::FunctionRef<std::vector<Array>()> make) {
  if (source.host_may_write()) return make();
  DerivedTable& table = derived_table();
  const Derived::Key key{derivation, source.offset(), source.shape(), source.strides()};
  std::list<Derived> outside;  // What enters or leaves the table, while it is not locked.
  std::unique_lock lock(table.mutex);
  if (const auto known = table.by_storage.find(source.storage_id());
      known != table.by_storage.end()) {
    std::list<Derived>& entries = known->second;
    if (const auto found = std::ranges::find(entries, key, &Derived::key); found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
      return found->arrays;
    }
  }
  lock.unlock();
  outside.push_back({key, make()});
  lock.lock();
  source.mark_as_having_derived();
  std::list<Derived>& entries = table.by_storage[source.storage_id()];
  entries.splice(entries.begin(), outside);
  if (entries.size() > kMostDerivations) outside.splice(outside.end(), entries, --entries.end());
  return entries.front().arrays;
}

void drop_derived(const void* storage_id) noexcept {
  DerivedTable& table = derived_table();
  std::unique_lock lock(table.mutex);
  const auto dropped = table.by_storage.extract(storage_id);
  lock.unlock();
}

}  // namespace twingrad::detail
