bolide_module(core
  SOURCES dtype.cpp error.cpp file.cpp json.cpp log.cpp weight.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
