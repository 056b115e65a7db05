#include "twingrad/core/random.h"

#include <mutex>
#include <utility>

namespace twingrad {
namespace {

constinit thread_local Generator* guarded = nullptr;

}  // namespace

struct Generator::Stream {
  std::mutex mutex;
  RandomState state;
};

Generator::Generator(std::uint64_t seed) : Generator(RandomState{.seed = seed}) {}

Generator::Generator(RandomState state) : stream_(std::make_shared<Stream>()) {
  stream_->state = state;
}

RandomState Generator::state() const {
  const std::lock_guard lock(stream_->mutex);
  return stream_->state;
}

void Generator::set_state(RandomState state) {
  const std::lock_guard lock(stream_->mutex);
  stream_->state = state;
}

RandomState Generator::advance(std::uint64_t count) {
  const std::lock_guard lock(stream_->mutex);
  const RandomState before = stream_->state;
  stream_->state.counter += count;
  return before;
}

Generator& default_generator() {
  static Generator& process_wide = *new Generator(0);
  return guarded != nullptr ? *guarded : process_wide;
}

void manual_seed(std::uint64_t seed) { default_generator().set_state({.seed = seed}); }

GeneratorGuard::GeneratorGuard(Generator generator)
    : generator_(std::move(generator)), outer_(std::exchange(guarded, &generator_)) {}

GeneratorGuard::~GeneratorGuard() { guarded = outer_; }

}  // namespace twingrad
