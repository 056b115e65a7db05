// A value kept for the backward pass must not have changed by then. The library's own writes raise
// the storage's version. The host's raise nothing, so memory that it may write is fingerprinted.
#pragma once

#include <cstdint>

#include "twingrad/core/array.h"

namespace twingrad::detail {

/// A hash of the elements, which is never 0.
std::uint32_t fingerprint_of(const Array& array);

/// Comes before the host gets a pointer that it may write through.
void hand_to_host(const Array& array);

struct Saved {
  void keep(const Array& value) {
    array = value;
    version = value.version();
    if (value.host_may_write()) fingerprint = fingerprint_of(value);
  }

  bool has_new_version() const { return array.defined() && array.version() != version; }
  bool is_stale() const {
    return has_new_version() || (array.defined() && array.host_may_write() && host_has_written());
  }
  bool host_has_written() const;

  Array array;
  std::uint32_t version = 0;
  /// 0 if the host had no pointer yet.
  std::uint32_t fingerprint = 0;
};

}  // namespace twingrad::detail
