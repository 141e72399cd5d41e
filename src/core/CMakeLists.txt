bolide_module(core
  SOURCES error.cpp file.cpp json.cpp log.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
