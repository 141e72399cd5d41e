# bolide_module(NAME SOURCES ... USES ...) makes the static library bolide_NAME.
function(bolide_module name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_library(bolide_${name} STATIC ${arg_SOURCES})
  target_include_directories(bolide_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(bolide_${name} PUBLIC ${arg_USES})
endfunction()

# bolide_embed(SOURCE FILE) lets SOURCE include <FILE.inc>, which is the text of FILE as a string literal.
function(bolide_embed source file)
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${file}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  set_property(SOURCE ${source} APPEND PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# bolide_test_tool(NAME SOURCES ... USES ...) makes the program NAME, for Python tests to drive.
function(bolide_test_tool name)
  cmake_parse_arguments(arg "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_USES})
  target_compile_options(${name} PRIVATE -O1)
  install(TARGETS ${name} COMPONENT tests EXCLUDE_FROM_ALL)
endfunction()

# bolide_test(NAME SOURCES ... USES ...) makes the GoogleTest program NAME_test.
function(bolide_test name)
  bolide_test_tool(${name}_test ${ARGN} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()
