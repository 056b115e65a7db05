#pragma once

#include <stdexcept>
#include <string>

namespace twingrad {

/// What kind of thing went wrong. New codes go last.
enum class ErrorCode {
  kInvalidArgument,
  kUndefinedTensor,
  kShape,
  kDType,
  kDevice,
  kIndex,          ///< A dim or an index is out of range.
  kOverflow,       ///< A size or a number does not fit its type.
  kOutOfMemory,    ///< The system, or `set_memory_limit`, refused an allocation.
  kNotWritable,    ///< The tensor may not be changed in place.
  kNoGradient,     ///< The derivative that was asked for is on no tape.
  kFreedTape,      ///< An earlier backward pass freed what this one needs.
  kStaleValue,     ///< A value that the backward pass needs was changed in place.
  kTwinsDisagree,  ///< A kernel and its composite differ, or a program and its kernels.
  kInternal,       ///< A fault in twingrad or in a backward rule.
  kSingular,       ///< A matrix has no inverse, or no Cholesky factor.
  kAnomaly,        ///< Under an `AnomalyGuard`, an op made a NaN.
  kFile,           ///< A file cannot be read or written, or its content is not valid.
  kNotCompilable,  ///< A function for `vmap` or `Graph` does what they could not repeat.
  kNotConverged,   ///< An iteration, such as that of a decomposition, found no answer.
};

/// Every failure throws this. `what()` starts with the function that the caller used.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace twingrad
