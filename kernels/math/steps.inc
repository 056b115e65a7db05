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

// Buffers: the mean, the mean square and, for AMSGrad, the largest mean square so far.
struct AdamStep {
  using Constants = AdamConstants;
  static constexpr int kMostUpdated = 4;

  template <class T> TG_DEVICE static void apply(const Constants& c, T g, T* x, int count) {
    if (c.maximize) g = -g;
    if (c.weight_decay != 0 && c.decoupled) x[0] = (1 - c.lr * c.weight_decay) * x[0];
    if (c.weight_decay != 0 && !c.decoupled) g = g + c.weight_decay * x[0];
    x[1] = c.beta1 * x[1] + (1 - c.beta1) * g;
    x[2] = c.beta2 * x[2] + (1 - c.beta2) * g * g;
    if (count == 4) x[3] = where(x[3] > x[2], x[3], x[2]);
    x[0] = x[0] - c.step_size * x[1] / (sqrt(count == 4 ? x[3] : x[2]) * c.spread_factor + c.eps);
  }
};
