#include "backends/devices.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <utility>

#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "core/error.h"

namespace bolide::test {
namespace {

std::unique_ptr<Device> open_named(const std::string& name) {
  if (name == "reference") return cpu::open_reference_device();
  for (const cpu::InstructionSet set : cpu::instruction_sets()) {
    if (name == name_of(set)) return cpu::open_device({.instruction_set = set});
  }
#ifdef BOLIDE_WITH_CUDA
  return cuda::open_device();
#else
  fail(ErrorCode::unsupported, "this build has no CUDA back end");
#endif
}

// Closes the devices while the CUDA runtime is still there.
struct OpenDevices final : testing::Environment {
  void TearDown() override { by_name.clear(); }

  std::map<std::string, std::unique_ptr<Device>> by_name;
};

auto* const open_devices = static_cast<OpenDevices*>(testing::AddGlobalTestEnvironment(new OpenDevices));

class DeviceTest final : public testing::Test {
 public:
  DeviceTest(std::string device, std::function<void(Device&)> body)
      : device_(std::move(device)), body_(std::move(body)) {}

  void TestBody() override {
    try {
      device_named(device_);
    } catch (const Error& error) {
      const char* required = std::getenv("BOLIDE_TEST_DEVICE");
      if (device_ != "cuda" || (required && required == device_)) throw;
      GTEST_SKIP() << error.what();
    }
    body_(device_named(device_));
  }

 private:
  std::string device_;
  std::function<void(Device&)> body_;
};

}  // namespace

std::vector<std::string> cpu_devices(bool with_vnni) {
  std::vector<std::string> names;
  for (const cpu::InstructionSet set : cpu::instruction_sets()) {
    if (with_vnni || !name_of(set).ends_with("vnni")) names.emplace_back(name_of(set));
  }
  return names;
}

Device& device_named(const std::string& name) {
  std::unique_ptr<Device>& device = open_devices->by_name[name];
  if (!device) device = open_named(name);
  return *device;
}

void register_test(const std::string& suite, const std::string& name, const std::string& device,
                   std::function<void(Device&)> body) {
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [device, body = std::move(body)]() -> testing::Test* { return new DeviceTest(device, body); });
}

}  // namespace bolide::test
