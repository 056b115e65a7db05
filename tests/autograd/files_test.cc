// Tests run in the folder above this one.
#include <sys/resource.h>

#include <csignal>

#include "tests/support/folder.h"
#include "tests/support/support.h"
#include "twingrad/core/io/file.h"

namespace twingrad {
namespace {

using Files = InFolder;

std::string npy(const std::string& header, const std::string& data = "") {
  return std::string("\x93NUMPY\x01\0", 8) + static_cast<char>(header.size()) + '\0' + header +
         data;
}

std::string safetensors(const std::string& header, std::size_t data_bytes) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header +
         std::string(data_bytes, '\0');
}

TEST_F(Files, WhatNumPyWroteLoadsInEveryVersionLayoutAndByteOrder) {
  EXPECT_TRUE(
      is_close(load_npy("data/fortran_big_endian_v2.npy"), reshape(arange(24) / 4, {2, 3, 4})));
  EXPECT_EQ(to_string(load_npy("data/complex_big_endian_v3.npy")),
            "tensor([1+2j, -0-3.5j], complex64)");
  EXPECT_EQ(to_string(load_npy("data/int8.npy")), "tensor([-128, 0, 127], int32)");
  EXPECT_EQ(to_string(load_npy("data/uint32.npy")), "tensor([0, 4294967295], int64)");
  const std::string old_style =
      npy(R"({"shape":(2L,),"fortran_order":False,"descr":">u2"})", "\1\2\xff\xff");
  EXPECT_TRUE(has_values(load_npy(write("a.npy", old_style)), {258, 65535}));
}

TEST_F(Files, WeWriteTheBytesThatNumPyDoes) {
  save_npy(path("a.npy"), reshape(arange(12) / 4, {3, 4}));
  EXPECT_EQ(read(path("a.npy")), read("data/float32.npy"));
}

TEST_F(Files, WhatTheSafetensorsPackageWroteLoads) {
  const NamedTensors all = load_safetensors("data/mixed.safetensors");
  EXPECT_EQ(all.at("layer.weight").dtype(), kBFloat16);
  EXPECT_TRUE(has_values(all.at("layer.weight"), {1.5, -2, 0.25, 8}));
  EXPECT_EQ(to_string(all.at("mask")), "tensor([true, false], bool)");
  EXPECT_EQ(to_string(all.at("bytes")), "tensor([0, 255], int32)");
  EXPECT_EQ(all.at("empty").shape(), (Shape{0, 3}));
  EXPECT_EQ(to_string(load_safetensors("data/mixed.safetensors", "step")), "tensor(7, int64)");
  EXPECT_EQ(load_safetensors_metadata("data/mixed.safetensors").at("format"), "pt");
  EXPECT_FAILS(load_safetensors("data/mixed.safetensors", "stop"), kFile, "load_safetensors",
               "\"step\"");
}

// The largest, the least normal and both ends of the subnormals, then -1 and the special values.
TEST_F(Files, EightBitFloatsLoadExactlyAndAnUnknownDTypeBlocksNoOtherKey) {
  const auto load = [&](const std::string& dtype, const std::string& bytes) {
    const std::string header = R"({"a":{"dtype":")" + dtype +
                               R"(","shape":[7],"data_offsets":[0,7]},)" +
                               R"("b":{"dtype":"F4","shape":[2],"data_offsets":[7,8]}})";
    return load_safetensors(write("a", safetensors(header, 0) + bytes + "?"), "a");
  };
  EXPECT_TRUE(has_values(load("F8_E4M3", "\x7e\x08\x07\x01\xb8\x80\x7f"),
                         {448, 0x1p-6, 0.875 * 0x1p-6, 0x1p-9, -1, 0, kNan}));
  EXPECT_TRUE(has_values(load("F8_E5M2", "\x7b\x04\x03\x01\xbc\x7c\x7f"),
                         {57344, 0x1p-14, 0.75 * 0x1p-14, 0x1p-16, -1, kInf, kNan}));
}

TEST_F(Files, EveryDTypeAndLayoutSurvivesARoundTrip) {
  for (const DType dtype :
       {kBool, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64, kComplex64}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{5}, Shape{3, 4}}) {
      const Tensor x = transpose(uniform(shape, dtype, -99, 99), 0, -1);
      save_npy(path("a.npy"), x);
      EXPECT_TRUE(is_close(load_npy(path("a.npy")), x)) << dtype;
      save_safetensors(path("a.safetensors"), {{"x", x}, {"é", tensor(true)}}, {{{"k", "v"}}});
      EXPECT_EQ(to_string(load_safetensors(path("a.safetensors"), "x")), to_string(x));
    }
  }
}

TEST_F(Files, EveryTruncationIsRefused) {
  const std::string whole_npy = read("data/float32.npy");
  for (std::size_t size = 0; size < whole_npy.size(); ++size) {
    EXPECT_FAILS(load_npy(write("a.npy", whole_npy.substr(0, size))), kFile, "load_npy",
                 "a.npy: it is truncated");
  }
  const std::string whole = read("data/mixed.safetensors");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FAILS(load_safetensors(write("a", whole.substr(0, size))), kFile, "load_safetensors",
                 "truncated");
  }
}

TEST_F(Files, ABadNpyFileIsRefusedWithItsCauseBeforeAnythingIsAllocated) {
  const auto with = [](const std::string& descr, const std::string& shape,
                       const std::string& data = "") {
    return npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", data);
  };
  reset_peak_memory();
  const std::int64_t before = memory_stats().peak_bytes;
  for (const auto& bad : std::vector<std::pair<std::string, std::string>>{
           {read("data/pickled.npy"), "pickled"},
           {with("'<f8'", "(100000000,)"), "truncated"},
           {with("'<f8'", "(4294967296, 4294967296)"), "impossible shape"},
           {with("'<f8'", "(-1,)"), "impossible shape"},
           {with("'|u1'", "(1,)", "ab"), "1 bytes follow"},
           {with("'<u8'", "()", std::string(8, '\xff')), "does not fit int64"},
           {with("'<U3'", "()"), "<U3"},
           {with("[('a', '<f4')]", "()"), "structured"},
           {with("'<f4'", "(2 3)"), "expected a comma"},
           {npy("{'descr': '<f4'}"), "lacks"},
           {"PK\3\4 an archive", ".npz"},
           {std::string("\x93NUMPY\x09\0", 8), "version is 9.0"}}) {
    EXPECT_FAILS(load_npy(write("a.npy", bad.first)), kFile, "load_npy", bad.second);
  }
  EXPECT_LT(memory_stats().peak_bytes - before, 4096);
  EXPECT_FAILS(load_npy(path("absent.npy")), kFile, "load_npy", "No such file");
  EXPECT_FAILS(load_npy(path("")), kFile, "load_npy", "regular file");
}

TEST_F(Files, ABadSafetensorsFileIsRefusedWithItsCause) {
  const std::string a = R"("a":{"dtype":"F32","shape":[1],"data_offsets":[0,4]})";
  for (const auto& bad : std::vector<std::pair<std::string, std::string>>{
           {safetensors("{" + a + "," + a + "}", 4), "twice"},
           {safetensors("{" + a + R"(,"b)" + a.substr(2) + "}", 4), "starts at offset 0"},
           {safetensors("{" + a + "}", 5), "follow its last"},
           {safetensors(R"({"a":{"dtype":"F32","shape":[9],"data_offsets":[0,4]}})", 4),
            "needs 36"},
           {safetensors(R"({"a":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}})", 1), "F4"},
           {std::string("PK\3\4\0\0\x08\x08 an archive", 19), "torch.load"},
           {safetensors(R"({"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}})", 4), "sizes"},
           {safetensors(R"({"a":3})", 0), "needs a dtype"},
           {safetensors(R"({"__metadata__":{"k":1}})", 0), "strings"},
           {safetensors("{\"a\"", 0), "not valid JSON"},
           {safetensors(std::string(99, '['), 0), "nested"},
           {"some other format", "not a .safetensors"}}) {
    EXPECT_FAILS(load_safetensors(write("a", bad.first)), kFile, "load_safetensors", bad.second);
  }
}

TEST_F(Files, AFailedSaveLeavesTheOldFileWholeAndNothingElse) {
  const std::string target = write("a.npy", "old");
  EXPECT_FAILS(save_safetensors(target, {{"z", tensor(Complex(1, 1))}}), kFile, "save_safetensors",
               "complex128");
  EXPECT_FAILS(save_npy(target, Tensor()), kUndefinedTensor, "save_npy");

  // A size limit stands in for a full disk.
  rlimit unlimited{};
  getrlimit(RLIMIT_FSIZE, &unlimited);
  const rlimit small{1000, unlimited.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const auto result =
      fails([&] { save_npy(target, ones({1000})); }, ErrorCode::kFile, "save_npy", "write");
  setrlimit(RLIMIT_FSIZE, &unlimited);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(result);
  EXPECT_EQ(read(target), "old");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, ASaveDeletesWhatKilledSavesLeftButNotWhatOthersAreWriting) {
  namespace fs = std::filesystem;
  // Each spelling of the folder is new to the process, as the folder is to a new process.
  detail::AtomicFile busy(path("./busy"));
  const fs::path busy_name = fs::directory_iterator(path(""))->path().filename();
  const std::string killed = write(busy_name.stem().string() + "0.tmp", "half");
  const std::string elsewhere = write(".twingrad-elsewhere@1-0.tmp", "half");
  const std::string long_ago = write(".twingrad-elsewhere@2-0.tmp", "half");
  fs::last_write_time(long_ago, fs::last_write_time(long_ago) - std::chrono::hours(25));
  save_npy(path("a.npy"), tensor(5));
  EXPECT_FALSE(fs::exists(killed));
  EXPECT_FALSE(fs::exists(long_ago));
  EXPECT_TRUE(fs::exists(elsewhere));
  busy.write("whole");
  busy.commit();
  EXPECT_EQ(read(path("busy")), "whole");
}

TEST_F(Files, ASaveFollowsALinkAndKeepsPermissions) {
  namespace fs = std::filesystem;
  fs::permissions(write("a.npy", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("a.npy", path("link.npy"));
  save_npy(path("link.npy"), tensor(5));
  EXPECT_TRUE(fs::is_symlink(path("link.npy")));
  EXPECT_TRUE(has_values(load_npy(path("a.npy")), {5}));
  EXPECT_EQ(fs::status(path("a.npy")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Files, WhatNumPyPackedLoadsCompressedOrNot) {
  if (!kHasZip) GTEST_SKIP() << "built without libzip";
  for (const std::string file : {"data/stored.npz", "data/compressed.npz"}) {
    const NamedTensors all = load_npz(file);
    EXPECT_EQ(all.size(), 3U);
    EXPECT_TRUE(is_close(all.at("0.weight"), reshape(arange(6) / 4, {2, 3})));
    EXPECT_EQ(all.at("empty").shape(), (Shape{0, 2}));
    EXPECT_EQ(to_string(load_npz(file, "arr_0").to(Device::cpu())), "tensor(7, int64)");
    EXPECT_FAILS(load_npz(file, "weight"), kFile, "load_npz", "\"0.weight\"");
    std::string bytes = read(file);
    EXPECT_FAILS(load_npz(write("cut.npz", bytes.substr(0, bytes.size() - 30))), kFile, "load_npz",
                 "zip archive");
    bytes[bytes.find("PK\3\4", 4) - 3] ^= 1;
    EXPECT_FAILS(load_npz(write("bad.npz", bytes)), kFile, "load_npz", "cannot unpack");
  }
  EXPECT_FAILS(load_npz(path("absent.npz")), kFile, "load_npz", "No such file");
}

TEST_F(Files, AGzippedMatrixLoadsAsThePlainOneDoes) {
  if (!kHasZip) GTEST_SKIP() << "built without zlib";
  EXPECT_TRUE(is_close(load_mtx("data/scipy_array.mtx.gz"), load_mtx("data/scipy_array.mtx")));
  std::string bytes = read("data/scipy_array.mtx.gz");
  EXPECT_FAILS(load_mtx(write("cut.mtx.gz", bytes.substr(0, bytes.size() - 4))), kFile, "load_mtx",
               "truncated");
  bytes[bytes.size() - 6] ^= 1;
  EXPECT_FAILS(load_mtx(write("bad.mtx.gz", bytes)), kFile, "load_mtx", "cannot unpack");
}

}  // namespace
}  // namespace twingrad
