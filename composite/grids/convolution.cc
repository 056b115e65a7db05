// Three bilinear ops relate an input x, a weight w and an output y, and each one's rule is made of
// the others: `convolution` (x, w), `convolution_transpose` (y, w) and `convolution_weight` (x, y).
// `attrs.shape` is the result's. Their composites lay out all that each output position reads.
#include "twingrad/composite/grids/convolution.h"

#include <memory>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/grids/grid.h"
#include "twingrad/composite/shape.h"
#include "twingrad/kernels/stencil.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// [taps × outputs]: the position in the flattened grid that each reads, or the grid's size for one
// in the padding.
Tensor read_positions(const Stencil& s, const Tensor& like) {
  const int64_t count = rank(s.input);
  const auto along = [&](int64_t size, int64_t dim) {
    Shape shape = std::vector<int64_t>(2 * count, 1);
    shape[dim] = size;
    return reshape(positions(size, like), shape);
  };
  Tensor flat = zeros({}, {kInt64, like.device()});
  Tensor is_inside = flat == 0;
  for (int64_t d = 0; d < count; ++d) {
    const Tensor at = along(s.kernel[d], d) * s.dilation[d] +
                      along(s.output[d], count + d) * s.stride[d] - s.padding[d];
    flat = flat * s.input[d] + at;
    is_inside = logical_and(is_inside, logical_and(at >= 0, at < s.input[d]));
  }
  return flatten(where(is_inside, flat, checked_numel(s.input)));
}

// [samples, groups, channels of a group × taps, outputs].
Tensor patches_of(const Tensor& x, const Stencil& s) {
  const Tensor read = index_select(pad(flatten(x, {2}), {0, 1}), 2, read_positions(s, x));
  return reshape(read, {x.size(0), s.groups, x.size(1) / s.groups * checked_numel(s.kernel),
                        checked_numel(s.output)});
}

Tensor weights_by_group(const Tensor& w, const Stencil& s) {
  return reshape(w, {s.groups, w.size(0) / s.groups, extent(w.shape(), 1, w.dim())});
}

Tensor outputs_by_group(const Tensor& y, const Stencil& s) {
  return reshape(y, {y.size(0), s.groups, y.size(1) / s.groups, checked_numel(s.output)});
}

Tensors convolution_composite(Inputs in, const Attrs& attrs) {
  const auto& s = attrs.payload.as<Stencil>();
  return {reshape(matmul(weights_by_group(in[1], s), patches_of(in[0], s)), attrs.shape)};
}

Tensors transpose_composite(Inputs in, const Attrs& attrs) {
  const auto& s = attrs.payload.as<Stencil>();
  const Tensor targets = read_positions(s, in[0]);
  const Tensor patches = matmul(transposed(weights_by_group(in[1], s)), outputs_by_group(in[0], s));
  const Tensor sums =
      index_select_adjoint(reshape(patches, {attrs.shape[0], attrs.shape[1], targets.numel()}), 2,
                           targets, checked_numel(s.input) + 1);
  return {reshape(slice(sums, 2, 0, -1), attrs.shape)};
}

Tensors weight_composite(Inputs in, const Attrs& attrs) {
  const auto& s = attrs.payload.as<Stencil>();
  return {reshape(sum(matmul(outputs_by_group(in[1], s), transposed(patches_of(in[0], s))), 0),
                  attrs.shape)};
}

template <Name OpName>
void give_by(RuleCall& r, std::size_t i, const Tensor& a, const Tensor& b) {
  r.give(i, call(op<OpName>(), {a, b}, {.shape = r.input_shape(i), .payload = r.attrs().payload}));
}

void convolution_rule(RuleCall& r) {
  if (r.wants(0)) give_by<"convolution_transpose">(r, 0, r.grad(), conj(r.input(1)));
  if (r.wants(1)) give_by<"convolution_weight">(r, 1, conj(r.input(0)), r.grad());
}

void transpose_rule(RuleCall& r) {
  if (r.wants(0)) give_by<"convolution">(r, 0, r.grad(), conj(r.input(1)));
  if (r.wants(1)) give_by<"convolution_weight">(r, 1, r.grad(), conj(r.input(0)));
}

void weight_rule(RuleCall& r) {
  if (r.wants(0)) give_by<"convolution_transpose">(r, 0, conj(r.input(1)), r.grad());
  if (r.wants(1)) give_by<"convolution">(r, 1, conj(r.input(0)), r.grad());
}

// Against one weight, the batch is more samples.
Tensors batch_as_samples(const BatchCall& b) {
  if (b.is_mapped[1]) return {};
  Attrs attrs = b.attrs;
  attrs.shape[0] *= b.size;
  return {reshape(call(b.op, {flatten(b.inputs[0], {0, 1}), b.inputs[1]}, attrs),
                  b.shifted_attrs().shape)};
}

// All of a stencil but its grids.
Stencil stencil_for(int64_t count, const Shape& weight, const ConvOptions& options) {
  if (rank(weight) != count + 2 || contains(reduced_shape(weight, {0, 1}, false), 0)) {
    fail(ErrorCode::kShape, "expected a weight with two dims of channels, and then ", count,
         " of a kernel; got shape ", weight);
  }
  if (options.groups < 1 || weight[0] % options.groups != 0) {
    fail(ErrorCode::kShape, "a weight of shape ", weight, " does not make ", options.groups,
         " equal groups");
  }
  return {{},
          for_each_dim("the kernel's size", reduced_shape(weight, {0, 1}, false), count, 1),
          {},
          for_each_dim("stride", options.stride, count, 1),
          for_each_dim("padding", options.padding, count, 0),
          for_each_dim("dilation", options.dilation, count, 1),
          options.groups};
}

Stencil forward_stencil(const Tensor& x, int64_t count, const Shape& weight,
                        const ConvOptions& options) {
  Stencil s = stencil_for(count, weight, options);
  s.input = grid_of(x, count);
  for (int64_t d = 0; d < count; ++d) {
    int64_t padding = 2 * s.padding[d];
    if (options.same_padding) {
      if (padding != 0 || s.stride[d] != 1)
        fail(ErrorCode::kInvalidArgument,
             "the same size needs a stride of 1, and no other padding");
      padding = (s.kernel[d] - 1) * s.dilation[d];
      s.padding[d] = padding / 2;
    }
    const int64_t padded = s.input[d] + padding;
    s.output.push_back((padded - span_within(padded, s.kernel[d], s.dilation[d])) / s.stride[d] +
                       1);
  }
  return s;
}

// `channels` are those of x and of the result.
Tensor apply_stencil(const Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const Stencil& s, const Shape& channels, const Shape& grid) {
  require_dtype(x.dtype(), kInexact);
  require_one_dtype({x, weight});
  if (x.dim() == rank(grid) + 1)
    return squeeze(apply_stencil(op, unsqueeze(x, 0), weight, bias, s, channels, grid), 0);
  if (x.size(1) != channels[0]) {
    fail(ErrorCode::kShape, "a weight of shape ", weight.shape(),
         s.groups > 1 ? text(" in ", s.groups, " groups") : "", " needs ", channels[0],
         " channels, got ", x.size(1));
  }
  const Attrs attrs{.shape = joined({x.size(0), channels[1]}, grid),
                    .payload = std::make_shared<Stencil>(s)};
  if (!bias.defined()) return call(op, {x, weight}, attrs);
  require_like("the bias", bias, {channels[1]}, x.dtype());
  const Tensor column = reshape(bias, joined({channels[1]}, std::vector<int64_t>(grid.size(), 1)));
  return cast(call(op, {widened(x), widened(weight)}, attrs) + column, x.dtype());
}

Tensor convolve(const char* name, int64_t count, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const ConvOptions& options) {
  const CallScope scope(name);
  const Stencil s = forward_stencil(x, count, weight.shape(), options);
  return apply_stencil(op<"convolution">(), x, weight, bias, s,
                       {weight.size(1) * s.groups, weight.size(0)}, s.output);
}

Tensor convolve(const char* name, int64_t count, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const ConvTransposeOptions& options) {
  const CallScope scope(name);
  Stencil s = stencil_for(count, weight.shape(),
                          {options.stride, options.padding, options.dilation, options.groups});
  s.output = grid_of(x, count);
  const Shape extra = for_each_dim("output_padding", options.output_padding, count, 0);
  for (int64_t d = 0; d < count; ++d) {
    if (extra[d] >= std::max(s.stride[d], s.dilation[d])) {
      fail(ErrorCode::kInvalidArgument,
           "output_padding must be less than the stride or the dilation, got ", extra);
    }
    s.input.push_back(checked_numel({s.output[d], s.stride[d]}) - s.stride[d] +
                      (s.kernel[d] - 1) * s.dilation[d] + 1 + extra[d] - 2 * s.padding[d]);
    if (s.output[d] < 1 || s.input[d] < 1) {
      fail(ErrorCode::kShape, "a grid of ", s.output, " with the padding ", s.padding,
           " leaves no output");
    }
  }
  return apply_stencil(op<"convolution_transpose">(), x, weight, bias, s,
                       {weight.size(0), weight.size(1) * s.groups}, s.input);
}

// The padding may also be "same" or "valid".
template <Tensor (*Convolve)(const Tensor&, const Tensor&, const Tensor&, const ConvOptions&)>
Op convolution_row(const char* name) {
  const Invoke invoke = [](const Arguments& a) -> Argument {
    const auto* const word = a[4].get<std::string>();
    return Convolve(
        a.get<Tensor>(0), a.get<Tensor>(1), Parameter<MaybeTensor>::read(a, 2),
        {a.get<Shape>(3), word != nullptr ? Shape{0} : a.get<Shape>(4), a.get<Shape>(5),
         a.get<int64_t>(6),
         word != nullptr && choice<bool>("padding", *word, {{"same", true}, {"valid", false}})});
  };
  return {name,
          {"x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1", invoke},
          0,
          kInexact};
}

template <Tensor (*Convolve)(const Tensor&, const Tensor&, const Tensor&,
                             const ConvTransposeOptions&)>
Op transpose_row(const char* name) {
  const Invoke invoke =
      bind([](const Tensor& x, const Tensor& weight, const MaybeTensor& bias, const Shape& stride,
              const Shape& padding, const Shape& extra, int64_t groups, const Shape& dilation) {
        return Convolve(x, weight, bias, {stride, padding, extra, groups, dilation});
      });
  return {
      name,
      {"x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1", invoke},
      0,
      kInexact};
}

Tensor weight_gradient(const Tensor& x, const Tensor& y, const Shape& kernel) {
  const Shape shape = joined({y.size(1), x.size(1)}, kernel);
  const Stencil s = forward_stencil(x, x.dim() - 2, shape, {});
  require_like("y", y, joined({x.size(0), shape[0]}, s.output), x.dtype());
  return call(op<"convolution_weight">(), {x, y},
              {.shape = shape, .payload = std::make_shared<Stencil>(s)});
}

Op bilinear_row(const char* name, const PublicFunction& function,
                decltype(Primitive::composite) composite, void (*rule)(RuleCall&),
                decltype(Primitive::batch) batch) {
  return {name,
          function,
          kBilinear | kSumming | kComposedOffCpu,
          kInexact,
          {.check = check_reshaping,
           .composite = composite,
           .saves = save_other_factor,
           .backward = rule,
           .batch = batch}};
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv2d", 2, x, weight, bias, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv3d", 3, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve("conv_transpose2d", 2, x, weight, bias, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve("conv_transpose3d", 3, x, weight, bias, options);
}

Ops detail::convolution_ops() {
  const Invoke forward =
      bind([](const Tensor& x, const Tensor& weight) { return conv2d(x, weight); });
  const Invoke backward =
      bind([](const Tensor& y, const Tensor& weight) { return conv_transpose2d(y, weight); });
  return {
      building_block(bilinear_row("convolution", {"x, weight", forward}, convolution_composite,
                                  convolution_rule, batch_as_samples)),
      building_block(bilinear_row("convolution_transpose", {"y, weight", backward},
                                  transpose_composite, transpose_rule, batch_as_samples)),
      building_block(bilinear_row("convolution_weight",
                                  {"x, y, kernel_size", bind<weight_gradient>()}, weight_composite,
                                  weight_rule, nullptr)),
      convolution_row<conv1d>("conv1d"),
      convolution_row<conv2d>("conv2d"),
      convolution_row<conv3d>("conv3d"),
      transpose_row<conv_transpose1d>("conv_transpose1d"),
      transpose_row<conv_transpose2d>("conv_transpose2d"),
      transpose_row<conv_transpose3d>("conv_transpose3d"),
  };
}

}  // namespace twingrad
