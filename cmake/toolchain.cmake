# Compilers, their flags, and the tools that make rebuilding quick.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/bolide)

# Contraction is off so that a sum has the same bits in a loop's body and in its tail.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>")

if(BOLIDE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${BOLIDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BOLIDE_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
# The old kind of run path also serves the bundled libraries' own dependencies.
add_link_options(LINKER:--as-needed LINKER:--disable-new-dtags)

if(BOLIDE_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS /usr/local/cuda/bin)
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE about_nvcc)
  endif()
  if(about_nvcc MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12.8)
    set(CMAKE_CUDA_ARCHITECTURES OFF) # Each source names its own.
    set(CMAKE_CUDA_STANDARD 20)
    enable_language(CUDA)
    # Debian 12's CMake does not know that nvcc has this flag.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    # clang-tidy cannot parse CUDA 13's device headers, so this is the kernels' lint.
    if(BOLIDE_TESTS)
      add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
    endif()
  else()
    message(STATUS "nvcc 12.8 or later was not found: building for the CPU only")
    set(BOLIDE_CUDA OFF)
  endif()
endif()
