#include <locale>

#include "tests/support/folder.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

class Mtx : public InFolder {
 protected:
  Value load(const std::string& content) const { return load_mtx(write("m.mtx", content)); }
  Value load(const std::string& kind, const std::string& body) const {
    return load("%%MatrixMarket matrix " + kind + "\n" + body);
  }
};

TEST_F(Mtx, FillsInTheOtherTriangle) {
  EXPECT_TRUE(
      has_values(to_dense(load("coordinate pattern symmetric", "2 2 2\n2 1\n2 2")), {0, 1, 1, 1}));
  EXPECT_TRUE(has_values(to_dense(load("coordinate integer skew-symmetric", "2 2 1\n2 1 7")),
                         {0, -7, 7, 0}));
  EXPECT_TRUE(has_values(load("array real general", "2 3\n1\n2\n3\n4\n5\n6"), {1, 3, 5, 2, 4, 6}));
  EXPECT_TRUE(has_values(load("array real symmetric", "2 2\n1\n2\n3"), {1, 2, 2, 3}));
  EXPECT_TRUE(has_values(load("array integer skew-symmetric", "3 3\n1\n2\n3"),
                         {0, -1, -2, 1, 0, -3, 2, 3, 0}));
  const Tensor hermitian = tensor<Complex>({{1, {2, -3}}, {{2, 3}, 0}});
  EXPECT_TRUE(is_close(load("array complex hermitian", "2 2\n1 0\n2 3\n0 0"), hermitian));
  EXPECT_TRUE(is_close(to_dense(load("coordinate complex hermitian", "2 2 2\n1 1 1 0\n2 1 2 3")),
                       hermitian));
}

TEST_F(Mtx, ASkewSymmetricFileGetsNoDiagonalButMayHaveOne) {
  const Value stored_zero = load("coordinate real skew-symmetric", "2 2 2\n1 1 0\n2 1 7");
  save_mtx(path("m.mtx"), stored_zero, {.symmetry = Symmetry::kSkewSymmetric});
  EXPECT_THAT(read(path("m.mtx")), testing::EndsWith("skew-symmetric\n2 2 1\n2 1 7\n"));
}

TEST_F(Mtx, ReadsWhatSciPyWrote) {
  const SparseTensor s = load_mtx("data/scipy_hermitian.mtx");
  EXPECT_TRUE(is_close(to_dense(s), tensor<Complex>({{0.1, {0, -1e-300}}, {{0, 1e-300}, 0}})));
  const Tensor x = load_mtx("data/scipy_array.mtx");
  EXPECT_EQ(x.to_vector<std::int64_t>(),
            (std::vector<std::int64_t>{1, -2, 3, 4, 5, (1LL << 62) + 1}));
}

TEST_F(Mtx, FilesAsPeopleHaveThemReadLikeCleanOnes) {
  for (const char* content :
       {"%%MatrixMarket matrix coordinate real general\r\n2 2 2\r\n1 2 1e-3\r\n2 1 -25\r\n",
        "%%MatrixMarket matrix coordinate real general\r2 2 2\r1 2 .001\r2 1 -25.",
        "\xEF\xBB\xBF%%matrixmarket MATRIX Coordinate REAL General\n2 2 2\n1 2 1D-3\n2 1 -2.5d+1",
        "\n%%MatrixMarket\tmatrix\xC2\xA0 coordinate real general \n%\n\n % é\n\t2\t2\t2\n\n"
        "2 1 -0.25+002 % two\n% more\n+1 02 +1E-3\n\n%",
        "%%MatrixMarket matrix coordinate double general\n2 2 3\n2 1 -20\n1 2 0.001\n2 1 -5\n"}) {
    const SparseTensor s = load(content);
    EXPECT_TRUE(has_values(indices(s), {0, 1, 1, 0})) << content;
    EXPECT_TRUE(has_values(values(s), {0.001, -25})) << content;
  }
}

TEST_F(Mtx, TheLocaleChangesNothing) {
  struct Commas : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Commas));
  save_mtx(path("m.mtx"), sparse_coo(tensor({{1999}, {0}}), tensor({1234.5}), {2000, 1}));
  const SparseTensor back = load_mtx(path("m.mtx"));
  std::locale::global(before);
  EXPECT_EQ(read(path("m.mtx")),
            "%%MatrixMarket matrix coordinate real general\n2000 1 1\n2000 1 1234.5\n");
  EXPECT_TRUE(has_values(values(back), {1234.5}));
}

TEST_F(Mtx, AFaultIsRefusedWithItsLine) {
  const auto refuses = [&](const char* kind, const char* body, const char* cause) {
    EXPECT_FAILS(load(kind, body), kFile, "load_mtx", cause) << body;
  };
  const char* const real = "coordinate real general";
  refuses(real, "2 2 2\n1 1 1\n",
          "line 3: too few entries: the file ends after 1, but line 2 declares 2");
  refuses(real, "2 2 1\n1 1 1\n\n2 2 1\n", "line 5: too many entries");
  refuses(real, "2 2 9000000000000000000\n1 1 1\n", "too few entries");
  refuses(real, "%\r\n2 2 1\r\n3 1 1\r\n", "line 4: the row is 3, but must lie in [1, 2]");
  refuses(real, "2 2 1\n1 0 1\n", "line 3: the column is 0");
  refuses(real, "2 2 1\n1.5 1 1\n", "line 3: the row must be an integer");
  refuses(real, "2 2 1\n1 1 1,5\n", "line 3: the value must be a number, got \"1,5\"");
  refuses(real, "2 2 1\n1 1 1-2\n", "line 3: the value must be a number");
  refuses(real, "2 2 1\n1 1 1 0\n", "line 3: an entry of this file has 3 numbers, got 4");
  refuses(real, "2 2\n", "line 2: expected the numbers of rows, columns and entries");
  refuses(real, "2 -2 0\n", "line 2: a size is negative");
  refuses("coordinate integer general", "1 1 1\n1 1 9223372036854775808\n", "fits int64");
  refuses("coordinate real symmetric", "2 3 0\n", "line 2: a symmetric matrix must be square");
  refuses("coordinate quaternion general", "", "line 1: the field must be one of");
  refuses("array pattern general", "", "line 1: an array file cannot be a pattern");
  refuses("array real general", "100000000 100000000\n1\n", "too few entries");
  refuses("array real general", "4000000000 4000000000\n1\n", "too large");
  EXPECT_FAILS(load("2 2 0\n"), kFile, "load_mtx", "line 1: expected a banner");
  EXPECT_FAILS(load(""), kFile, "load_mtx", "empty");
}

TEST_F(Mtx, EveryKindReadsBackExactly) {
  manual_seed(1);
  for (const DType dtype : {kInt32, kFloat16, kFloat32, kFloat64, kComplex64, kComplex128}) {
    const Tensor a = cast(uniform({5, 5}, is_complex(dtype) ? dtype : kFloat64, -99, 99), dtype) *
                     (rand({5, 5}) < 0.4);
    const Tensor at = transpose(a, 0, 1);
    for (const auto& [x, symmetry] :
         {std::pair(a, Symmetry::kGeneral), std::pair(a + at, Symmetry::kSymmetric),
          std::pair(a - at, Symmetry::kSkewSymmetric),
          std::pair(a + conj(at),
                    is_complex(dtype) ? Symmetry::kHermitian : Symmetry::kSymmetric)}) {
      for (const Value& matrix : ValueList{x, to_sparse_csr(x)}) {
        save_mtx(path("m.mtx"), matrix, {.symmetry = symmetry, .comment = "two\nlines"});
        const Value back = load_mtx(path("m.mtx"));
        EXPECT_EQ(back.is_sparse(), matrix.is_sparse());
        EXPECT_EQ(is_integer(back.stored().dtype()), is_integer(dtype));
        EXPECT_TRUE(is_close(to_dense(back), x)) << read(path("m.mtx"));
      }
    }
  }
  save_mtx(path("m.mtx"), tensor({kNan, -kInf, 5e-324}));
  EXPECT_TRUE(has_values(load_mtx(path("m.mtx")), {kNan, -kInf, 5e-324}));
  save_mtx(path("m.mtx"), to_sparse_coo(tensor({{0, 2}, {3, 4}})),
           {.symmetry = Symmetry::kSymmetric, .pattern = true});
  EXPECT_EQ(read(path("m.mtx")),
            "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n");
}

TEST_F(Mtx, ASaveThatWouldLoseSomethingLeavesTheOldFile) {
  const std::string file = write("m.mtx", "old");
  const Tensor upper = tensor({{1.0, 2.0}, {0.0, 1.0}});
  const MtxOptions symmetric{.symmetry = Symmetry::kSymmetric};
  EXPECT_FAILS(save_mtx(file, upper, symmetric), kInvalidArgument, "save_mtx", "not symmetric");
  EXPECT_FAILS(save_mtx(file, to_sparse_coo(upper), symmetric), kInvalidArgument, "save_mtx",
               "[0, 1] has no match");
  EXPECT_FAILS(save_mtx(file, eye(2), {.symmetry = Symmetry::kSkewSymmetric}), kInvalidArgument,
               "save_mtx", "[0, 0]");
  EXPECT_FAILS(save_mtx(file, to_sparse_coo(upper, {1})), kShape, "save_mtx", "dense dims");
  EXPECT_FAILS(save_mtx(file, ones({1, 1, 1})), kShape, "save_mtx");
  EXPECT_EQ(read(file), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Mtx, ASymmetricFileMayListAnEntryOnEitherSideButNotOnBoth) {
  const std::string banner =
      "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n1 1 1\n2 1 5\n";
  EXPECT_TRUE(has_values(to_dense(load_mtx(write("a.mtx", banner + "1 3 7\n"))),
                         {1, 5, 7, 5, 0, 0, 7, 0, 0}));
  EXPECT_FAILS(load_mtx(write("a.mtx", banner + "1 2 5\n")), kFile, "load_mtx", "call it general");
}

}  // namespace
}  // namespace twingrad
