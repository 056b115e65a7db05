// A table that forgets what has gone unused longest.
#pragma once

#include <list>
#include <memory>

#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail::compiler {

template <class T>
class Lru {
 public:
  /// Null if there is none. It counts as a use.
  const std::shared_ptr<T>* find(std::size_t key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  /// Returns how many it has dropped to stay within `limit`.
  std::int64_t put(std::size_t key, std::shared_ptr<T> value, std::size_t limit) {
    Entries fresh{{key, std::move(value)}};
    const auto [place, is_new] = places_.try_emplace(key, fresh.begin());
    if (!is_new) entries_.erase(std::exchange(place->second, fresh.begin()));
    entries_.splice(entries_.begin(), fresh);
    std::int64_t dropped = 0;
    for (; entries_.size() > limit; entries_.pop_back(), ++dropped)
      places_.erase(entries_.back().first);
    return dropped;
  }

  std::int64_t size() const { return std::ssize(entries_); }

 private:
  using Entries = std::list<std::pair<std::size_t, std::shared_ptr<T>>>;
  Entries entries_;  // The latest first.
  HashMap<std::size_t, typename Entries::iterator> places_;
};

}  // namespace twingrad::detail::compiler
