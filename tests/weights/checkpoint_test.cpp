#include "weights/checkpoint.h"

#include <random>

#include "weights/fixtures.h"

namespace bolide::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

// 1, 2, 3 and 4 in bfloat16; 0.5 in float16; 1.5 in float32.
const std::string kData = "\x80\x3f\x00\x40\x40\x40\x80\x40"s + "\x00\x38"s + "\x00\x00\xc0\x3f"s + "\x07"s;
const std::string kHeader = R"({"__metadata__": {"format": "pt"},
  "c": {"dtype": "F32", "shape": [1], "data_offsets": [10, 14]},
  "a": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]},
  "empty": {"dtype": "F32", "shape": [0, 3], "data_offsets": [8, 8]},
  "b": {"dtype": "F16", "shape": [1], "data_offsets": [8, 10]},
  "d": {"dtype": "I8", "shape": [], "data_offsets": [14, 15]}}  )";

std::string one_tensor(const std::string& name, const std::string& shape, const std::string& offsets) {
  return fmt::format(R"({{"{}": {{"dtype": "F32", "shape": {}, "data_offsets": {}}}}})", name, shape, offsets);
}

Checkpoint open_file(const std::string& bytes, const std::string& config = "{}") {
  const ModelFolder folder(config);
  folder.write("model.safetensors", bytes);
  return Checkpoint::open(folder.path());
}

TEST(Checkpoint, ReadsEveryFloatTypeEvenAfterItIsGone) {
  const auto weight = [](const std::string& name, const std::vector<std::int64_t>& shape) {
    return open_file(safetensors_file(kHeader, kData)).weight(name, shape);
  };
  EXPECT_THAT(floats_of(weight("a", {2, 2})), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(floats_of(join_rows("row", {{weight("a", {2, 2}), 1, 1}})), ElementsAre(3, 4));
  EXPECT_THAT(floats_of(weight("b", {1})), ElementsAre(0.5));
  EXPECT_THAT(floats_of(weight("c", {1})), ElementsAre(1.5));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "a of shape [4], found [2, 2]", [&] { weight("a", {4}); }));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "z of shape [4], which is not among the 5", [&] { weight("z", {4}); }));
  EXPECT_TRUE(fails(ErrorCode::unsupported, "d should be F32, F16 or BF16, found I8", [&] { weight("d", {}); }));
}

TEST(Checkpoint, HasTheConfigsTypeOrElseThatOfMostBytes) {
  const auto dtype = [](const std::string& config) {
    return open_file(safetensors_file(kHeader, kData), config).dtype();
  };
  EXPECT_EQ(dtype("{}"), DType::bf16);
  EXPECT_EQ(dtype(R"({"torch_dtype": "float16", "dtype": null})"), DType::f16);
  EXPECT_EQ(dtype(R"({"torch_dtype": "float16", "dtype": "float32"})"), DType::f32);
  EXPECT_TRUE(fails(ErrorCode::unsupported, "found float64", [&] { dtype(R"({"dtype": "float64"})"); }));
}

TEST(Checkpoint, RefusesAFileCutAnywhere) {
  const std::string whole = safetensors_file(kHeader, kData);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    ASSERT_TRUE(fails(ErrorCode::corrupt, "model.safetensors is truncated", [&] { open_file(whole.substr(0, size)); }));
  }
  EXPECT_TRUE(fails(ErrorCode::corrupt, fmt::format("describes {} bytes, found {}", whole.size(), whole.size() + 1),
                    [&] { open_file(whole + "x"); }));
}

TEST(Checkpoint, ChecksEveryNumberOfAHeader) {
  const std::pair<std::string, std::string> cases[] = {
      {one_tensor("t", "[3]", "[0, 8]"), "t is F32[3] and needs 12 bytes, found 8"},
      {one_tensor("t", "[-2]", "[0, 8]"), "the shape of t"},
      {one_tensor("t", "[2.0]", "[0, 8]"), "the shape of t"},
      {one_tensor("t", "[4294967296, 4294967296, 2]", "[0, 8]"), "the shape of t is too large"},
      {one_tensor("t", "[2]", "[8, 0]"), "the data_offsets of t"},
      {one_tensor("t", "[2]", "[0]"), "the data_offsets of t"},
      {one_tensor("t", "[2]", "[18446744073709551608, 0]"), "the data_offsets of t"},
      {one_tensor("t", "[1]", "[4, 8]"), "t should start at byte"},
      {R"({"t": 1})", "the data_offsets of t"},
      {R"({"t": {"shape": [2], "data_offsets": [0, 8]}})", "the dtype of t"},
      {"[]", "should be an object"},
      {"{", "is not valid JSON"},
  };
  for (const auto& test : cases) {
    EXPECT_TRUE(fails(ErrorCode::corrupt, test.second, [&] { open_file(safetensors_file(test.first, "12345678")); }));
  }
}

TEST(Checkpoint, ADamagedHeaderIsRefusedOrStillReadable) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string bytes = safetensors_file(kHeader, kData);
    bytes[random() % (8 + kHeader.size())] = "0123456789-,[]{}\"e.\xff"[random() % 20];
    WeightPtr weight;
    try {
      weight = open_file(bytes).weight("a", {2, 2});
    } catch (const Error&) {
      ++refused;
      continue;
    }
    ASSERT_THAT(floats_of(weight), ElementsAre(1, 2, 3, 4));
  }
  EXPECT_GT(refused, 400);
}

TEST(Checkpoint, ExplainsFilesThatAreNotItsWeights) {
  EXPECT_TRUE(fails(ErrorCode::corrupt, "Git LFS pointer",
                    [] { open_file("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"); }));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "not a safetensors file", [] { open_file("<!DOCTYPE html>"); }));

  const ModelFolder folder;
  const auto open = [&] { Checkpoint::open(folder.path()); };
  EXPECT_TRUE(fails(ErrorCode::not_found, "has no weights", open));
  folder.write("pytorch_model.bin", "");
  EXPECT_TRUE(fails(ErrorCode::unsupported, "pickle files such as pytorch_model.bin", open));
  folder.write("model-00001-of-00002.safetensors", "");
  EXPECT_TRUE(fails(ErrorCode::not_found, "nor model.safetensors.index.json", open));
}

TEST(Checkpoint, FollowsItsIndexOfShards) {
  const ModelFolder folder;
  folder.write("one", safetensors_file(kHeader, kData));
  folder.write("two", safetensors_file(one_tensor("c", "[1]", "[0, 4]"), "\x00\x00\x80\x40"s));
  const auto open = [&](const std::string& shard_of_c) {
    folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "one", "c": )" + shard_of_c + "}}");
    return Checkpoint::open(folder.path());
  };
  EXPECT_THAT(floats_of(open(R"("two")").weight("c", {1})), ElementsAre(4));
  EXPECT_THAT(open(R"("two")").stored_names(), ElementsAre("a", "b", "c", "d", "empty"));
  EXPECT_TRUE(fails(ErrorCode::not_found, "lacks three, one of the 2 shards", [&] { open(R"("three")"); }));
  EXPECT_TRUE(fails(ErrorCode::not_found, "lacks xxx", [&] { open('"' + std::string(5000, 'x') + '"'); }));
  EXPECT_TRUE(fails(ErrorCode::corrupt, "two lacks z", [&] { open(R"("two", "z": "two")"); }));
  const std::string name = folder.path().filename(), absolute = folder.path() / "two";
  for (const std::string& shard : {"\"../" + name + "/two\"", '"' + absolute + '"', R"("two\u0000")"s, "7"s}) {
    EXPECT_TRUE(fails(ErrorCode::corrupt, "a file inside the model's folder", [&] { open(shard); })) << shard;
  }
}

TEST(Checkpoint, RefusesAnUnknownSchemeBeforeLookingForWeights) {
  const ModelFolder folder(R"({"quantization_config": {"quant_method": "bitsandbytes"}})");
  const auto open = [&] { Checkpoint::open(folder.path()); };
  EXPECT_TRUE(fails(ErrorCode::unsupported, "quantization_config.quant_method is bitsandbytes", open));
  folder.write("config.json", "{}");
  folder.write("hf_quant_config.json", R"({"quantization": {"quant_algo": "W4A8_AWQ"}})");
  EXPECT_TRUE(fails(ErrorCode::unsupported, "quant_algo is W4A8_AWQ", open));
}

}  // namespace
}  // namespace bolide::test
