bolide_module(core
  SOURCES dtype.cpp error.cpp file.cpp host.cpp json.cpp log.cpp mapped_memory.cpp thread_pool.cpp quantized.cpp twelve_bits.cpp weight.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
