// Work that has been put off, as a compiled function puts off its kernels. The arrays that it makes
// are pending: they have a shape and a dtype, but no memory. The work runs as soon as any thread
// reads such an array, or is about to write to one that the work reads. So nobody can tell.
#pragma once

#include <memory>

namespace twingrad::detail {

class Array;

class PendingWork {
 public:
  virtual ~PendingWork() = default;

  /// Lets every thread find `work`, for as long as it lives.
  static void enrol(const std::shared_ptr<PendingWork>& work);
  /// Runs the work that makes the storage of `x` and, with `reads_too`, all that reads it.
  static void run_for(const Array& x, bool reads_too);

  /// Runs the calling thread's work, as before a change of its stream. The second form is for
  /// destructors: work that fails stays pending.
  static void run_own() {
    if (own != nullptr) own->run();
  }
  static void try_run_own() noexcept;

  /// The work that the calling thread is adding to, which is asked first.
  static inline constinit thread_local PendingWork* own = nullptr;

 protected:
  virtual void run() = 0;
  /// Runs all of this work if it makes or reads the storage of `x`. Any thread may call it.
  virtual void run_if_it_uses(const Array& x) = 0;
  /// A chance to let go of work that has failed, if nobody needs its results any more.
  virtual void drop_if_abandoned() = 0;
};

}  // namespace twingrad::detail
