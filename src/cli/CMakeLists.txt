# The libraries leave the Engine to the program that links them, so that tests can put a scripted one in its place.
bolide_module(cli
  SOURCES bench/bench.cpp bench/engine_target.cpp bench/http_client.cpp bench/plot.cpp bench/replay.cpp
          bench/report.cpp bench/step.cpp bench/timing.cpp bench/trace_file.cpp bench/url_target.cpp bench/workload.cpp
          command_line.cpp detect.cpp input.cpp inspect.cpp json_report.cpp launcher.cpp quantize.cpp serve.cpp
          talk.cpp terminal.cpp token_flags.cpp
  USES bolide_server CLI11::CLI11 CURL::libcurl PkgConfig::edit)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O1 COMPILE_DEFINITIONS BOLIDE_VERSION="${PROJECT_VERSION}")

add_executable(bolide main.cpp)
target_link_libraries(bolide PRIVATE bolide_cli bolide_server bolide_engine)
