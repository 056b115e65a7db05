// What a function reads that none of its own ops made: its inputs, captured tensors and numbers.
// `checkpoint` holds the reads of a second run against those of the first.
#pragma once

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail {

struct OutsideReads {
  struct Read {
    /// Which of the run's ops, and which of its inputs.
    std::size_t call;
    std::size_t input;
    /// What it was: a weak number, or else the fingerprint of a constant on the host's own memory,
    /// which may soon be gone, or else a position among the tensors that were read.
    Array number{};
    std::uint32_t fingerprint = 0;
    std::size_t tensor = 0;
  };

  std::vector<Read> reads;
  std::size_t calls = 0;
};

class ReadFinder final : public Observer {
 public:
  OutsideReads found;
  /// Detached, and each once.
  std::vector<Tensor> tensors;

 private:
  void observe(const Call& call) override;

  HashMap<const void*, std::size_t> positions_;  // Of arrays in `tensors`.
  HashSet<const void*> outside_;                 // Their storage.
  HashSet<const void*> made_;
};

/// Sees the second run.
class ReadChecker final : public Observer {
 public:
  explicit ReadChecker(const OutsideReads& first) : first_(first) {}

  /// Throws if the same ops got other values than `tensor(position)`. If the runs differ in their
  /// number of ops, as when the first one sets something up, their reads cannot be paired.
  void require_same(absl::FunctionRef<Array(std::size_t)> tensor) const;

 private:
  void observe(const Call& call) override;

  struct Seen {
    const char* op;
    Array array;
    std::uint32_t fingerprint;
  };

  const OutsideReads& first_;
  std::vector<Seen> seen_;  // One for each read so far.
  std::size_t calls_ = 0;
};

}  // namespace twingrad::detail
