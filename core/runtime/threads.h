// How many threads kernels may use. Results have the same bits for any number, except for matrix
// products that go to a BLAS.
#pragma once

namespace twingrad {

/// The threads that the calling thread's work may use, itself included. Unless set, this is
/// `TWINGRAD_NUM_THREADS` or else the number of CPUs that the process may use.
int num_threads();

/// Sets the default for the whole process, from 1 to 1024.
void set_num_threads(int count);

/// Overrides the default on the calling thread for a scope. Under `ThreadsGuard(1)`, its work
/// starts and wakes no other thread, not even a BLAS's.
class [[nodiscard]] ThreadsGuard {
 public:
  explicit ThreadsGuard(int count);
  ~ThreadsGuard();
  ThreadsGuard(const ThreadsGuard&) = delete;
  ThreadsGuard& operator=(const ThreadsGuard&) = delete;

 private:
  int outer_;
};

}  // namespace twingrad
