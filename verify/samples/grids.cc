// Fourier transforms, convolutions, pooling and resampling.
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

void add_fourier_samples(SampleTable& table) {
  add(table, "dft", [](Maker& m) -> Samples { return {{m.any({2, 3}), 0}}; });
  add(table, "fft ifft rfft irfft", [](Maker& m) -> Samples {
    return {{m.any({2, 4})},
            {m.strided({3, 2}), 5, 0, "ortho"},
            {m.any({4}), 3, -1, "forward"},
            {m.any({3}), 17}};
  });
  add(table, "fft2 ifft2 rfft2 irfft2", [](Maker& m) -> Samples {
    return {{m.any({2, 3})}, {m.any({2, 2, 2}), List{3, 3}, List{2, 0}}};
  });
  add(table, "fftn ifftn rfftn irfftn", [](Maker& m) -> Samples {
    return {{m.any({2, 1, 3})}, {m.any({2, 3}), List{4}, {}, "ortho"}};
  });
  add(table, "fftshift ifftshift", [](Maker& m) -> Samples {
    return {{m.any({2, 3})}, {m.any({3, 3}), 1}};
  });
  add(table, "fftfreq rfftfreq", [](Maker& m) -> Samples {
    return {{5, 0.5, to_string(m.dtype())}};
  });
}

void add_convolution_samples(SampleTable& table) {
  add(table, "conv1d", [](Maker& m) -> Samples {
    return {{m.any({2, 2, 4}), m.any({2, 1, 2}), m.any({2}), 2, 1, 2, 2},
            {m.any({1, 3}), m.any({1, 1, 2}), {}, 1, "same"}};
  });
  add(table, "conv2d", [](Maker& m) -> Samples {
    return {{m.any({1, 2, 3, 2}), m.any({1, 2, 2, 2}), m.any({1}), List{2, 1}, List{1, 0}}};
  });
  add(table, "conv3d", [](Maker& m) -> Samples {
    return {{m.any({1, 2, 2, 3}), m.any({1, 1, 2, 1, 2}), {}, 1, List{0, 1, 0}}};
  });
  add(table, "conv_transpose1d", [](Maker& m) -> Samples {
    return {{m.any({2, 2, 2}), m.any({2, 1, 2}), m.any({2}), 2, 1, 1, 2, 2}};
  });
  add(table, "conv_transpose2d", [](Maker& m) -> Samples {
    return {{m.any({1, 2, 2}), m.any({1, 2, 2, 1}), m.any({2}), List{2, 1}}};
  });
  add(table, "conv_transpose3d", [](Maker& m) -> Samples {
    return {{m.any({1, 1, 2, 1, 2}), m.any({1, 1, 2, 2, 1})}};
  });
  add(table, "convolution", [](Maker& m) -> Samples {
    return {{m.any({2, 1, 2, 3}), m.any({2, 1, 2, 2})}};
  });
  add(table, "convolution_transpose", [](Maker& m) -> Samples {
    return {{m.any({2, 2, 1, 2}), m.any({2, 1, 2, 2})}};
  });
  add(table, "convolution_weight", [](Maker& m) -> Samples {
    return {{m.any({2, 1, 3}), m.any({2, 2, 2}), 2}};
  });
}

}  // namespace

void add_grid_samples(SampleTable& table) {
  add_fourier_samples(table);
  add_convolution_samples(table);
  add(table, "avg_pool1d", [](Maker& m) -> Samples {
    return {{m.any({2, 5}), 2}, {m.any({1, 1, 6}), 3, 2, 1, true, false}};
  });
  add(table, "avg_pool2d", [](Maker& m) -> Samples {
    return {{m.any({1, 1, 3, 3}), 2, 1, 1, false, true, 3}};
  });
  add(table, "avg_pool3d max_pool3d", [](Maker& m) -> Samples {
    return {{m.any({1, 2, 2, 3}), List{2, 1, 2}, 1}};
  });
  add(table, "max_pool1d", [](Maker& m) -> Samples {
    return {{m.any({2, 5}), 2}, {m.any({1, 1, 6}), 2, 2, 1, 2, true, true}};
  });
  add(table, "max_pool2d", [](Maker& m) -> Samples { return {{m.any({1, 1, 3, 3}), 2, 1, 1}}; });
  add(table, "interpolate", [](Maker& m) -> Samples {
    return {{m.any({1, 2, 3}), 5},
            {m.any({1, 1, 2, 3}), {}, 1.5, "bilinear"},
            {m.any({1, 1, 3, 2}), List{4, 3}, {}, "bicubic", true},
            {m.any({1, 1, 5}), 3, {}, "area"}};
  });
  add(table, "grid_sample", [](Maker& m) -> Samples {
    // No point lies near the edge of a cell, where the result has a kink.
    const Tensor points = m.values({1, 1, 3, 2}, {0.22, -0.27, -0.85, 0.74, 1.2, 0.21});
    return {{m.any({1, 2, 2, 3}), points},
            {m.any({1, 1, 2, 3}), points, "bicubic", "reflection"},
            {m.any({1, 1, 2, 3}), points, "nearest", "border"}};
  });
}

}  // namespace twingrad::detail
