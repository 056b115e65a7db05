// Abseil's own tables are left corrupt by an allocation that throws, so only its hashes are used.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "absl/hash/hash.h"

namespace twingrad::detail {

template <class Key, class Value>
using HashMap = std::unordered_map<Key, Value, absl::Hash<Key>>;

template <class Key>
using HashSet = std::unordered_set<Key, absl::Hash<Key>>;

}  // namespace twingrad::detail
