cmake_minimum_required(VERSION 3.25)
project(Bolide VERSION 0.1.0 LANGUAGES CXX)

option(BOLIDE_CUDA "Build the CUDA back end if nvcc is found" ON)
option(BOLIDE_TESTS "Build the tests" OFF)
set(BOLIDE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

set(modules core text weights ir decoding ops runtime nn models compiler backends/cpu backends/cuda cache executor
            engine server cli)
foreach(module IN LISTS modules)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${module}/CMakeLists.txt)
    add_subdirectory(src/${module})
  endif()
endforeach()

include(cmake/install.cmake)

if(BOLIDE_TESTS)
  enable_testing()
  foreach(module support ${modules} text/tokenizer text/chat weights/hub backends)
    if(EXISTS ${PROJECT_SOURCE_DIR}/tests/${module}/CMakeLists.txt)
      add_subdirectory(tests/${module})
    endif()
  endforeach()
  add_subdirectory(bench)
endif()
