// Random numbers are a function of (seed, counter), so they do not depend on the number of threads
// and a stream can be saved and resumed.
#pragma once

#include <cstdint>
#include <memory>

namespace twingrad {

struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t counter = 0;

  friend bool operator==(RandomState, RandomState) = default;
};

/// A stream of random numbers. Copies share the stream, and any thread may draw from it.
class Generator {
 public:
  explicit Generator(std::uint64_t seed);
  /// A stream of its own, which goes on from there.
  explicit Generator(RandomState state);

  RandomState state() const;
  void set_state(RandomState state);
  /// Rises at each `set_state`.
  std::uint64_t restarts() const;
  /// Claims `count` counters, and returns the state before them.
  RandomState advance(std::uint64_t count);

 private:
  struct Stream;
  std::shared_ptr<Stream> stream_;
};

/// The stream that random ops draw from: that of the thread's innermost `GeneratorGuard`, or else
/// the process's, which starts from seed 0.
Generator& default_generator();

/// Restarts `default_generator()`.
void manual_seed(std::uint64_t seed);

/// Gives the calling thread a stream of its own for a scope.
class [[nodiscard]] GeneratorGuard {
 public:
  explicit GeneratorGuard(Generator generator);
  ~GeneratorGuard();
  GeneratorGuard(const GeneratorGuard&) = delete;
  GeneratorGuard& operator=(const GeneratorGuard&) = delete;

 private:
  Generator generator_;
  Generator* outer_;
};

}  // namespace twingrad
