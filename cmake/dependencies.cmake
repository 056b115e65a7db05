# The libraries that we cannot do without: the least version that is tested, and the release that is
# fetched in place of a missing or older one. docs/install.md repeats the versions.

include(${CMAKE_CURRENT_LIST_DIR}/require.cmake)

twingrad_declare(
  absl TARGET absl::strings LEAST 20220623
  URL https://github.com/abseil/abseil-cpp/releases/download/20240722.0/abseil-cpp-20240722.0.tar.gz
  SHA256 f50e5ac311a81382da7fa75b97310e4b9006474f9560ac46f54a9967f07d4ae3
  OPTIONS -DABSL_ENABLE_INSTALL=ON -DABSL_PROPAGATE_CXX_STD=ON)
twingrad_declare(
  Eigen3 TARGET Eigen3::Eigen LEAST 3.4
  URL https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
  SHA256 b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626
  OPTIONS -DEIGEN_BUILD_DOC=OFF -DCMAKE_Fortran_COMPILER=NOTFOUND)
twingrad_declare(
  hwy TARGET hwy::hwy LEAST 1.0.3
  URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
  SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
  OPTIONS -DHWY_ENABLE_CONTRIB=OFF -DHWY_ENABLE_EXAMPLES=OFF -DHWY_ENABLE_TESTS=OFF
  HEADERS hwy/contrib/math/math-inl.h)
twingrad_declare(
  nlohmann_json TARGET nlohmann_json::nlohmann_json LEAST 3.11
  URL https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
  SHA256 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406
  OPTIONS -DJSON_BuildTests=OFF)

# For the tests and the benchmarks.
twingrad_declare(
  GTest TARGET GTest::gmock LEAST 1.12
  URL https://github.com/google/googletest/releases/download/v1.16.0/googletest-1.16.0.tar.gz
  SHA256 78c676fc63881529bf97bf9d45948d905a66833fbfa5318ea2cd7478cb98f399)
# The CMake files of DLPack 0.6 call it 0.1.
twingrad_declare(
  dlpack TARGET dlpack::dlpack LEAST 0.1
  URL https://github.com/dmlc/dlpack/archive/refs/tags/v1.0.tar.gz
  SHA256 f8cfdcb634ff3cf0e3d9a3426e019e1c6469780a3b0020c9bc4ecc09cf9abcb1
  OPTIONS -DBUILD_MOCK=OFF)
twingrad_declare(
  benchmark TARGET benchmark::benchmark LEAST 1.7
  URL https://github.com/google/benchmark/archive/refs/tags/v1.9.1.tar.gz
  SHA256 32131c08ee31eeff2c8968d7e874f3cb648034377dfc32a4c377fa8796d84981
  OPTIONS -DBENCHMARK_ENABLE_TESTING=OFF -DBENCHMARK_ENABLE_WERROR=OFF)
