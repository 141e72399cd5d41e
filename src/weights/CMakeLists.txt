bolide_module(weights
  SOURCES checkpoint.cpp config.cpp generation_config.cpp random_tensors.cpp recipes.cpp safetensors.cpp
          safetensors_header.cpp
  USES bolide_core)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/hub/CMakeLists.txt)
  add_subdirectory(hub)
endif()
