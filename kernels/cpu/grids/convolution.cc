// A convolution and its two adjoints, as matrix products. The *patches* of an image have a row for
// each channel and tap, and a column for each output position. Only one tile of those columns
// exists at a time. An *image* is the channels of one group in one sample.
#include <algorithm>
#include <utility>
#include <vector>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"
#include "twingrad/kernels/stencil.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

struct ConvolutionSizes {
  ConvolutionSizes(const Array& x, const Array& weight, const Attrs& attrs)
      : stencil(attrs.payload.as<Stencil>()),
        images(x.shape()[0] * stencil.groups),
        channels(weight.shape()[1]),
        filters(weight.shape()[0] / stencil.groups),
        taps(checked_numel(stencil.kernel)),
        inputs(checked_numel(stencil.input)),
        outputs(checked_numel(stencil.output)),
        depth(channels * taps),
        // A product reads rows of up to 64 in place. One with little work needs longer ones.
        tile_width(std::min<int64_t>(outputs, depth * filters >= 2048 ? 64 : 512)),
        tiles(ceil_div(outputs, tile_width)),
        work(tile_width * depth * ceil_div(filters, 8)) {}

  // Where an image's weights, inputs and outputs begin.
  int64_t weights_of(int64_t image) const { return image % stencil.groups * filters * depth; }
  int64_t inputs_of(int64_t image) const { return image * channels * inputs; }
  int64_t outputs_of(int64_t image) const { return image * filters * outputs; }

  const Stencil& stencil;
  int64_t images;
  int64_t channels;
  int64_t filters;
  int64_t taps;
  int64_t inputs;
  int64_t outputs;
  int64_t depth;
  int64_t tile_width;
  int64_t tiles;
  int64_t work;
};

// One tile of patches, which serves image after image.
template <class T>
class Patches {
 public:
  explicit Patches(const ConvolutionSizes& sizes) : s_(sizes), memory_(s_.depth * s_.tile_width) {}

  T* data() const { return memory_.data(); }
  int64_t first() const { return first_; }
  int64_t width() const { return std::min(s_.tile_width, s_.outputs - first_); }
  Matrix<T> matrix() const { return {data(), width(), 1}; }

  // What lies in the padding is cleared here, once.
  void move_to(int64_t tile) {
    if (std::exchange(first_, tile * s_.tile_width) == first_) return;
    std::fill_n(data(), s_.depth * width(), T(0));
    runs_.clear();
    for (int64_t column = 0, length = 0; column < width(); column += length) {
      const Shape position = unravel(first_ + column, s_.stencil.output);
      length = std::min(width() - column, s_.stencil.output.back() - position.back());
      for (int64_t tap = 0; tap < s_.taps; ++tap) add_run(position, tap, column, length);
    }
  }

  void fill_from(const T* image) const {
    const int64_t step = s_.stencil.stride.back();
    for_each_run(image, [step](T* patch, const T* input, int64_t length) {
      if (step == 1) return void(std::copy_n(input, length, patch));
      for (int64_t i = 0; i < length; ++i) patch[i] = input[i * step];
    });
  }

  void add_to(T* image) const {
    const int64_t step = s_.stencil.stride.back();
    for_each_run(image, [step](const T* __restrict patch, T* __restrict input, int64_t length) {
      for (int64_t i = 0; i < length; ++i) input[i * step] += patch[i];
    });
  }

 private:
  // Neighbours in a row of the patches that come from one row of the input.
  struct Run {
    int64_t in_patches;
    int64_t in_input;
    int64_t length;
  };

  void add_run(const Shape& position, int64_t tap, int64_t column, int64_t length) {
    const Stencil& s = s_.stencil;
    const Shape offset = unravel(tap, s.kernel);
    int64_t source = 0;
    int64_t at = 0;
    for (int64_t d = 0; d < rank(position); ++d) {
      if (at < 0 || (d > 0 && at >= s.input[d - 1])) return;
      at = position[d] * s.stride[d] + offset[d] * s.dilation[d] - s.padding[d];
      source = source * s.input[d] + at;
    }
    const int64_t step = s.stride.back();
    const int64_t begin = ceil_div(std::max<int64_t>(-at, 0), step);
    const int64_t end = std::min(length, ceil_div(std::max<int64_t>(s.input.back() - at, 0), step));
    if (begin < end)
      runs_.push_back({tap * width() + column + begin, source + begin * step, end - begin});
  }

  template <class U, class F>
  void for_each_run(U* image, const F& f) const {
    T* rows = data();
    for (int64_t c = 0; c < s_.channels; ++c, rows += s_.taps * width(), image += s_.inputs) {
      for (const Run& run : runs_) f(rows + run.in_patches, image + run.in_input, run.length);
    }
  }

  const ConvolutionSizes& s_;
  Scratch<T> memory_;
  int64_t first_ = -1;
  std::vector<Run> runs_;
};

// (x, weight) to y = weight patches.
template <class T>
void convolve(Arrays in, Arrays out, const Attrs& attrs) {
  const ConvolutionSizes s(in[0], in[1], attrs);
  parallel_for(s.tiles * s.images, s.work, [&](int64_t begin, int64_t end) {
    Patches<T> patches(s);
    const Scratch<T> y(s.filters * s.tile_width);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task % s.images;
      patches.move_to(task / s.images);
      patches.fill_from(in[0].data<T>() + s.inputs_of(image));
      const int64_t width = patches.width();
      const Matrix<T> weight{in[1].data<T>() + s.weights_of(image), s.depth, 1};
      multiply<T>({s.filters, width, s.depth, weight, patches.matrix(), y.data(), {}});
      T* const to = out[0].data<T>() + s.outputs_of(image) + patches.first();
      for (int64_t f = 0; f < s.filters; ++f)
        std::copy_n(y.data() + f * width, width, to + f * s.outputs);
    }
  });
}

// (y, weight) to the x whose patches add up weightᵀ y.
template <class T>
void spread_back(Arrays in, Arrays out, const Attrs& attrs) {
  const ConvolutionSizes s(out[0], in[1], attrs);
  clear(out[0]);
  parallel_for(s.images, s.tiles * s.work, [&](int64_t begin, int64_t end) {
    Patches<T> patches(s);
    for (int64_t tile = 0; tile < s.tiles; ++tile) {
      patches.move_to(tile);
      for (int64_t image = begin; image < end; ++image) {
        const Matrix<T> weight{in[1].data<T>() + s.weights_of(image), 1, s.depth};
        const Matrix<T> y{in[0].data<T>() + s.outputs_of(image) + patches.first(), s.outputs, 1};
        multiply<T>({s.depth, patches.width(), s.filters, weight, y, patches.data(), {}});
        patches.add_to(out[0].data<T>() + s.inputs_of(image));
      }
    }
  });
}

// (x, y) to the sum of y patchesᵀ. A group's tiles are cut into shares that depend on the sizes
// alone, and a share's sum moves into a wide one now and then, so that it does not drift.
template <class T>
void correlate(Arrays in, Arrays out, const Attrs& attrs) {
  constexpr int64_t kMostShares = 8;
  constexpr int64_t kTilesPerSum = 32;
  const ConvolutionSizes s(in[0], out[0], attrs);
  const int64_t groups = s.stencil.groups;
  const int64_t samples = s.images / groups;
  const int64_t count = s.tiles * samples;
  const int64_t share = std::max(kTilesPerSum, ceil_div(count, ceil_div(kMostShares, groups)));
  const int64_t shares = ceil_div(count, share);
  const int64_t size = s.depth * s.filters;
  const Array totals = Array::empty({groups * shares, size}, dtype_of<Wide<T>>());
  clear(totals);
  parallel_for(groups * shares, share * s.work, [&](int64_t begin, int64_t end) {
    Patches<T> patches(s);
    const Scratch<T> sum(size);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % shares * share;
      const int64_t last = std::min(first + share, count) - 1;
      for (int64_t i = first; i <= last; ++i) {
        const int64_t image = i % samples * groups + task / shares;
        const bool adds = !kIsComplex<T> && (i - first) % kTilesPerSum != 0;
        patches.move_to(i / samples);
        patches.fill_from(in[0].data<T>() + s.inputs_of(image));
        const Matrix<T> y{in[1].data<T>() + s.outputs_of(image) + patches.first(), 1, s.outputs};
        const Product<T> product{s.depth,
                                 s.filters,
                                 patches.width(),
                                 patches.matrix(),
                                 y,
                                 sum.data(),
                                 {adds ? sum.data() : nullptr, s.filters, 1}};
        if constexpr (kIsComplex<T>) {
          multiply(product);
        } else {
          tiled_product(product);
        }
        if (!kIsComplex<T> && i < last && (i + 1 - first) % kTilesPerSum != 0) continue;
        Wide<T>* const total = totals.data<Wide<T>>() + task * size;
        for (int64_t k = 0; k < size; ++k) total[k] += sum.data()[k];
      }
    }
  });
  const Wide<T>* const all = totals.data<Wide<T>>();
  T* to = out[0].data<T>();
  for (int64_t f = 0; f < groups * s.filters; ++f) {
    for (int64_t row = 0; row < s.depth; ++row) {
      Wide<T> total = 0;
      for (int64_t k = 0; k < shares; ++k)
        total += all[(f / s.filters * shares + k) * size + row * s.filters + f % s.filters];
      *to++ = static_cast<T>(total);
    }
  }
}

enum class Sought { kOutput, kInput, kWeight };

template <Sought What>
void convolution_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (in[0].numel() == 0 || in[1].numel() == 0) return clear(out[0]);
  visit_dtype<kComputeInexact>(out[0].dtype(), [&]<class T>() {
    const auto run = What == Sought::kOutput  ? convolve<T>
                     : What == Sought::kInput ? spread_back<T>
                                              : correlate<T>;
    run(in, out, attrs);
  });
}

}  // namespace

void add_convolution_kernels(KernelTable& table) {
  table.add_dense("convolution", convolution_kernel<Sought::kOutput>);
  table.add_dense("convolution_transpose", convolution_kernel<Sought::kInput>);
  table.add_dense("convolution_weight", convolution_kernel<Sought::kWeight>);
}

}  // namespace twingrad::detail::cpu
