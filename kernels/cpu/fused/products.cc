// Matrix products in a fused group.
#include <cstring>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/fused/builder.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

template <class T>
PackedProducts<T> packed_products() {
  PackedProducts<T> products;
  simd_packed_products(products);
  return products;
}

RegisterId contiguous_bias(const FusedOperand& bias, DType dtype, Lowering& to) {
  if (!bias.defined()) return kNoRegister;
  const RegisterId given = to.origin_of(bias);
  if (bias.column_strides[0] == 1) return given;
  const RegisterId copy = to.program.add({Register::kShared, 0, bias.width * itemsize(dtype)});
  to.program.setup.emplace_back([=](const Rows& rows) {
    converter(dtype, dtype)({rows.at(given), 0, bias.column_strides[0]}, {rows.at(copy), 0, 1}, 1,
                            bias.width);
  });
  return copy;
}

}  // namespace

// b is packed once for all the tiles, and all the steps that use it.
void lower_product(const FusedStep& step, Lowering& to) {
  const FusedOperand& b = step.inputs[1];
  const int64_t k = b.row_sizes[0];
  const int64_t parts = step.inputs[0].width / k;
  const int64_t n = b.width;
  const RegisterId a = to.tile_of(step.inputs[0], step.dtype);
  const RegisterId bias = contiguous_bias(step.inputs[2], step.dtype, to);
  const RegisterId c = to.home_of(step.outputs[0]);
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const PackedProducts<T> products = packed_products<T>();
    const int64_t pitch = ceil_div(n, products.lanes) * products.lanes;
    RegisterId& known = to.packed_form_of(b);
    if (known == kNoRegister) {
      known = to.program.add({Register::kShared, 0, k * pitch * itemsize(step.dtype)});
      to.program.setup.emplace_back([=, packed = known, given = to.origin_of(b)](const Rows& rows) {
        products.pack({rows.at<T>(given), b.row_strides[0], b.column_strides[0]}, k, n,
                      rows.at<T>(packed));
      });
    }
    const RegisterId packed = known;
    const auto run = [=](const Rows& rows) {
      products.multiply({rows.count * parts,
                         n,
                         k,
                         {rows.at<T>(a), k, 1},
                         {rows.at<T>(packed), pitch, 1},
                         rows.at<T>(c),
                         {rows.at<T>(bias), 0, 1}},
                        *rows.next);
    };
    to.emit({run, {a}, {c}}, parts * k * ceil_div(n, 4));
  });
  to.program.has_costly_calls = true;
}

bool lower_matrix_by_matrix(const FusedStep& step, Lowering& to) {
  const std::optional<Line> a = to.rows_of(step.inputs[0], step.dtype, false);
  const std::optional<Line> b = to.rows_of(step.inputs[1], step.dtype, false);
  if (!a || !b) return false;
  const int64_t width = to.array(step.outputs[0]).width;
  const int64_t k = step.inputs[0].width / width;
  const RegisterId c = to.home_of(step.outputs[0]);
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const auto run = [=](const Rows& rows) {
      // The operands' columns go through [m, n, k], once for each product in a row.
      const auto matrix = [&](int input, int64_t first, int64_t down, int64_t across) {
        const FusedOperand& x = step.inputs[input];
        const Line& line = input == 0 ? *a : *b;
        const auto at = [&](int64_t column) {
          return offset_of(x.column_sizes, x.column_strides, column);
        };
        return Matrix<T>{rows.at<T>(line.base) + (line.offset + x.offset + at(first * k)), at(down),
                         at(across)};
      };
      for (int64_t first = 0; first < width; first += int64_t{step.m} * step.n) {
        Product<T> product{
            step.m, step.n, k, matrix(0, first, step.n * k, 1), matrix(1, first, 1, k), {}, {}};
        const T* const left = product.a.data;
        const T* const right = product.b.data;
        for (int64_t r = 0; r < rows.count; ++r) {
          std::tie(product.a.data, product.b.data) =
              std::pair(left + r * a->row_stride, right + r * b->row_stride);
          product.c = rows.at<T>(c) + r * width + first;
          multiply(product);
        }
      }
    };
    to.emit({run, {a->base, b->base}, {c}}, k * ceil_div(width, 4));
  });
  return true;
}

void lower_outer_sum(const FusedStep& step, Lowering& to) {
  const int64_t m = to.array(step.outputs[0]).rows;
  const int64_t n = to.array(step.outputs[0]).width;
  const int64_t parts = step.inputs[0].width / m;
  const int64_t bytes = m * n * itemsize(step.dtype);
  const RegisterId a = to.tile_of(step.inputs[0], step.dtype);
  RegisterId b = to.tile_of(step.inputs[1], step.dtype);
  const RegisterId c = to.origin_of({step.outputs[0]});
  const RegisterId partial = to.program.add({Register::kPartial, 0, bytes});
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const PackedProducts<T> products = packed_products<T>();
    // Its last row is read on to a whole pack, which only the buffers leave room for.
    if (n % products.lanes != 0 && to.program.registers[b].kind == Register::kArray) {
      const RegisterId copy = to.new_tile(parts * n, step.dtype);
      to.emit_conversion(std::exchange(b, copy), step.dtype, copy, step.dtype, parts * n);
    }
    const auto run = [=](const Rows& rows) {
      T* const sum = rows.at<T>(partial);
      products.multiply({m,
                         n,
                         rows.count * parts,
                         {rows.at<T>(a), 1, m},
                         {rows.at<T>(b), n, 1},
                         sum,
                         {sum, n, 1}},
                        *rows.next);
    };
    to.emit({run, {a, b}}, parts * m * ceil_div(n, 4));
  });
  to.program.totals.push_back({partial, step.dtype, [=](const Rows& rows) {
                                 std::memcpy(rows.at(c), rows.at(partial), bytes);
                                 return true;
                               }});
  to.program.has_costly_calls = true;
}

}  // namespace twingrad::detail::cpu
