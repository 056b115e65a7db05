#include "twingrad/core/random.h"

#include <atomic>
#include <utility>

#include "twingrad/core/runtime/draw_log.h"
#include "twingrad/core/runtime/process_state.h"

namespace twingrad {
namespace {

constinit thread_local Generator* guarded = nullptr;

}  // namespace

// It has no lock, which a fork could leave held.
struct Generator::Stream {
  RandomState set(RandomState state) {
    seed = state.seed;
    counter = state.counter;
    ++restarts;
    return state;
  }
  RandomState advance(std::uint64_t count) { return {seed, counter.fetch_add(count)}; }

  std::atomic<std::uint64_t> seed;
  std::atomic<std::uint64_t> counter;
  std::atomic<std::uint64_t> restarts{0};
};

Generator::Generator(std::uint64_t seed) : Generator(RandomState{.seed = seed}) {}

Generator::Generator(RandomState state) : stream_(std::make_shared<Stream>()) {
  stream_->set(state);
}

RandomState Generator::state() const {
  return detail::DrawScope::claim(stream_, 0, [&] { return stream_->advance(0); });
}

void Generator::set_state(RandomState state) {
  detail::DrawScope::claim(stream_, 0, [&] { return stream_->set(state); });
}

std::uint64_t Generator::restarts() const { return stream_->restarts; }

RandomState Generator::advance(std::uint64_t count) {
  return detail::DrawScope::claim(stream_, count, [&] { return stream_->advance(count); });
}

Generator& default_generator() {
  return guarded != nullptr ? *guarded : detail::made_once([] { return Generator(0); });
}

void manual_seed(std::uint64_t seed) { default_generator().set_state({.seed = seed}); }

GeneratorGuard::GeneratorGuard(Generator generator)
    : generator_(std::move(generator)), outer_(std::exchange(guarded, &generator_)) {}

GeneratorGuard::~GeneratorGuard() { guarded = outer_; }

}  // namespace twingrad
