// Lets code that keeps the address of an object find out whether the object still exists.
#pragma once

#include <memory>

namespace twingrad::detail {

/// A member that tells whoever has kept its object's address whether that object is still there.
/// A copy is another object, and so is one that has been assigned to.
class Lifeline {
 public:
  using Watch = std::weak_ptr<const void>;

  Lifeline();
  Lifeline(const Lifeline& other);
  Lifeline& operator=(const Lifeline& other);

  Watch watch() const;

 private:
  std::shared_ptr<const void> token_;
};

}  // namespace twingrad::detail
