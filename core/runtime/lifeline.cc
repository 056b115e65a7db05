#include "twingrad/core/runtime/lifeline.h"

namespace twingrad::detail {

Lifeline::Lifeline() : token_(std::make_shared<char>()) {}
Lifeline::Lifeline(const Lifeline& /*other*/) : Lifeline() {}

Lifeline& Lifeline::operator=(const Lifeline& /*other*/) {
  token_ = std::make_shared<char>();
  return *this;
}

Lifeline::Watch Lifeline::watch() const { return token_; }

}  // namespace twingrad::detail
