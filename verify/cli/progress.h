#pragma once

#include <chrono>
#include <ostream>

#include "twingrad/verify/cli/commands.h"

namespace twingrad::cli {

/// One line on a terminal, which appears only once a run has become long, and is erased at its end.
class Progress {
 public:
  explicit Progress(const Console& console) : console_(console) {}
  ~Progress() {
    if (shown_) console_.err << "\r\033[K" << std::flush;
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  template <class... Parts>
  void show(const Parts&... parts) {
    if (!console_.interactive || Clock::now() < next_) return;
    console_.err << "\r\033[K" << text(parts...) << std::flush;
    next_ = Clock::now() + std::chrono::milliseconds(100);
    shown_ = true;
  }

 private:
  using Clock = std::chrono::steady_clock;

  const Console& console_;
  Clock::time_point next_ = Clock::now() + std::chrono::milliseconds(300);
  bool shown_ = false;
};

}  // namespace twingrad::cli
