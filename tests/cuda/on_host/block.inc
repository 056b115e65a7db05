// The `Block` of kernels/cuda/launch.h on the host. Generated kernels get this as text.

struct Block {
  template <class T>
  T* shared() const {
    return static_cast<T*>(memory);
  }

  // Steps of a random odd size reach every lane once.
  template <class F>
  void phase(const F& f) const {
    random = random * 6364136223846793005ULL + 1;
    const auto first = static_cast<unsigned>(random >> 56);
    const auto step = static_cast<unsigned>(random >> 48) | 1;
    for (int k = 0; k < lanes; ++k) f(static_cast<int>((first + k * step) & (lanes - 1)));
  }

  template <class F>
  bool any(const F& f) const {
    bool found = false;
    phase([&](int lane) { found |= f(lane); });
    return found;
  }

  template <class F>
  void once(const F& f) const {
    f();
  }

  long long index;
  int stage;
  int lanes;
  void* memory;
  unsigned long long& random;
};
