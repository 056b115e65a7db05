// The optimizers' updates, for a T that is a number, a pack of them or a tensor. `x` holds the
// parameter and then its `count - 1` buffers. A weight decay of 0 is skipped, so that inf does not
// become NaN.

// Buffer: the velocity, if there is momentum.
struct SgdStep {
  using Constants = SgdConstants;
  static constexpr int kMostUpdated = 2;

  template <class T> TG_DEVICE static void apply(const Constants& c, T g, T* x, int count) {
    if (c.maximize) g = -g;
    if (c.weight_decay != 0) g = g + c.weight_decay * x[0];
    if (count == 2) {
      x[1] = c.momentum * x[1] + (1 - c.dampening) * g;
      g = c.nesterov ? g + c.momentum * x[1] : x[1];
    }
    x[0] = x[0] - c.lr * g;
  }
};

// Buffers: the mean, the mean square and, for AMSGrad, the largest mean square so far. A mean
// square near the ends of the range is kept as minus its root.
struct AdamStep {
  using Constants = AdamConstants;
  static constexpr int kMostUpdated = 4;

  template <class T> TG_DEVICE static void apply(const Constants& c, T g, T* x, int count) {
    if (c.maximize) g = -g;
    if (c.weight_decay != 0 && c.decoupled) x[0] = (1 - c.lr * c.weight_decay) * x[0];
    if (c.weight_decay != 0 && !c.decoupled) g = g + c.weight_decay * x[0];
    x[1] = c.beta1 * x[1] + (1 - c.beta1) * g;
    x[0] = x[0] - c.step_size * x[1] / (next_root(c, g, x, count) * c.spread_factor + c.eps);
  }

  // Updates the mean squares, and returns the root of the last one.
  template <class T> TG_DEVICE static T next_root(const Constants& c, T g, T* x, int count) {
    constexpr double kMost = 0x1p120;
    const double least = c.eps < 0x1p-30 ? 0x1p-120 : 0;  // A larger eps hides an underflow.
    const T old = x[2];
    const T old_peak = x[count - 1];
    const T plain = c.beta2 * old + (1 - c.beta2) * g * g;
    const T lowest = where(old < old_peak, old, old_peak);
    x[2] = plain;
    if (count == 4) x[3] = where(old_peak > plain, old_peak, plain);
    T plain_root = sqrt(x[count - 1]);
    if (all_within(where(lowest < 0, lowest, plain), least, kMost)) return plain_root;

    const auto is_extreme = logical_or(lowest < 0, logical_or((plain < least), (plain > kMost)));
    const T unit = where(abs(g) > root_of(old), abs(g), where(abs(old) > 0, root_of(old), 1));
    const T a = root_of(old) / unit;
    const T b = g / unit;
    T root = sqrt(c.beta2 * a * a + (1 - c.beta2) * b * b) * unit;
    for (int k = 2; k < count; ++k) {
      if (k == 3) root = where(root_of(old_peak) > root, root_of(old_peak), root);
      const T square = root * root;
      x[k] = where(is_extreme,
                   where(logical_or((square < least), (square > kMost)), 0 - root, square), x[k]);
    }
    return where(is_extreme, root, plain_root);
  }

  template <class T> TG_DEVICE static T root_of(T kept) {
    return where(kept < 0, -kept, sqrt(kept));
  }
};
