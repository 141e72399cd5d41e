// The devices under test, by name: "cuda", "reference", or a CPU instruction set.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/device.h"

namespace bolide::test {

// As test names spell them.
inline constexpr std::pair<const char*, DType> kFloatTypes[] = {
    {"f32", DType::f32}, {"f16", DType::f16}, {"bf16", DType::bf16}};

// The CPU's instruction sets. Those with VNNI differ from the ones before them only in products of int8 inputs.
std::vector<std::string> cpu_devices(bool with_vnni = false);

// Opened once and kept.
Device& device_named(const std::string& name);

// Registers the test `suite`.`name`. It is skipped if it needs a GPU and there is none, unless BOLIDE_TEST_DEVICE=cuda.
void register_test(const std::string& suite, const std::string& name, const std::string& device,
                   std::function<void(Device&)> body);

}  // namespace bolide::test
