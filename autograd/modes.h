// Modes belong to the calling thread, and each guard restores what it found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace twingrad {

/// Which twin of each backward op runs.
enum class Backward : std::uint8_t {
  kKernel,     ///< The dedicated kernel. This is the default.
  kComposite,  ///< The rule made of primitives.
  kBoth,       ///< Both, throwing `ErrorCode::kTwinsDisagree` at the first op where they differ.
};

/// "kernel", "composite" or "both".
std::string to_string(Backward path);
/// The path with that name, if there is one.
std::optional<Backward> backward_named(std::string_view name);

/// Whether ops on tensors that require gradients are recorded.
bool is_grad_enabled();

/// Turns recording on or off for a scope.
class [[nodiscard]] GradModeGuard {
 public:
  explicit GradModeGuard(bool enabled);
  ~GradModeGuard();
  GradModeGuard(const GradModeGuard&) = delete;
  GradModeGuard& operator=(const GradModeGuard&) = delete;

 private:
  bool outer_;
};

class [[nodiscard]] NoGradGuard : GradModeGuard {
 public:
  NoGradGuard() : GradModeGuard(false) {}
};

/// Sets the path of the backward passes in a scope that do not choose their own. Under `kBoth`,
/// fused forward ops are held against their composites too.
class [[nodiscard]] BackwardGuard {
 public:
  explicit BackwardGuard(Backward path);
  ~BackwardGuard();
  BackwardGuard(const BackwardGuard&) = delete;
  BackwardGuard& operator=(const BackwardGuard&) = delete;

 private:
  Backward outer_;
};

}  // namespace twingrad
