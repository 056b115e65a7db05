// Turns formulas into block kernels. Like the formulas, this is parsed inside the namespace of each
// kind of value. That namespace supplies `Access<V>`, with the `Element` type behind a value V, its
// `kLanes`, `load` and `store`; and `any_size<Element, loop>`, which extends a loop over whole
// values to blocks of any size.

template <class V>
class Cursor {
 public:
  using Element = typename Access<V>::Element;

  explicit Cursor(const Block& block) : block_(block) {}

  bool done() const { return at_ >= block_.size; }
  void advance() { at_ += Access<V>::kLanes; }

  bool has(int input) const { return block_.in[input] != nullptr; }
  bool wants(int output) const { return block_.out[output] != nullptr; }

  template <class U = V>
  U read(std::size_t input) const {
    return Access<U>::load(static_cast<const typename Access<U>::Element*>(block_.in[input]) + at_);
  }
  template <class U>
  void write(int output, U value) const {
    Access<U>::store(value, static_cast<typename Access<U>::Element*>(block_.out[output]) + at_);
  }

 private:
  const Block block_;  // A copy, which no store can alias.
  std::int64_t at_ = 0;
};

template <class V, class Function>
struct Signature;

template <class V, class Result, class... Args>
struct Signature<V, Result (*)(Args...)> {
  using Element = typename Access<V>::Element;

  template <auto Function, std::size_t... Input>
  [[gnu::flatten, gnu::noinline]] static void loop(const Block& block) {
    for (Cursor<V> io(block); !io.done(); io.advance()) {
      io.write(0, Function(io.template read<Args>(Input)...));
    }
  }

  template <auto Function, std::size_t... Input>
  static BlockKernel kernel(std::string_view op, std::index_sequence<Input...> /*inputs*/) {
    return {op,
            dtype_of<Element>(),
            any_size<Element, loop<Function, Input...>>,
            {dtype_of<typename Access<Args>::Element>()...},
            dtype_of<typename Access<Result>::Element>()};
  }

  using Inputs = std::index_sequence_for<Args...>;
};

template <class V, auto Function>
[[gnu::flatten]] double on_one_element(double a, double b) {
  if constexpr (std::is_invocable_v<decltype(Function), V>) {
    return Function(V(a)).first_lane();
  } else {
    return Function(V(a), V(b)).first_lane();
  }
}

template <class V, auto Function>
BlockKernel function_kernel(std::string_view op) {
  using Deduced = Signature<V, decltype(Function)>;
  BlockKernel kernel = Deduced::template kernel<Function>(op, typename Deduced::Inputs{});
  if constexpr (Deduced::Inputs::size() <= 2 && requires { V::kLanes; }) {
    kernel.single = on_one_element<V, Function>;
  }
  return kernel;
}

template <class V, class F>
[[gnu::flatten, gnu::noinline]] void multi_output_loop(const Block& block) {
  for (Cursor<V> io(block); !io.done(); io.advance()) F::apply(io);
}

template <class V, class F>
void add_formula(std::vector<BlockKernel>& blocks) {
  using Element = typename Access<V>::Element;
  constexpr DType kType = dtype_of<Element>();
  if constexpr (!F::kTypes.contains(kType)) {
    return;
  } else if constexpr (requires { F::kOutputs; }) {
    static_assert(F::kInputs <= kMaxBlockInputs && F::kOutputs <= kMaxBlockOutputs);
    BlockKernel& kernel = blocks.emplace_back(
        BlockKernel{F::kName.chars, kType, any_size<Element, multi_output_loop<V, F>>, {}, kType});
    kernel.input_types.fill(kType);
  } else {
    constexpr auto kValue = &F::template value<V>;
    blocks.push_back(function_kernel<V, kValue>(F::kName.chars));
    blocks.back().operator_symbol = F::kOperator;
    blocks.back().absorbing = F::kAbsorbing;
    if constexpr (is_differentiable(kType) && requires { requires F::kHasGradOp; }) {
      constexpr auto kGrad = &F::template grad<V>;
      blocks.push_back(function_kernel<V, kGrad>(F::kGradName.chars));
    }
  }
}

template <class V, class... F>
void add_formulas(std::vector<BlockKernel>& blocks, FormulaList<F...> /*formulas*/) {
  (add_formula<V, F>(blocks), ...);
}
