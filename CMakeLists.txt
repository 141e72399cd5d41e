cmake_minimum_required(VERSION 3.25)
project(Bolide VERSION 0.1.0 LANGUAGES CXX)

option(BOLIDE_CUDA "Build the CUDA back end if nvcc is found" ON)
option(BOLIDE_TESTS "Build the tests" OFF)
set(BOLIDE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/xgrammar.cmake)
include(cmake/targets.cmake)

set(modules core text/tokenizer text/chat text/grammar text/reply weights weights/hub ir decoding ops runtime nn models compiler
            backends/cpu cache executor quantize engine server cli)
if(BOLIDE_CUDA)
  list(APPEND modules backends/cuda)
endif()
foreach(module IN LISTS modules)
  add_subdirectory(src/${module})
endforeach()

include(cmake/install.cmake)

if(BOLIDE_TESTS)
  enable_testing()
  foreach(folder support core text/tokenizer text/chat text/grammar text/reply weights weights/hub ir decoding nn models
                 compiler backends cache executor quantize engine parity server)
    add_subdirectory(tests/${folder})
  endforeach()
  add_subdirectory(bench)
endif()
