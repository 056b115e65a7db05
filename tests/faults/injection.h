// Makes the n-th allocation, or the n-th call of a callback, fail. It replaces the program's
// allocation functions, which is why these tests are a program of their own.
#pragma once

#include <cstdint>

namespace twingrad {

enum class Fault {
  kPool,       ///< twingrad's allocator meets its memory limit, which is 64 bytes higher for each
               ///< chance.
  kNew,        ///< One `operator new` throws.
  kAllMemory,  ///< From one allocation on, both fail, even while the stack unwinds.
  kCallback,   ///< One `maybe_throw` throws.
};

/// What a callback throws. It is no `std::exception`, as a user's need not be.
struct Injected {};

/// For a scope, `fault` strikes at its chance number `after`, counted from 0. One thread only.
class Injection {
 public:
  Injection(Fault fault, std::int64_t after);
  ~Injection();
  Injection(const Injection&) = delete;
  Injection& operator=(const Injection&) = delete;

  /// Whether the latest injection came to strike.
  static bool struck();
};

void maybe_throw();

/// Blocks from `operator new` that have not been deleted.
std::int64_t live_blocks();

}  // namespace twingrad
