set(routines simd/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND routines simd/avx2.cpp simd/avx512.cpp)
endif()
# Each of these builds the same headers with its own instructions.
set_source_files_properties(${routines} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

bolide_module(cpu
  SOURCES adapter_tactics.cpp cpu_backend.cpp cpu_device.cpp step_tactics.cpp reference/reference.cpp ${routines}
          simd/append_kv.cpp simd/attend.cpp simd/ceilings.cpp simd/coded_linear.cpp simd/coded_panel.cpp
          simd/linear.cpp simd/move_sinks.cpp simd/packing.cpp simd/panel.cpp simd/plain_linear.cpp simd/row_tactics.cpp simd/tactics.cpp simd/twelve_bit_panel.cpp
  USES bolide_runtime)
